"""Two-Door for agents that act: `gymnasium.make("tmpb_probe.tasks.envs:TwoDoor-v0")`.

Gymnasium imports the module before the colon, which registers the environment.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.two_door import two_door
from tmpb_probe.tasks.two_door_parameters import PARAMETERS, STEPS


class TwoDoorEnv(gymnasium.Env[Array, Any]):
    """The first action picks the door, 0 for steady and 1 for peak; no other matters.

    That step pays the door's first reward, so its action's true value is the door's.
    An observation is the door and the step, each one-hot. The first has no door yet,
    and the one after the last step is all 0. The keywords are Two-Door's parameters.
    """

    def __init__(self, render_mode: None = None, **parameters: float) -> None:
        for name, value in parameters.items():
            if name not in PARAMETERS:
                raise BadInput(f"Two-Door takes {', '.join(PARAMETERS)}, not {name!r}")
            parameters[name] = PARAMETERS[name].domain.check(name, value)
        self._task = two_door().with_parameters(parameters)
        self._inputs = self._task.observations("door-time").astype(np.float32)
        self._doors = len(self._task.doors)
        self.observation_space = spaces.Box(0, 1, self._inputs.shape[1:], np.float32)
        self.action_space = spaces.Discrete(self._doors)
        self._door = 0
        self._t = STEPS

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Stand before the doors."""
        super().reset(seed=seed)
        self._t = 0
        observation = self._inputs[0].copy()
        observation[: self._doors] = 0
        return observation, {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take the next step; `info["door"]` names the door that was picked."""
        if self._t == STEPS:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset")
        if not 0 <= int(action) < self._doors:
            raise BadInput(f"the action {action!r} is outside {self.action_space}")
        if self._t == 0:
            self._door = int(action)
        state = self._task.path_start[self._door] + self._t
        self._t += 1

        terminated = self._t == STEPS
        observation = np.zeros_like(self._inputs[0])
        if not terminated:
            observation[:] = self._inputs[state + 1]
        info = {"door": self._task.doors[self._door]}
        return observation, float(self._task.reward[state]), terminated, False, info


gymnasium.register("TwoDoor-v0", entry_point=f"{__name__}:TwoDoorEnv")
