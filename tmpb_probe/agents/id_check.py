"""Catching ids that name other transitions than those that a step learned from."""

import zlib
from array import array
from collections.abc import Iterable

import numpy as np

from tmpb_probe.agents.layer_calls import Call
from tmpb_probe.agents.weights import as_array
from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined

_LARGEST_OBSERVATION = 4096  # larger ones seldom go into a Linear as they are
_FIRST_STEPS = 8
_THEN_EVERY = 31


class IdCheck:
    """It can tell only where a Linear gets the observations as `step` got them."""

    def __init__(self) -> None:
        self._checksums = array("I")  # by transition
        self._size = 0
        self._steps = 0

    def enter(self, observations: Array) -> None:
        """Note the next transitions."""
        self._size = observations[0].size
        if self._size <= _LARGEST_OBSERVATION:
            self._checksums.extend(_checksums(observations))

    def is_due(self) -> bool:
        """Call it once for each optimizer step."""
        self._steps += 1
        if not self._checksums:
            return False
        return self._steps <= _FIRST_STEPS or self._steps % _THEN_EVERY == 0

    def check(self, ids: Array, calls: Iterable[Call]) -> None:
        """Raise if the calls got recorded observations, but none got those of `ids`."""
        stated = ids >= 0
        recorded = np.array(self._checksums)
        got_others = False
        for call in calls:
            if not call.is_linear or call.inputs.shape != (len(ids), self._size):
                continue
            got = _checksums(as_array(call.inputs)[stated])
            if np.array_equal(got, recorded[ids[stated]]):
                return
            got_others |= bool(np.isin(got, recorded).all())
        if got_others:
            raise Undefined(
                "the module learned from the observations of other transitions than "
                "`batch` named; give it the ids that `step` returned, not places in a "
                "buffer, in the rows' order and before the optimizer's step"
            )


def _checksums(observations: Array) -> list[int]:
    rows = observations.reshape(len(observations), -1).astype(np.float32, order="C")
    return [zlib.crc32(row.data) for row in rows]
