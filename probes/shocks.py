"""How large is a step's update, by class?"""

from functools import cached_property

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import (
    CLASSES,
    CODES,
    MATCHED,
    NAME_OF_CODE,
    PEAK,
    by_class,
    class_sum,
    in_class_order,
)
from tmpb_probe.probes.core.parts import Parts
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.rows import Rows, by_stretch
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table, text

_EVENTS = 10
_BINS_A_DECADE = 4
_LEAST_DECADE = -12
_EDGES = 10.0 ** (_LEAST_DECADE + np.arange(16 * _BINS_A_DECADE + 1) / _BINS_A_DECADE)

_RIVALS = {
    "matched": "steady steps at the same t, the fair comparison",
    "steady": "the mean steady step",
    "rest": "the other steps",
}
# The columns of the rows that each mean needs, beside the size's.
_FACTORS = {
    "nominal": ("td_error", "trace_norm"),
    "abs_td_error": ("td_error",),
    "trace_norm": ("trace_norm",),
}


def _describe(result: Result) -> str:
    parts = [f"The mean update at a peak has size {text(result.need('peak_mean'), 3)}"]
    known = [
        name for name in _RIVALS if result.metrics[f"peak_over_{name}"] is not None
    ]
    for name in reversed(known[:2]):
        times = text(result.need(f"peak_over_{name}"), 3)
        parts.append(f"{times} times {_RIVALS[name]}")
    sentence = ", ".join(parts)
    if "part" in result.about:
        sentence += f" (compared within {result.about['part']})"
    return sentence + "."


@probe(channels=(), describe=_describe)
def shocks(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
) -> Result:
    """The size of each class's updates, beside the paper's nominal shock α|δ|‖z‖."""
    steps = Steps(run, window, peak_threshold, peaks)
    tally = _Tally(Rows(steps))
    result = steps.new_result()
    result.headline = (*(f"peak_over_{name}" for name in _RIVALS), "peak_mean")

    for name in _RIVALS:
        result.measure(f"peak_over_{name}", _peak_over, name, tally, result)
    result.measure("exceeds_steady_episode", tally.exceeding, "peak", "steady")
    result.measure("matched_exceeds_peak_episode", tally.exceeding, "matched", "peak")
    for measure in ("mean", "max"):
        for name in ("peak", "steady", "matched"):
            result.measure(f"{name}_{measure}", tally.of_class, name, measure)
    for measure in _FACTORS:
        result.measure(f"peak_{measure}", tally.of_class, "peak", measure)

    result.postpone(_put_tables, tally)
    return result


def _put_tables(result: Result, tally: "_Tally") -> None:
    if "mean" in tally.sums:
        result.tables["course"] = tally.course()
        result.tables["distribution"] = _distribution(tally.rows)
        result.tables["events"] = _events(tally.rows)
    result.tables["classes"] = tally.classes()
    if tally.rows.run.header.episodic:
        result.notes.append(
            "Under this rule the trace drives nothing; "
            "it enters only the nominal size α|δ|‖z‖."
        )


def _distribution(rows: Rows) -> Table:
    """The fraction of each class's sizes in each bin."""
    histogram = np.zeros((len(CODES), len(_EDGES) + 1))
    for block in rows.blocks("size"):
        decades = np.log10(block.columns["size"], dtype=float) - _LEAST_DECADE
        bins = np.floor(decades * _BINS_A_DECADE) + 1
        bins = np.fmin(np.fmax(bins, 0), len(_EDGES)).astype(int)
        cells = block.codes * np.int64(len(_EDGES) + 1) + bins
        histogram += np.bincount(cells, None, histogram.size).reshape(histogram.shape)
    keys = {"size_from": np.append(0, _EDGES), "size_to": np.append(_EDGES, np.inf)}
    counts = by_class(histogram)
    return Table(keys, {name: own / own.sum() for name, own in counts.items()})


def _events(rows: Rows) -> Table:
    """The largest rows."""
    at = np.empty(0, int)
    sizes = np.empty(0)
    for block in rows.blocks("size"):
        own = block.columns["size"]
        largest = np.argpartition(-own, min(_EVENTS, len(own)) - 1)[:_EVENTS]
        at = np.append(at, block.steps_at(largest))
        sizes = np.append(sizes, own[largest])
        best = np.lexsort((at, -sizes))[:_EVENTS]
        at = at[best]
        sizes = sizes[best]
    columns = {
        "episode": rows.steps.run_episodes[at],
        "step": rows.run.take("t", at) + 1,
        "class": NAME_OF_CODE[rows.steps.run_codes[at]],
        "size": sizes,
    }
    return Table({"rank": 1 + np.arange(len(at))}, columns, per_seed=True)


