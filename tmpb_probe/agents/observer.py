"""Following a user's loop: what it does becomes events for the books."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Literal

import numpy as np
from torch import nn
from torch.optim import Optimizer

from tmpb_probe.agents import optimizer_rules as rules
from tmpb_probe.agents.batches import Batch
from tmpb_probe.agents.books import Event, Stepped
from tmpb_probe.agents.layer_calls import LayerCalls
from tmpb_probe.agents.optimizer_steps import OptimizerStep, OptimizerSteps
from tmpb_probe.agents.own_steps import OwnSteps
from tmpb_probe.agents.row_gradients import TracedStep
from tmpb_probe.agents.transitions import Transitions
from tmpb_probe.agents.weights import ModuleState, Weights
from tmpb_probe.errors import BadInput

# In a stream each transition has its own update. A loop with an optimizer is `unknown`
# until it first learns.
Kind = Literal["stream", "batches", "unknown"]

_MAX_WAITING_STEPS = 8
_BYTES_A_TRANSITION = 500


class Observer:
    """Only looks, and copies. Its hooks are gone once `exits` is closed.

    Several optimizers' steps on the same rows count as one, which is over once the
    `awaited` parameters have moved.
    """

    def __init__(
        self,
        module: nn.Module,
        weights: Weights,
        kind: Kind,
        awaited: set[int],
        put: Callable[[Event, int], None],
        exits: ExitStack,
    ) -> None:
        self.kind = kind
        self.first = weights.state()
        self.unfollowed = ""  # why a stream's optimizer cannot be followed
        self.trust_steps = False  # the user says that each step is its transition's
        self.meet_every_step = False  # and not only the first of each episode
        self._weights = weights
        self._put = put
        self._awaited = awaited
        self._latest = self.first
        self.steps = 0
        self._waiting: list[TracedStep] = []  # until a transition says what they are
        self._own_optimizer_steps: list[OptimizerStep] = []
        self._has_new_rows = False  # since the latest optimizer step
        self._unfinished: TracedStep | None = None  # other optimizers may add to it

        self._stream_exits = exits.enter_context(ExitStack())
        self._batch_exits = exits.enter_context(ExitStack())
        self.own_steps = OwnSteps(module, weights, self._stream_exits)
        self._layers = LayerCalls(module, weights, self._batch_exits)
        self._optimizer_steps = OptimizerSteps(
            weights, self._wants, self._on_optimizer_step, exits
        )
        self._become(kind)

    def batch(self, batch: Batch) -> None:
        """Note the rows of the next optimizer step."""
        if self.kind == "stream":
            raise BadInput(
                "`batch` needs the Recorder to have `optimizer`, and must be called "
                "from the first optimizer step on, even for a single transition"
            )
        if self.kind == "unknown":
            self._become("batches")
        stated = len(self._layers.round.batches)
        self._layers.state(batch, again=self._unfinished is not None)
        self._has_new_rows |= len(self._layers.round.batches) > stated

    def decide(self, transitions: Transitions) -> None:
        """If the loop has just learned for the first time, tell from what."""
        self._finish_step()
        if self.kind != "unknown" or not self._waiting:
            return
        misfit = self.own_steps.misfit(transitions.columns["observations"])
        if misfit and not self.trust_steps:
            self._become("batches")
        else:
            self._become("stream")

    def step(self, transitions: Transitions) -> None:
        """Note transitions, which come after any update of their own."""
        if self._unfinished or self._waiting:
            self.decide(transitions)
        columns, envs, begins_episode = transitions
        nbytes = columns["observations"].nbytes
        nbytes += _BYTES_A_TRANSITION * len(columns["reward"])
        if "trace" in columns:
            nbytes += columns["trace"].nbytes

        met = self._latest
        if self.kind == "stream":
            left = self._latest = self._weights.state()
            self._judge(transitions, met, left)
            steps = tuple(self._own_optimizer_steps)
            self._own_optimizer_steps.clear()
            event = Stepped(columns, envs, met, left, steps)
            nbytes += left.nbytes + sum(step.nbytes for step in steps)
        else:
            if self.kind == "unknown":
                self._judge(transitions, met, met)
            if begins_episode or self.meet_every_step:
                met = self._weights.state()
                nbytes += met.nbytes
            event = Stepped(columns, envs, met)

        self.steps += len(envs)
        self._put(event, nbytes)
        if self._waiting:
            self._release_waiting()

    def end(self, interrupted: bool) -> ModuleState | None:
        """The module at the end. A stream, if interrupted, ends at its last step."""
        self._finish_step()
        if self.kind == "unknown":
            self._become("batches")
        if interrupted and self.kind == "stream":
            return None
        return self._weights.state()

    def _judge(self, single: Transitions, met: ModuleState, left: ModuleState) -> None:
        observation = single.columns["observations"]
        td_error = None
        if "td_error" in single.columns:
            td_error = single.columns["td_error"].item()
        self.own_steps.transition(observation, td_error, met.weights, left.weights)

    def _become(self, kind: Kind) -> None:
        self.kind = kind
        if kind == "batches":
            self._stream_exits.close()
            self._release_waiting()
        elif kind == "stream":
            self._batch_exits.close()
            self._waiting.clear()

    def _release_waiting(self) -> None:
        if self.kind == "batches" and self.steps:
            while self._waiting:
                traced = self._waiting.pop(0)
                self._put(traced, traced.nbytes(self._weights))

    def _wants(self, optimizer: Optimizer) -> bool:
        return self.kind != "stream" or _is_followed_in_stream(optimizer)

    def _on_optimizer_step(
        self, optimizer: Optimizer, step: OptimizerStep | None
    ) -> None:
        if self.kind != "batches":
            self._note_for_stream(optimizer, step)
        if self.kind == "stream" or step is None:
            return

        arrivals, raw_gradients = self._layers.take(step.stepped)
        now = self._layers.round
        traced = TracedStep(step, self.steps, now, arrivals, raw_gradients)
        earlier = self._unfinished
        if earlier and not self._has_new_rows and _continues(earlier.step, step):
            traced = earlier.joined(traced)
        else:
            self._finish_step()
        self._has_new_rows = False
        self._unfinished = traced
        if not self._awaited.difference(traced.step.stepped):
            self._finish_step()

    def _finish_step(self) -> None:
        if self._unfinished is None:
            return
        self._waiting.append(self._unfinished)
        self._unfinished = None
        self._layers.end_round()
        if len(self._waiting) > _MAX_WAITING_STEPS:
            self._become("batches")
        if len(self._waiting) > _MAX_WAITING_STEPS:  # training before any transition
            self._waiting.clear()
            self._optimizer_steps.start_over()
        self._release_waiting()

    def _note_for_stream(
        self, optimizer: Optimizer, step: OptimizerStep | None
    ) -> None:
        self.own_steps.optimizer_stepped = True
        if step is not None and _is_followed_in_stream(optimizer):
            self._own_optimizer_steps.append(step)
            del self._own_optimizer_steps[:-_MAX_WAITING_STEPS]
        elif not rules.is_followed(optimizer) and _has_memory(optimizer):
            self.unfollowed = (
                "a gradient cannot be followed through the momentum or weight decay of "
                f"{rules.name_of(optimizer)}, but only through SGD, RMSprop, Adam and "
                "AdamW"
            )


def _continues(earlier: OptimizerStep, later: OptimizerStep) -> bool:
    if not set(earlier.stepped).isdisjoint(later.stepped):
        return False
    return np.array_equal(earlier.after.weights, later.before.weights)


def _has_memory(optimizer: Optimizer) -> bool:
    return rules.has_momentum(optimizer) or rules.has_weight_decay(optimizer)


def _is_followed_in_stream(optimizer: Optimizer) -> bool:
    """Any other step is simply its transition's update."""
    return rules.is_followed(optimizer) and _has_memory(optimizer)
