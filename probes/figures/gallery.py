"""Every figure of the page on the mechanism, from nothing."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.report import Report, write_whole
from tmpb_probe.probes.credit import credit
from tmpb_probe.probes.figures import mechanism
from tmpb_probe.probes.figures.drawing import draw_layout
from tmpb_probe.probes.figures.layout import Layout
from tmpb_probe.probes.paper.claims.verdict import verdict
from tmpb_probe.probes.paper.door_tasks import table_of
from tmpb_probe.probes.paper.weighting import weighting
from tmpb_probe.probes.shocks import shocks
from tmpb_probe.probes.values import values
from tmpb_probe.recording.publish import check_target
from tmpb_probe.runs import record
from tmpb_probe.settings import Settings

_PROFILES_A_SEED = 40
_FEWEST_PROFILES = 200

# Each figure's controls, with their panels' titles.
_TRIALS = {
    "zone": {"baseline": "SGD", "rmsprop": "RMSprop"},
    "interventions": {
        "peak-times-0.25": "The peak's update × ¼",
        "matched-times-0.25": "The steady door's step 3 × ¼",
        "late-targets": "True targets at steps 3–10",
    },
    "rmsprop": {
        "rmsprop": "RMSprop",
        "rmsprop-shrinks": "RMSprop that only shrinks steps",
        "rmsprop-enlarges": "RMSprop that only enlarges steps",
    },
}
_DRIFTS: dict[str, dict[str, Any]] = {
    "The paper's setup": {},
    "True targets at steps 3–10": {"true_targets": "3-10"},
    "A table": {"model": "tabular"},
}


def make_figures(folder: Path, seeds: int) -> list[Path]:
    """Write each figure into the folder as a PNG."""
    check_target(folder / "task.png")
    paths = []
    for name, source in _sources(seeds):
        path = folder / f"{name}.png"
        if isinstance(source, Report):
            source.figure(path)
        else:
            write_whole(path, draw_layout(source).render("png"))
        paths.append(path)
    return paths


def _sources(seeds: int) -> Iterator[tuple[str, Report | Layout]]:
    def runs(channels: str, **settings: Any) -> list[Callable[[], Recording]]:
        """Each is recorded when a probe asks for it, so few are in memory at once."""
        return [
            partial(record, seed=seed, channels=channels, **settings)
            for seed in range(seeds)
        ]

    defaults = Settings.of({})
    yield "task", mechanism.rewards(table_of(defaults, 2), defaults.gamma)
    yield "shocks", shocks(runs("none"))
    yield "credit", credit(runs("update,weights"))

    learned = {
        title: values(runs("weights", **settings))
        for title, settings in _DRIFTS.items()
    }
    heading = f"After training at λ = {defaults.lam:g}; {seeds} seeds"
    yield "drift", mechanism.drift(learned, heading)

    profiles = max(_FEWEST_PROFILES, _PROFILES_A_SEED * seeds)
    weighed = [weighting(lam=lam, profiles=profiles) for lam in (defaults.lam, 1)]
    yield "weighting", mechanism.weights(weighed)

    judged = verdict(seeds=seeds)
    for name, titles in _TRIALS.items():
        yield name, mechanism.trials(judged, titles)
    yield "controls", judged
    assert judged.horizon is not None
    yield "horizon", judged.horizon
