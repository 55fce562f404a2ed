"""Sizes and credits the slow way: every row has its own gradient and momentum."""

import copy

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def weights(module):
    return parameters_to_vector(module.parameters()).detach().double()


def gradient(number, module):
    parameters = list(module.parameters())
    trained = [p for p in parameters if p.requires_grad]
    found = torch.autograd.grad(
        number, trained, retain_graph=True, materialize_grads=True
    )
    by_parameter = dict(zip(trained, found, strict=True))
    pieces = [by_parameter.get(p, torch.zeros_like(p)) for p in parameters]
    return torch.cat([piece.reshape(-1) for piece in pieces]).detach().double()


class DenseRows:
    """Call `rows` with each row's part of the loss, and `step` to step an optimizer."""

    def __init__(self, module, watch, points=64):
        self.module = module
        self.watch = watch
        self.points = points
        self.copy = copy.deepcopy(module).eval()
        self.momenta = torch.zeros(0, len(weights(module)), dtype=torch.float64)
        self.contributions = self.momenta.clone()
        self.credit_by_step = []
        self.waiting = []

    def rows(self, losses):
        self.waiting += [gradient(loss, self.module) for loss in losses]

    def step(self, optimizer, factor=1.0, take=None):
        before = weights(self.module)
        had_state = {p for p, state in optimizer.state.items() if state}
        (take or optimizer.step)()
        after = weights(self.module)

        by_parameter = [
            self._rule(optimizer, parameter, parameter in had_state)
            for parameter in self.module.parameters()
        ]
        decay, entry, scale = (
            torch.cat([part.reshape(-1) for part in parts])
            for parts in zip(*by_parameter, strict=True)
        )
        new = [entry * factor * row for row in self.waiting]
        self.waiting = []
        self.momenta = torch.vstack([self.momenta * decay, *new])
        moves = self.momenta * scale
        self.contributions = torch.vstack(
            [self.contributions, *map(torch.zeros_like, new)]
        )
        self.contributions += moves
        self.credit_by_step.append(moves @ self._mean_gradient(before, after))

    @property
    def sizes(self):
        return self.contributions.norm(dim=1).numpy()

    def credits(self, steps=slice(None)):
        total = np.zeros(len(self.momenta))
        for credits in self.credit_by_step[steps]:
            total[: len(credits)] += credits.numpy()
        return total

    def _mean_gradient(self, before, after):
        dtype = next(self.module.parameters()).dtype
        total = torch.zeros_like(before)
        for fraction in (np.arange(self.points) + 0.5) / self.points:
            between = torch.lerp(before, after, fraction).to(dtype)
            vector_to_parameters(between, self.copy.parameters())
            total += gradient(self.watch(self.copy), self.copy)
        return total / self.points

    def _rule(self, optimizer, parameter, had_state):
        """The decay, entry and scale of torch's documented algorithms."""
        one = torch.ones_like(parameter, dtype=torch.float64)
        groups = [
            group
            for group in optimizer.param_groups
            if any(p is parameter for p in group["params"])
        ]
        if not groups or parameter.grad is None:
            return one, 0 * one, 0 * one
        group = groups[0]
        state = {
            name: tensor.double()
            for name, tensor in optimizer.state.get(parameter, {}).items()
        }
        sign = -1 if group["maximize"] else 1

        if isinstance(optimizer, torch.optim.SGD):
            entry = 1 - group["dampening"] * had_state
            return group["momentum"] * one, sign * entry * one, -group["lr"] * one
        if isinstance(optimizer, torch.optim.RMSprop):
            variance = state["square_avg"] - state.get("grad_avg", 0) ** 2
            entry = sign / (variance.sqrt() + group["eps"])
            return group["momentum"] * one, entry, -group["lr"] * one
        first, second = group["betas"]
        count = state["step"].item()
        moment = state.get("max_exp_avg_sq", state["exp_avg_sq"]) / (1 - second**count)
        scale = -group["lr"] / (1 - first**count) / (moment.sqrt() + group["eps"])
        return first * one, sign * (1 - first) * one, scale


def assert_close(found, expected, tolerance=0.01):
    """Each within 1% of itself, or of a tenth of the typical one."""
    floor = 0.1 * tolerance * np.abs(expected).mean()
    assert floor > 0
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=floor)


def assert_matches(run, dense, tolerance=0.01):
    assert not run.header.no_sizes
    sizes = next(run[n] for n in ("row_size", "size", "update_norm") if n in run)
    assert_close(sizes, dense.sizes, tolerance)
    assert_close(run["row_credit"][:, 0], dense.credits(), tolerance)
    assert abs(residual(run)) < 1e-3 * np.abs(dense.credits()).sum()


def residual(run):
    change = run["watched"][-1, 0] - run["watched_first"][0]
    rows = run["row_credit"][:, 0].sum(dtype=float)
    return change - rows - run["other_credit"][:, 0].sum()
