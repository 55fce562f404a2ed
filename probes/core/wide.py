"""The channels with a vector a step, which a recording may keep only in part."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.steps import Steps

Outcome = TypeVar("Outcome")

_TOO_MANY_TO_MISS = 10  # episodes of one door that an even sample would have kept


def contributions(run: Recording) -> str:
    """The dataset of what each step added to each weight, in all."""
    if "row_step" in run:
        raise Undefined("a recording of minibatches keeps no update by weight")
    name = "contribution" if "contribution" in run else "update"
    run.require(name)
    return name


class KeptSteps:
    """The steps of a window, from its step `start` on, that kept the channel `name`.

    Attributes:
        codes: their codes.
    """

    def __init__(self, steps: Steps, name: str, start: int = 0) -> None:
        run = steps.run
        run.require(name)
        self._run = run
        self._name = name
        wanted = slice(steps.rows.start + start, steps.rows.stop)
        self._rows = wanted
        self.codes = steps.run_codes[wanted]
        if "kept_step" not in run:
            return

        kept = run["kept_step"]
        self._rows = slice(*kept.searchsorted([wanted.start, wanted.stop]).tolist())
        kept = kept[self._rows]
        self.codes = steps.run_codes[kept]
        if not len(kept):
            raise Undefined(
                f"none of these episodes kept `{name}`; record with a smaller --every"
            )
        if "door" in run:
            _require_common_doors(run, wanted, kept)

    def map(self, function: Callable[[Array, Array], Outcome]) -> Iterator[Outcome]:
        """`function(codes, block)` for consecutive blocks of the channel."""

        def of_block(rows: slice, block: Array) -> Outcome:
            start = rows.start - self._rows.start
            return function(self.codes[start : start + len(block)], block)

        return self._run.map_blocks(self._name, self._rows, of_block)


def _require_common_doors(run: Recording, wanted: slice, kept: Array) -> None:
    """A loop that takes its doors in turn may fall in step with `every`."""
    door = run.read("door", wanted)
    first_doors = door[run.read("t", wanted) == 0]
    expected = np.bincount(first_doors, minlength=len(run.doors)) / run.every
    expected[door[kept - wanted.start]] = 0
    if expected.max() >= _TOO_MANY_TO_MISS:
        raise Undefined(
            f"with every = {run.every}, no episode of the door "
            f"{run.doors[expected.argmax()]} was kept; record with --every 1"
        )
