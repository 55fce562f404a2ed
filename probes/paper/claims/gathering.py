"""Train the runs that a verdict rests on, and turn them into evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tmpb_probe.errors import Undefined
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
_HORIZON = "horizon"


@dataclass(frozen=True)
class Gathered:
    """The evidence, and the results behind it that have figures of their own."""

    settings: Settings
    evidence: Evidence
    baseline: Sweep
    horizon: Horizon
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
    horizon = Horizon(base, sweeps[_HORIZON])
    return Gathered(base, evidence, sweeps["baseline"], horizon, weighting)


def _grids(
    base: Settings, given: Mapping[str, Any], seeds: Any, seed: Any
) -> tuple[dict[str, "Grid"], dict[str, str]]:
    """The grids to run, and the reason for each that does not apply."""
    from tmpb_probe.sweeps.grid import Grid

    keywords = {name: getattr(base, name) for name in given if name in DECLARED}
    keywords |= task_keywords(base)

    def over_lambda(control: str) -> Grid:
        bounded = base.min_gain or base.max_gain
        if bounded and control in ("rmsprop", "rmsprop-global"):
            raise Undefined("with the given bound on its gain, RMSprop is not itself")
        checkpoints = 0
        if control in _WITH_CHECKPOINTS:
            checkpoints = min(_CHECKPOINTS, base.episodes)
        axes = keywords | {"lam": LAMBDAS}
        return Grid(axes, seeds, seed, control=control, checkpoints=checkpoints)

    # A fault in these lies in the user's own settings, and ends the verdict.
    grids = {
        "baseline": over_lambda("baseline"),
        _HORIZON: Grid(tabular_keywords(base), seeds, seed),
    }
    not_applicable = {}
    for control in CONTROLS[1:]:
        if control == "sgd" and base.opt == "sgd":
            continue
        try:
            grids[control] = over_lambda(control)
        except Undefined as reason:
            not_applicable[control] = str(reason)

    task = table_of(base, fewest_doors=2)
    if task.named_peak is None or task.largest_states().tolist() == [task.named_peak]:
        grids[PROBED] = Grid(keywords, seeds, seed, [shocks, share])
    else:
        not_applicable[PROBED] = "the task's peak is not its single largest reward"
    return grids, not_applicable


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
