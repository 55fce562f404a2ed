"""Recording Stable-Baselines3's PPO, A2C and DQN, with a callback."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from tmpb_probe.agents.recorder import Recorder
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, import_extra
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.recording.reader import PathLike

if not TYPE_CHECKING:
    import_extra("stable_baselines3", "sb3")

from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.buffers import (
    NStepReplayBuffer,
    ReplayBuffer,
    RolloutBuffer,
)
from stable_baselines3.common.callbacks import BaseCallback

_BUFFERS = (RolloutBuffer, ReplayBuffer, NStepReplayBuffer)
_UNKNOWN = -1  # the id of a transition from before the recording


class RecorderCallback(BaseCallback):
    """Records one call of `model.learn(..., callback=RecorderCallback("run.h5"))`.

    The module that is recorded, and that `watch`'s functions get, is `model.q_net` for
    DQN and `model.policy` otherwise. The other keywords are those of `Recorder`, and
    `gamma` is the model's. Afterwards the recording is `callback.recording`.
    """

    recording: Recording

    def __init__(self, out: PathLike | None = None, **options: Any) -> None:
        super().__init__()
        self._out = out
        self._options = options
        self._exits: ExitStack | None = None

    def close(self) -> None:
        """End the recording as `cut short`, if an exception has ended `learn`."""
        if self._exits is not None:
            stopped = InterruptedError("learn did not return")
            self._finish(stopped)

    def _on_training_start(self) -> None:
        if self.n_calls:
            self.close()
            raise BadInput("a RecorderCallback records one call of learn; make another")
        model: Any = self.model
        self._buffer = _buffer_of(model)
        left_over = vars(self._buffer).get("_get_samples")
        if isinstance(left_over, _SampleTap):
            left_over.callback.close()

        module = model.q_net if isinstance(model, DQN) else model.policy
        optimizer = model.policy.optimizer
        options = {"gamma": model.gamma} | self._options
        self._recorder = Recorder(
            module, self._out, optimizer=optimizer, envs=model.n_envs, **options
        )
        # The id of the transition in each of the buffer's slots.
        self._ids = np.full((self._buffer.buffer_size, model.n_envs), _UNKNOWN)
        self._rows: Array | None = None
        self._samples: Any = None
        self._outputs: dict[torch.nn.Module, torch.Tensor] = {}

        with ExitStack() as exits:
            # PPO may drop a minibatch after its forward pass, so rows are stated only
            # as the optimizer steps: by this hook, which runs before the Recorder's.
            exits.enter_context(optimizer.register_step_pre_hook(self._state_rows))
            exits.enter_context(self._recorder)
            if type(model).train is DQN.train:
                for net in (model.q_net, model.q_net_target):
                    exits.enter_context(net.register_forward_hook(self._keep_output))
            self._buffer._get_samples = _SampleTap(self, self._buffer)
            exits.callback(delattr, self._buffer, "_get_samples")
            self._exits = exits.pop_all()

    def _on_step(self) -> bool:
        """The environments have stepped, and the buffer is about to store that."""
        if self._exits is None:
            raise BadInput("this recording was closed, or another one took its place")
        ended = np.asarray(self.locals["dones"], bool)
        infos = self.locals["infos"]
        timed_out = np.array([info.get("TimeLimit.truncated", False) for info in infos])
        self._ids[self._buffer.pos] = self._recorder.step(
            self.model._last_obs,
            action=self.locals["actions"],
            reward=self.locals["rewards"],
            terminated=ended & ~timed_out,
            truncated=ended & timed_out,
        )
        return True

    def _on_training_end(self) -> None:
        self._finish(None)

    def _finish(self, error: BaseException | None) -> None:
        exits = self._exits
        self._exits = None
        if exits is None:
            return
        exits.__exit__(type(error) if error else None, error, None)
        if hasattr(self._recorder, "recording"):
            self.recording = self._recorder.recording

    def _sampled(self, slots: Any, samples: Any) -> None:
        if self.model.num_timesteps != self.num_timesteps:
            self.close()  # an exception ended our `learn`, and this is another
            return
        if isinstance(self._buffer, RolloutBuffer):
            self._rows = self._ids.T.ravel()[slots]  # flattened one env after another
        else:
            self._rows = self._ids[slots[:2]]
        self._samples = samples

    def _keep_output(self, net: torch.nn.Module, inputs: Any, output: Any) -> None:
        self._outputs[net] = output.detach()

    def _state_rows(self, *_: Any) -> None:
        if self._rows is not None:
            self._recorder.batch(self._rows, self._td_errors())
        self._rows = None

    def _td_errors(self) -> Any:
        """Each row's target less its estimate, from the passes that the agent made."""
        model: Any = self.model
        rows = self._samples
        if isinstance(self._buffer, RolloutBuffer):
            errors = rows.advantages
        elif type(model).train is DQN.train:
            discount = model.gamma if rows.discounts is None else rows.discounts
            best_next = self._outputs[model.q_net_target].amax(1, keepdim=True)
            target = rows.rewards + (1 - rows.dones) * discount * best_next
            errors = target - self._outputs[model.q_net].gather(1, rows.actions.long())
        else:
            return None  # a subclass may have any target
        return errors.flatten()


def _buffer_of(model: Any) -> Any:
    if not isinstance(model, PPO | A2C | DQN):
        raise BadInput(
            f"RecorderCallback follows PPO, A2C and DQN, not {type(model).__name__}"
        )
    if isinstance(model.observation_space, spaces.Dict):
        raise BadInput(
            "RecorderCallback needs observations that are arrays, not dicts; wrap the "
            "environment in gymnasium.wrappers.FlattenObservation"
        )
    buffer = model.replay_buffer if isinstance(model, DQN) else model.rollout_buffer
    if type(buffer) not in _BUFFERS:
        raise BadInput(
            f"RecorderCallback cannot tell which transitions a {type(buffer).__name__} "
            f"samples; it follows {', '.join(kind.__name__ for kind in _BUFFERS)}"
        )
    return buffer


class _SampleTap:
    """Stands in for a buffer's `_get_samples`, and tells which slots it read.

    A replay buffer draws its environments within that method and does not return
    them, so we see which of its actions it looks up.
    """

    def __init__(self, callback: RecorderCallback, buffer: Any) -> None:
        self.callback = callback
        self._buffer = buffer

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        buffer = self._buffer
        actions = _LookUps(buffer.actions)
        buffer.actions = actions
        try:
            samples = type(buffer)._get_samples(buffer, *arguments, **keywords)
        finally:
            buffer.actions = actions.array
        self.callback._sampled(actions.index, samples)
        return samples

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A buffer that is saved meanwhile gets its own method back."""
        return getattr, (self._buffer, "_get_samples")


class _LookUps:
    """An array that remembers where it was last read."""

    index: Any

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        self.index = index
        return self.array[index]
