"""What a loop states about the rows of an optimizer step."""

from dataclasses import dataclass, field

import numpy as np

from tmpb_probe.arrays import Array

NO_TRANSITION = -1


@dataclass(eq=False)
class Batch:
    """The transitions in the rows of a forward pass, in their order."""

    ids: Array
    td_error: Array | None

    @property
    def stated(self) -> Array:
        """A mask of the rows that are a transition's."""
        return np.asarray(self.ids != NO_TRANSITION)


@dataclass(eq=False)
class Round:
    """The time from one optimizer step to the next."""

    number: int
    batches: list[Batch] = field(default_factory=list)
    reached: bool = False  # whether a gradient came back through its layers
    coupled: str = ""  # what made one row's output depend on other rows

    def state(self, batch: Batch) -> None:
        """Add a batch, or the TD errors of the latest one."""
        if self.batches and batch.td_error is not None:
            latest = self.batches[-1]
            if latest.td_error is None and np.array_equal(latest.ids, batch.ids):
                latest.td_error = batch.td_error
                return
        self.batches.append(batch)

    def owners(self, positions: set[int]) -> dict[int, Batch]:
        """The batch of the layers' calls that came after so many batches.

        Batches come before their forward passes, unless none follows the last.
        """
        count = len(self.batches)
        if not count:
            return {}
        if count in positions or not len(self.batches[-1].ids):
            return dict(enumerate(self.batches, start=1))
        return dict(enumerate(self.batches))
