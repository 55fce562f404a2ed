"""What a recording keeps of its task, so that it stands without it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contrast:
    """The two doors whose gap is explained, counted from 0."""

    peak: int
    other: int


@dataclass(frozen=True)
class RewardLevels:
    """The largest and the median |reward| of a task that knows all its rewards."""

    largest: float
    median: float


@dataclass(frozen=True)
class TaskFacts:
    """In a user's own loop only the doors are known."""

    doors: tuple[str, ...] = ()
    digest: str = ""  # equal for equal tasks
    listed: bool = False  # whether a state has the same number under every seed
    contrast: Contrast | None = None
    levels: RewardLevels | None = None
    named_peak: int | None = None  # the state that the task's settings call the peak
