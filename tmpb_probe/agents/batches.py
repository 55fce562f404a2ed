"""What a loop states about the rows of an optimizer step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmpb_probe.agents.step_arguments import copied
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput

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


def read_batch(ids: Any, td_error: Any, count: int) -> Batch:
    """The arguments of `Recorder.batch`, once `step` has given `count` ids."""
    given = copied("ids", ids).reshape(-1)
    # A rollout buffer may keep them as floats, which are exact only so far.
    if given.dtype.kind == "f" and len(given):
        exact_below = 2.0 ** (np.finfo(given.dtype).nmant + 1)
        if (given % 1).any() or count > exact_below:
            raise BadInput(f"ids must be whole numbers; {given.dtype} ones are not")
    if given.dtype.kind == "b":
        raise BadInput("ids must be the numbers that `step` returned, not a mask")
    unknown = given[(given < NO_TRANSITION) | (given >= count)]
    if len(unknown):
        raise BadInput(
            f"`batch` got the id {unknown[0]}, but `step` has returned "
            f"only the {count:,} ids from 0"
        )

    if td_error is not None:
        td_error = copied("td_error", td_error).reshape(-1)
        if len(td_error) != len(given):
            raise BadInput(
                f"`batch` got {len(given):,} ids but {len(td_error):,} TD errors"
            )
    return Batch(given.astype(np.int64, copy=False), td_error)


@dataclass(eq=False)
class Round:
    """The time from one optimizer step to the next."""

    number: int
    batches: list[Batch] = field(default_factory=list)
    # A call's position is the number of batches stated before it.
    calls: set[tuple[int, int]] = field(default_factory=set)  # position and rows
    reached: set[int] = field(default_factory=set)  # positions that got a gradient
    coupled: str = ""  # what made one row's output depend on other rows

    def state(self, batch: Batch, again: bool) -> None:
        """Add a batch, or the TD errors of the latest one.

        `again` lets a second optimizer's statement of the same rows count once.
        """
        if self.batches and np.array_equal(self.batches[-1].ids, batch.ids):
            latest = self.batches[-1]
            if latest.td_error is None and batch.td_error is not None:
                latest.td_error = batch.td_error
                return
            if again:
                return
        self.batches.append(batch)

    def owners(self) -> dict[int, Batch]:
        """The batch that the calls at each position belong to.

        A batch takes the forward pass before it, if no earlier batch has, and also
        the one after it, unless the next batch needs that.
        """
        owners: dict[int, Batch] = {}
        for number, batch in enumerate(self.batches):
            if number not in owners and self._follows_its_pass(number):
                owners[number] = batch
            else:
                owners[number + 1] = batch
        for number, batch in enumerate(self.batches):
            owners.setdefault(number + 1, batch)
        return owners

    def _follows_its_pass(self, number: int) -> bool:
        if not self._has_pass(number, number):
            return False
        if number > 0 or 0 in self.reached:
            return True
        # A first pass with no gradient may be a target's, or one that was dropped.
        last = max(k for k, batch in enumerate(self.batches) if len(batch.ids))
        return not self._has_pass(last, last + 1)

    def _has_pass(self, number: int, position: int) -> bool:
        return (position, len(self.batches[number].ids)) in self.calls
