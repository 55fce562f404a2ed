"""The rows of one wide dataset, as the training loop fills them."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.vectors import gather

LEFT_OUT = np.empty(0, np.int64)


@inlined_methods
class Channel(NamedTuple):
    """`order` drops the padding and restores torch's order. It may be `LEFT_OUT`."""

    rows: Array
    order: Array

    @staticmethod
    def of(order: Array, rows: int, dtype: str) -> "Channel":
        """With room for so many rows."""
        # An unsigned index spares compiled code the check for a negative one.
        return Channel(np.empty((rows, len(order)), dtype), order.astype(np.uint32))

    @staticmethod
    def pair_of(order: Array, rows: int) -> tuple["Channel", "Channel"]:
        """Two float32 channels in one allocation.

        glibc keeps freed memory only up to twice its largest allocation. Past that,
        each run of a sweep spends more time on page faults than on training.
        """
        both = Channel.of(order, 2 * rows, "f4")
        first, second = np.split(both.rows, 2)
        return Channel(first, both.order), Channel(second, both.order)

    def is_kept(self) -> bool:
        return len(self.order) > 0

    def put(self, row: int, vector: Array) -> None:
        gather(self.rows, row, vector, self.order)
