"""The paper's task: a steady door, and a worse one with a peak and a good end."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tmpb_probe.tasks.doors import RewardTable
from tmpb_probe.tasks.facts import Contrast
from tmpb_probe.tasks.two_door_parameters import NAME, PARAMETERS, STEPS

STEADY_REWARD = 2.0


class TwoDoor(RewardTable):
    """Its peak is the step that its parameters name, however little that pays.

    A peak at the last step adds to the end reward.
    """

    def __init__(self, peak_step: int, peak_reward: float, end_reward: float) -> None:
        peak_door = [0.0] * STEPS
        peak_door[peak_step - 1] += peak_reward
        peak_door[-1] += end_reward
        table = {"steady": [STEADY_REWARD] * STEPS, "peak": peak_door}
        super().__init__(NAME, table, from_command=True)
        self.named_peak = STEPS + peak_step - 1
        self.parameters = {
            "peak_step": peak_step,
            "peak_reward": peak_reward,
            "end_reward": end_reward,
        }

    def with_parameters(self, values: Mapping[str, Any]) -> "TwoDoor":
        """Two-Door with those of `values` that are its parameters."""
        return two_door(
            *(values.get(name, value) for name, value in self.parameters.items())
        )

    def contrast(self, gamma: float) -> Contrast:
        """Always the peak door against the steady one."""
        return Contrast(peak=self.doors.index("peak"), other=self.doors.index("steady"))


# A sweep draws episodes once for all the cells that share one task object.
@lru_cache(maxsize=1024)
def _shared(peak_step: int, peak_reward: float, end_reward: float) -> TwoDoor:
    return TwoDoor(peak_step, peak_reward, end_reward)


def two_door(
    peak_step: int = int(PARAMETERS["peak_step"].default),
    peak_reward: float = PARAMETERS["peak_reward"].default,
    end_reward: float = PARAMETERS["end_reward"].default,
) -> TwoDoor:
    """Two-Door; the same object for the same parameters."""
    return _shared(peak_step, peak_reward, end_reward)
