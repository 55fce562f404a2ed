"""What a user may set in Two-Door. It stands apart so that `--help` needs no numpy."""

from typing import NamedTuple

from tmpb_probe.domains import REWARD, Domain, whole

NAME = "two-door"
STEPS = 10


class Parameter(NamedTuple):
    """A setting that belongs to one task."""

    default: float
    domain: Domain
    meaning: str


PEAK_STEP = Parameter(3, whole(1, STEPS), "Step of the peak, counted from 1")
PEAK_REWARD = Parameter(10.0, REWARD, "Reward at the peak")
END_REWARD = Parameter(6.0, REWARD, "Reward at the peak door's last step")

PARAMETERS = {
    "peak_step": PEAK_STEP,
    "peak_reward": PEAK_REWARD,
    "end_reward": END_REWARD,
}


def overruled_by(control: str) -> tuple[str, ...]:
    """The parameters whose values a control does not keep."""
    if control == "no-end":
        return ("end_reward",)
    if control.startswith("peak-at-"):
        return ("peak_step",)
    return ()