def _peak_over(other: str, tally: "_Tally", result: Result) -> float:
    """The peaks' mean size over another class's, where the two can be compared."""
    tally.rows.steps.require_sizes()
    tally.rows.require_training()
    part = tally.parts.fair_to(other)
    sizes = tally.sums["mean"][:, part.pieces].sum(1)
    counts = tally.counts[:, part.pieces].sum(1)
    if part.text:
        result.about.setdefault("part", part.text)
        result.notes.append(
            f"peak_over_{other} compares {counts[PEAK]:.0f} updates with "
            f"{class_sum(counts, other):.0f}, within {part.text}."
        )

    peak_mean = sizes[PEAK] / counts[PEAK]
    other_mean = class_sum(sizes, other) / class_sum(counts, other)
    return ratio(peak_mean, other_mean, f"the mean size of the {other} steps")


class _Tally:
    """What `shocks` keeps of the rows.

    Attributes:
        counts: code × piece, the rows.
        sums: the same for each measure that the recording allows; "mean" is the size.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._steps = rows.steps
        self._header = rows.run.header
        self.counts = rows.zeros()
        self.sums: dict[str, Array] = {}
        self._largest = np.zeros(len(CODES))
        self._size_by_step = np.zeros(rows.run.steps)

        columns = [name for name in ("td_error", "trace_norm") if rows.has(name)]
        if not self._header.no_sizes:
            columns.append("size")
        for block in rows.blocks(*columns):
            self.counts += block.sums()
            for name, values in self._measures(block.columns).items():
                self.sums[name] = self.sums.get(name, 0) + block.sums(values)
            if "size" in columns:
                sizes = block.columns["size"].astype(float, copy=False)
                np.maximum.at(self._largest, block.codes, sizes)
                block.add_by_step(self._size_by_step, sizes)
        self._by_class = self._class_columns()

    @cached_property
    def parts(self) -> Parts:
        """Where the classes fall. It needs sizes."""
        return Parts(self.rows, self.counts, self.sums["mean"])

    def _measures(self, columns: dict[str, Array]) -> dict[str, Array]:
        measures = {}
        if "size" in columns:
            measures["mean"] = columns["size"]
        if "td_error" in columns:
            measures["abs_td_error"] = np.abs(columns["td_error"])
        if "trace_norm" in columns:
            measures["trace_norm"] = columns["trace_norm"]
        if self._header.lr is not None and columns.keys() >= {*_FACTORS["nominal"]}:
            factors = measures["abs_td_error"] * measures["trace_norm"]
            measures["nominal"] = self._header.lr * factors
        return measures

    def _class_columns(self) -> dict[str, Array]:
        counts = in_class_order(self.counts.sum(1))
        columns = {"steps": np.array(list(self._steps.counts.values()))}
        if self.rows.in_batches:
            columns["rows"] = counts.astype(int)
        for name, sums in self.sums.items():
            columns[name] = in_class_order(sums.sum(1)) / counts
        if "mean" in self.sums:
            largest = [self._largest[codes].max() for codes in CLASSES.values()]
            columns["max"] = np.where(counts > 0, largest, np.nan)
        return columns

    def of_class(self, name: str, measure: str) -> float:
        """One entry of the table `classes`, or the reason why there is none."""
        if measure not in _FACTORS:
            self._steps.require_sizes()
        for column in _FACTORS.get(measure, ()):
            if not self.rows.has(column):
                raise Undefined(f"this recording has no `{column}`")
        self.rows.require(self.counts, name)
        if measure not in self._by_class:
            raise Undefined("the learning rate is unknown; pass lr to the Recorder")
        return float(self._by_class[measure][list(CLASSES).index(name)])

    def exceeding(self, name: str, other: str) -> float:
        """How often a step of one class outweighs a whole episode of the other kind.

        That is the latest such episode. In minibatches, sizes are summed over uses.
        """
        steps = self._steps
        steps.require_sizes()
        self.rows.require(self.counts, name, other)
        steps.require(name, other)  # a replayed class may have no step in the window
        sizes = self._size_by_step[steps.rows]
        episode = steps.run_episodes[steps.rows]

        of_kind = steps.first + np.flatnonzero(steps.has_peak == (other == "peak"))
        own = np.flatnonzero(steps.codes == (PEAK if name == "peak" else MATCHED))
        latest = of_kind.searchsorted(episode[own]) - 1
        follows = latest >= 0
        if not follows.any():
            raise Undefined(f"no {name} step follows a {other} episode")
        rivals = self._episode_sizes[of_kind[latest[follows]]]
        return float(np.mean(sizes[own[follows]] > rivals))

    @cached_property
    def _episode_sizes(self) -> Array:
        """The summed sizes of each episode's steps in the window."""
        window = self._steps.rows
        return np.bincount(self._steps.run_episodes[window], self._size_by_step[window])

    def classes(self) -> Table:
        """Each class's numbers."""
        return Table({"class": list(CLASSES)}, self._by_class)

    def course(self) -> Table:
        """Each class's mean size over training."""
        sums = by_class(by_stretch(self.sums["mean"]))
        counts = by_class(by_stretch(self.counts))
        means = {f"{name}_mean": sums[name] / counts[name] for name in CLASSES}
        return Table({"episode": self._steps.course_episodes()}, means)
