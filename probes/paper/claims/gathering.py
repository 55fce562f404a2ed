"""Train the runs that a verdict rests on, and turn them into evidence."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.probes.paper.claims.catalogue import About
from tmpb_probe.probes.paper.claims.evidence import (
    PROBED,
    WEIGHTING,
    Course,
    Evidence,
    Trial,
    centre,
)
from tmpb_probe.probes.paper.claims.judging import require_subject
from tmpb_probe.probes.paper.door_tasks import LAMBDAS, table_of, task_keywords
from tmpb_probe.probes.paper.horizon import Horizon, prefix_returns, tabular_keywords
from tmpb_probe.probes.paper.inversions import checkpoint_tally
from tmpb_probe.probes.paper.profiles import MOST_PROFILES, measure_weights
from tmpb_probe.probes.paper.weighting import Weighting
from tmpb_probe.probes.share import share
from tmpb_probe.probes.shocks import shocks
from tmpb_probe.settings import DECLARED, Settings
from tmpb_probe.sweeps.store import Sweep

if TYPE_CHECKING:
    from tmpb_probe.sweeps.grid import Grid
    from tmpb_probe.sweeps.runner import Runner

CONTROLS = (
    "baseline",
    # What bootstraps from what, and how large the peak's update is
    "late-targets",
    "later-targets",
    "peak-times-0",
    "peak-times-0.25",
    "peak-times-4",
    "matched-times-0.25",
    # The optimizer and the rule
    "sgd",
    "rmsprop",
    "rmsprop-shrinks",
    "rmsprop-enlarges",
    "rmsprop-global",
    "td-lambda",
    "small-steps",
    "longer",
    "clip-0.1",
    "clip-0.03",
    # The rewards
    "flat",
    "spread",
    "no-end",
    *(f"peak-at-{step}" for step in (1, 2, 3, 4, 5, 6, 8)),
    # The model
    "separate-networks",
    "linear",
    "tabular",
    "one-hot",
)
_WITH_CHECKPOINTS = ("baseline", "td-lambda")
_CHECKPOINTS = 20
_PROFILES_A_SEED = 40
_HORIZON = "a table's exact curve"


@dataclass(frozen=True)
class Gathered:
    """The evidence, and the results behind it that have figures of their own."""

    settings: Settings
    evidence: Evidence
    baseline: Sweep
    horizon: Horizon | None
    weighting: Weighting | None


def gather(
    given: Mapping[str, Any], seeds: Any, seed: Any, runner: "Runner"
) -> Gathered:
    """Run every control over λ, and then weigh the rewards at the zone's centre."""
    base = Settings.of(given)
    table_of(base, fewest_doors=2)
    grids, not_applicable = _grids(base, given, seeds, seed)
    sweeps = runner.run(grids, "Running the controls")
    evidence = _evidence(base, sweeps, not_applicable)

    try:
        weighting = _weighting(base, evidence, seed, runner)
    except Undefined as reason:
        weighting = None
        not_applicable = not_applicable | {WEIGHTING: str(reason)}
        evidence = replace(evidence, not_applicable=not_applicable)
    if weighting:
        evidence = replace(evidence, weights=weighting.fit)
    horizon = None
    if _HORIZON in sweeps:
        horizon = Horizon(base, sweeps[_HORIZON])
    return Gathered(base, evidence, sweeps["baseline"], horizon, weighting)


def _grids(
    base: Settings, given: Mapping[str, Any], seeds: Any, seed: Any
) -> tuple[dict[str, "Grid"], dict[str, str]]:
    """The grids to run, and the reason for each that does not apply."""
    from tmpb_probe.sweeps.grid import Grid

    keywords = {name: getattr(base, name) for name in given if name in DECLARED}
    keywords |= task_keywords(base)

    def grid(name: str) -> Grid:
        _require_meaning(name, base)
        if name == _HORIZON:
            return Grid(tabular_keywords(base), seeds, seed)
        if name == PROBED:
            return Grid(keywords, seeds, seed, [shocks, share])
        over_lambda = partial(Grid, keywords | {"lam": LAMBDAS}, seeds, seed, (), name)
        if name in _WITH_CHECKPOINTS:
            with suppress(BadInput):  # they may not fit, and serve only a scope
                return over_lambda(min(_CHECKPOINTS, base.episodes))
        return over_lambda()

    # A fault in the baseline lies in the user's own settings, and ends the verdict.
    grids = {"baseline": grid("baseline")}
    not_applicable = {}
    for name in (*CONTROLS[1:], _HORIZON, PROBED):
        if name == "sgd" and base.opt == "sgd":
            continue
        try:
            grids[name] = grid(name)
        except BadInput as reason:
            not_applicable[name] = str(reason)
    return grids, not_applicable


def _require_meaning(name: str, base: Settings) -> None:
    """Raise `Undefined` where runs could be made, but would not test their claim."""
    if name in ("rmsprop", "rmsprop-global") and (base.min_gain or base.max_gain):
        raise Undefined("with the given bound on its gain, RMSprop is not itself")
    if name.startswith("rmsprop") and base.opt == "sgd" and base.momentum:
        raise Undefined("RMSprop has no momentum, so two things would change")
    if name in ("rmsprop-shrinks", "rmsprop-enlarges") and base.opt != "sgd":
        raise Undefined("it bounds RMSprop by SGD's steps, so it needs --opt sgd")
    task = table_of(base, fewest_doors=2)
    named = task.named_peak
    overshadowed = named is not None and task.largest_states().tolist() != [named]
    if name == PROBED and overshadowed:
        raise Undefined("the task's peak is not its single largest reward")


def _evidence(
    base: Settings, sweeps: Mapping[str, Sweep], not_applicable: Mapping[str, str]
) -> Evidence:
    task = table_of(base, fewest_doors=2)
    contrast = task.contrast(base.gamma)
    assert contrast is not None
    sizes = {}
    if PROBED in sweeps:
        probed = sweeps[PROBED]
        sizes = {name: probed.sound(name) for name in probed.metrics}
    prefixes = prefix_returns(task, base.gamma)[:, contrast.peak]
    return Evidence(
        trials={name: _trial(sweeps[name]) for name in CONTROLS if name in sweeps},
        doors=task.doors,
        contrast=contrast,
        best_prefix=max(0.0, float(prefixes.max())),
        lam=base.lam,
        sizes=sizes,
        not_applicable=not_applicable,
    )


def _trial(sweep: Sweep) -> Trial:
    course = None
    if "checkpoint_value" in sweep.arrays:
        course = Course(sweep["checkpoint_episode"][0], checkpoint_tally(sweep))
    return Trial(
        lambdas=np.array(sweep.axes["lambda"]),
        values=sweep.sound("value"),
        true_values=sweep["true_value"][0],
        diverged=sweep["diverged"],
        error_fall=sweep["first_rms_error"] - sweep.sound("rms_error"),
        course=course,
    )


def _weighting(
    base: Settings, evidence: Evidence, seed: Any, runner: "Runner"
) -> Weighting | None:
    """None if the peak door makes no zone to measure in."""
    try:
        require_subject(About.PEAK, evidence)
    except Undefined:
        return None
    baseline = evidence.baseline
    lam = round(float(centre(baseline.lambdas, baseline.zone)), 3)
    at_centre = replace(base, lam=lam)
    profiles = min(MOST_PROFILES, _PROFILES_A_SEED * baseline.tally.seeds)
    fit = measure_weights(at_centre, profiles, seed, runner)
    return Weighting(at_centre, profiles, fit)
