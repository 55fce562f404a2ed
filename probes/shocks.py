"""How large is a step's update, by class?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.steps import (
    CLASSES,
    CODES,
    MATCHED,
    MEMBERS,
    PEAK,
    Steps,
    Window,
)
from tmpb_probe.probes.core.table import Table, text
from tmpb_probe.settings import EPISODIC_RULES

_EVENTS = 10
_BINS_PER_DECADE, _DECADES = 4, (-12, 4)
_EDGES = np.logspace(*_DECADES, _BINS_PER_DECADE * (_DECADES[1] - _DECADES[0]) + 1)


def _describe(result: Result) -> str:
    sentence = f"The mean update at a peak has size {text(result.need('peak_mean'), 3)}"
    for name, what in (
        ("steady", "the mean steady step"),
        ("matched", "steady steps at the same t, the fair comparison"),
    ):
        if result.metrics[f"peak_over_{name}"] is not None:
            sentence += f", {result.metrics[f'peak_over_{name}']:.2f} times {what}"
    if (exceeds := result.metrics["exceeds_steady_episode"]) is not None:
        sentence += f"; {exceeds:.1%} of peak updates exceed a whole steady episode"
    return sentence + "."


@probe(channels=(), describe=_describe)
def shocks(
    run: Recording, *, window: Window = None, peak_threshold: float | None = None
) -> Result:
    """Sizes ‖Δθₜ‖₂ by class, beside the paper's nominal shock α|δ|‖z‖ and its factors."""
    steps = Steps(run, window, peak_threshold)
    result, tally = steps.new_result(), _Tally(steps)
    sums = steps.course_sums(tally.datasets, tally.add)
    means = dict(zip(tally.measures, sums[1:].sum(1) / sums[0].sum(0), strict=True))
    if not run.header.no_sizes:
        means["max"] = np.where(
            sums[0].any(0),
            [tally.largest[codes].max() for codes in CLASSES.values()],
            np.nan,
        )
        course = {
            f"{name}_mean": sums[1, :, k] / sums[0, :, k]
            for k, name in enumerate(CLASSES)
        }
        result.tables["course"] = Table({"episode": steps.course_episodes()}, course)
        result.tables |= {
            "distribution": tally.distribution(),
            "events": tally.events(),
        }
    else:
        del means["mean"]
    result.tables["classes"] = Table(
        {"class": list(CLASSES)}, {"steps": sums[0].sum(0), **means}
    )

    def of_class(name: str, measure: str) -> Any:
        if measure in ("mean", "max"):
            steps.require_updates()
        run.require(*_NEEDS.get(measure, ()))
        if measure not in means:
            raise Undefined("the learning rate is unknown; pass lr to the Recorder")
        steps.require(name)
        return means[measure][list(CLASSES).index(name)]

    for name in ("matched", "steady"):
        with result.defining(f"peak_over_{name}"):
            result.put(
                {
                    f"peak_over_{name}": ratio(
                        of_class("peak", "mean"), of_class(name, "mean"), f"{name}_mean"
                    )
                }
            )
    result.measure("exceeds_steady_episode", tally.exceeding, "peak", "steady")
    result.measure("matched_exceeds_peak_episode", tally.exceeding, "matched", "peak")
    for measure in ("mean", "max", *_NEEDS):
        for name in (
            ("peak", "steady", "matched") if measure in ("mean", "max") else ("peak",)
        ):
            result.measure(f"{name}_{measure}", of_class, name, measure)
    if run.settings.get("rule") in EPISODIC_RULES:
        result.notes.append(
            "Under this rule the trace drives nothing; it enters only the nominal size α|δ|‖z‖."
        )
    return result


_NEEDS = {
    "nominal": ("td_error", "trace_norm"),
    "abs_td_error": ("td_error",),
    "trace_norm": ("trace_norm",),
}


