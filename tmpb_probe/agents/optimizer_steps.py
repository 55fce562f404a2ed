"""Noting each optimizer step that touches a user's module."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from tmpb_probe.agents import optimizer_rules as rules
from tmpb_probe.agents.weights import FlatReader, ModuleState, Weights
from tmpb_probe.arrays import Array


@dataclass(frozen=True)
class OptimizerStep:
    """Copies of all that a step used. Parameters are known by their index."""

    name: str
    before: ModuleState
    after: ModuleState
    stepped: list[int]
    rules: dict[int, rules.Rule]  # none if the optimizer is not one that we follow
    gradient: Array
    second_moment: Array
    # What the optimizer brought along, for parameters that we meet for the first time.
    first_momentum: Array | None

    def joined(self, later: "OptimizerStep") -> "OptimizerStep":
        """One step, of this and a later one on other parameters."""
        brought = [
            step.first_momentum
            for step in (self, later)
            if step.first_momentum is not None
        ]
        is_followed = len(self.rules) == len(self.stepped)
        return OptimizerStep(
            name=later.name if is_followed else self.name,
            before=self.before,
            after=later.after._replace(buffers=self.before.buffers),
            stepped=self.stepped + later.stepped,
            rules=self.rules | later.rules,
            gradient=self.gradient + later.gradient,
            second_moment=self.second_moment + later.second_moment,
            first_momentum=np.sum(brought, axis=0) if brought else None,
        )

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.before.nbytes + 3 * self.gradient.nbytes


_Held = tuple[int, Tensor, Any]  # a parameter's index, itself, and its group


@dataclass
class _Start:
    state: ModuleState
    ours: list[_Held]
    with_momentum: set[int] = field(default_factory=set)
    first_momentum: dict[int, Tensor] = field(default_factory=dict)


class OptimizerSteps:
    """Calls `on_step` after each, with a record of it if `wants(optimizer)`.

    The hooks are torch's global ones, since a loop need not name its optimizer.
    """

    def __init__(
        self,
        weights: Weights,
        wants: Callable[[Optimizer], bool],
        on_step: Callable[[Optimizer, OptimizerStep | None], None],
        exits: ExitStack,
    ) -> None:
        self._weights = weights
        self._wants = wants
        self._on_step = on_step
        self._met: set[int] = set()
        self._moment_reader = FlatReader(weights.dtype)
        self._stepping: Optimizer | None = None
        self._start: _Start | None = None
        exits.enter_context(register_optimizer_step_pre_hook(self._before))
        exits.enter_context(register_optimizer_step_post_hook(self._after))

    def start_over(self) -> None:
        """The steps so far were dropped, so the next one tells what momentum it has."""
        self._met.clear()

    @_disable_dynamo
    def _before(self, optimizer: Optimizer, *_: Any) -> None:
        ours = self._ours(optimizer)
        if not ours:
            return
        # Of an optimizer that wraps another, only the inner one's step is noted.
        self._stepping = optimizer
        self._start = None
        if not self._wants(optimizer):
            return

        self._start = _Start(self._weights.state(), ours)
        for index, parameter, _group in ours:
            momentum = rules.momentum_in(optimizer.state.get(parameter, {}))
            if momentum is not None:
                self._start.with_momentum.add(index)
                if index not in self._met:
                    self._start.first_momentum[index] = momentum.clone()

    @_disable_dynamo
    def _after(self, optimizer: Optimizer, *_: Any) -> None:
        if optimizer is not self._stepping:
            return
        self._stepping = None
        if getattr(optimizer, "found_inf", False):  # a fused step that a scaler skips
            return
        step = None
        if self._start is not None:
            step = self._record(optimizer, self._start)
        self._on_step(optimizer, step)

    def _record(self, optimizer: Optimizer, start: _Start) -> OptimizerStep:
        followed = rules.is_followed(optimizer)
        gradients = {}
        second_moments = {}
        step_rules = {}
        shared: dict[Hashable, rules.Rule] = {}  # most of a group have one rule
        for index, parameter, group in start.ours:
            if parameter.grad is None:
                continue
            gradients[index] = parameter.grad
            if followed:
                state = optimizer.state.get(parameter, {})
                fresh = index not in start.with_momentum
                count = float(state.get("step", 0))
                key = (id(group), count, fresh)
                if key not in shared:
                    shared[key] = rules.rule_of(optimizer, group, count, fresh)
                step_rules[index] = shared[key]
                second_moment = rules.second_moment_in(state)
                if second_moment is not None:
                    second_moments[index] = second_moment
        self._met.update(gradients)

        first_momentum = None
        if start.first_momentum:
            first_momentum = self._weights.vector(start.first_momentum)
            self._met.update(start.first_momentum)
        return OptimizerStep(
            name=rules.name_of(optimizer),
            before=start.state,
            after=ModuleState(self._weights.read(), start.state.buffers),
            stepped=list(gradients),
            rules=step_rules,
            gradient=self._weights.vector(gradients),
            second_moment=self._weights.vector(second_moments, self._moment_reader),
            first_momentum=first_momentum,
        )

    def _ours(self, optimizer: Optimizer) -> list[_Held]:
        index_of = self._weights.index_of
        return [
            (index, parameter, group)
            for group in optimizer.param_groups
            for parameter in group["params"]
            if (index := index_of.get(parameter)) is not None
        ]