class _Tally:
    """What `shocks` keeps of each block of steps."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._lr = steps, steps.run.settings.get("lr")
        self.datasets = tuple(
            name
            for name in ("update_norm", "td_error", "trace_norm")
            if name in steps.run
        )
        self.measures: list[str] = []
        self.largest = np.zeros(len(CODES))
        self._histogram = np.zeros((len(CODES), len(_EDGES) + 1))
        self._episode_sums = np.zeros(len(steps.starts) - 1)
        self._singled: dict[str, list[Array]] = {
            "peak": [],
            "matched": [],
            "events": [],
        }  # step, size
        self._done = 0

    def add(self, codes: Array, size: Array, *others: Array) -> list[Any]:
        np.maximum.at(self.largest, codes, size)
        bins = np.nan_to_num(
            np.floor((np.log10(size) - _DECADES[0]) * _BINS_PER_DECADE) + 1
        ).clip(0, len(_EDGES))
        cells = codes * np.int64(len(_EDGES) + 1) + bins.astype(int)
        self._histogram += np.bincount(cells, minlength=self._histogram.size).reshape(
            self._histogram.shape
        )
        edges = self._steps.starts - self._done
        first, last = edges.searchsorted(0, "right") - 1, edges.searchsorted(len(size))
        self._episode_sums[first:last] += np.add.reduceat(
            size, edges[first:last].clip(0)
        )
        largest = np.argpartition(-size, min(_EVENTS, len(size)) - 1)[:_EVENTS]
        for name, at in (
            ("peak", np.flatnonzero(codes == PEAK)),
            ("matched", np.flatnonzero(codes == MATCHED)),
            ("events", largest),
        ):
            self._singled[name].append(np.array([self._done + at, size[at]]))
        self._done += len(size)

        given, measures = (
            dict(zip(self.datasets[1:], others, strict=True)),
            {"mean": size},
        )
        if "td_error" in given:
            measures["abs_td_error"] = np.abs(given["td_error"])
        if "trace_norm" in given:
            measures["trace_norm"] = given["trace_norm"]
        if len(given) == 2 and isinstance(self._lr, int | float):
            measures["nominal"] = (
                self._lr * measures["abs_td_error"] * given["trace_norm"]
            )
        self.measures = list(measures)
        return [None, *measures.values()]

    def _gathered(self, name: str) -> tuple[Array, Array, Array]:
        at, size = np.concatenate(self._singled[name], 1)
        return at.astype(int), self._steps.starts.searchsorted(at, "right") - 1, size

    def exceeding(self, name: str, other: str) -> float:
        """The fraction of a class's updates above the summed sizes of the latest episode of the other kind."""
        self._steps.require_updates()
        self._steps.require(name, other)
        of_kind = self._steps.has_peak == (other == "peak")
        _, episode, size = self._gathered(name)
        latest = np.maximum.accumulate(np.where(of_kind, np.arange(len(of_kind)), -1))[
            episode
        ]
        if (latest < 0).all():
            raise Undefined(f"no {name} step follows a {other} episode")
        return float(np.mean((size > self._episode_sums[latest])[latest >= 0]))

    def distribution(self) -> Table:
        counts = MEMBERS @ self._histogram
        fractions = dict(
            zip(CLASSES, counts / counts.sum(1, keepdims=True), strict=True)
        )
        return Table(
            {"size_from": np.append(0, _EDGES), "size_to": np.append(_EDGES, np.inf)},
            fractions,
        )

    def events(self) -> Table:
        at, episode, size = self._gathered("events")
        top = np.lexsort((at, -size))[:_EVENTS]
        where = {
            "episode": self._steps.first + episode[top],
            "step": (at - self._steps.starts[episode])[top] + 1,
        }
        classes = np.array(list(CLASSES))[self._steps.codes[at[top]]]
        return Table(
            {"rank": 1 + np.arange(len(top))},
            {**where, "class": classes, "size": size[top]},
            per_seed=True,
        )
