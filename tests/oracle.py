"""A recording replayed with torch's autograd and optimizers.

It shares no code with the product. From the recording it takes the settings, the
first weights and the transitions.
"""

import copy
from collections import defaultdict

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def network(run):
    """The run's first model, as a list of one network, or of one for each door."""
    settings = run.settings
    widths = [run["observations"].shape[1]]
    if "hidden" in settings:
        widths += map(int, settings["hidden"].split("x"))
    activation = nn.Tanh if settings.get("activation") == "tanh" else nn.ReLU

    def one():
        layers = []
        for k in range(1, len(widths)):
            layers += [nn.Linear(widths[k - 1], widths[k]), activation()]
        last = nn.Linear(widths[-1], 1, bias=settings["model"] != "tabular")
        return nn.Sequential(*layers, last)

    copies = len(run.doors) if settings["model"] == "separate" else 1
    nets = nn.ModuleList(one() for _ in range(copies)).double()
    vector_to_parameters(torch.tensor(run["weights"][0]), nets.parameters())
    return nets


def with_weights(module, weights):
    module = copy.deepcopy(module)
    vector_to_parameters(torch.tensor(weights), module.parameters())
    return module


class GlobalRmsProp(torch.optim.Optimizer):
    def __init__(self, parameters, lr, alpha, eps):
        super().__init__(parameters, {"lr": lr, "alpha": alpha, "eps": eps})
        self.square = 0.0

    def step(self):
        (group,) = self.param_groups
        gradient = torch.cat([p.grad.ravel() for p in group["params"]])
        fresh = gradient.square().mean().item()
        self.square = group["alpha"] * self.square + (1 - group["alpha"]) * fresh
        for p in group["params"]:
            p.data -= group["lr"] * p.grad / (self.square**0.5 + group["eps"])


class Ascent:
    """A torch optimizer that is given g. Bounds on the gain rescale its step."""

    def __init__(self, parameters, settings):
        self.parameters = parameters
        self.settings = s = settings
        self.decay = {"sgd": s.get("momentum"), "adam": 0.9}.get(s["opt"], 0.0)
        if s["opt"] == "sgd":
            self.torch = torch.optim.SGD(parameters, s["lr"], momentum=s["momentum"])
        elif s["opt"] == "adam":
            self.torch = torch.optim.Adam(parameters, s["lr"], eps=s["eps"])
        else:
            kind = torch.optim.RMSprop if s["opt"] == "rmsprop" else GlobalRmsProp
            self.torch = kind(parameters, s["lr"], s["decay"], s["eps"])
        self.steps = 0

    def step(self, g):
        """The change of the weights, and what the step multiplied g by."""
        s = self.settings
        before = parameters_to_vector(self.parameters).detach()
        pieces = g.split([p.numel() for p in self.parameters])
        for p, piece in zip(self.parameters, pieces, strict=True):
            p.grad = -piece.view_as(p).clone()
        self.torch.step()
        self.steps += 1
        change = parameters_to_vector(self.parameters).detach() - before

        gain = self.gain() * torch.ones_like(g)
        if s.get("min_gain") or s.get("max_gain"):
            bounded = gain.clamp(s.get("min_gain"), s.get("max_gain"))
            change *= bounded / gain
            gain = bounded
            vector_to_parameters(before + change, self.parameters)
        fresh_part = 0.1 / (1 - 0.9**self.steps) if s["opt"] == "adam" else 1
        return change, s["lr"] * fresh_part * gain

    def gain(self):
        s = self.settings
        if s["opt"] == "sgd":
            return 1.0
        if s["opt"] == "rmsprop-global":
            return 1 / (self.torch.square**0.5 + s["eps"])
        name = "square_avg" if s["opt"] == "rmsprop" else "exp_avg_sq"
        square = torch.cat([self.torch.state[p][name].ravel() for p in self.parameters])
        if s["opt"] == "adam":
            square = square / (1 - 0.999**self.steps)
        return 1 / (square.sqrt() + s["eps"])


class Twin:
    """Trains again. `scaled` and `true_targets` mark the transitions intervened on."""

    def __init__(self, run, scaled=None, true_targets=None):
        self.run = run
        self.settings = run.settings
        self.nets = network(run)
        self.parameters = list(self.nets.parameters())
        self.ascent = Ascent(self.parameters, self.settings)
        self.inputs = torch.tensor(run["observations"], dtype=torch.float64)
        self.state = run["state"]
        self.next_state = run["next_state"]
        self.reward = run["reward"]
        self.scaled = np.zeros(run.steps, bool) if scaled is None else scaled
        self.true_targets = true_targets
        self.log = defaultdict(list)

        # By optimizer step: the weights before it, its scale and its rows' g.
        self.weights_before = []
        self.scales = []
        self.rows = []

        self.log["weights"].append(self.weights())
        for episode in range(run.episodes):
            self.learn(np.flatnonzero(run["episode"] == episode))
            self.log["weights"].append(self.weights())
        self.last_weights = self.weights()

    def weights(self):
        return parameters_to_vector(self.parameters).detach()

    def own(self, state):
        return self.nets[self.run["state_door"][state] if len(self.nets) > 1 else 0]

    def value(self, state):
        if state < 0:
            return torch.zeros((), dtype=torch.float64)
        return self.own(state)(self.inputs[state])[0]

    def next_value(self, step):
        following = self.next_state[step]
        if self.true_targets is not None and self.true_targets[step] and following >= 0:
            return torch.tensor(self.run["true_value"][following])
        return self.value(following)

    def grad(self, scalar):
        return parameters_to_vector(
            torch.autograd.grad(
                scalar, self.parameters, retain_graph=True, materialize_grads=True
            )
        )

    def hidden(self, state):
        own = self.own(state)
        layers = [own[:k](self.inputs[state]) for k in range(2, len(own), 2)]
        units = [h * (net is own) for net in self.nets for h in layers]
        return torch.cat(units or [torch.empty(0)])

    def lambda_return(self, steps):
        """The weighted mean of the n-step returns from the first of these steps."""
        gamma, lam = self.settings["gamma"], self.settings["lambda"]
        n = np.arange(len(steps))
        returns = np.cumsum(gamma**n * self.reward[steps])
        returns += gamma ** (n + 1) * [self.next_value(k).item() for k in steps]
        return np.where(n < n[-1], 1 - lam, 1) * lam**n @ returns

    def learn(self, steps):
        s = self.settings
        trace = 0
        directions = []
        for t, step in enumerate(steps):
            now = self.value(self.state[step])
            later = self.next_value(step)
            if s.get("target") != "attached":
                later = later.detach()
            delta = self.reward[step] + s["gamma"] * later - now
            trace = s["gamma"] * s["lambda"] * trace + self.grad(now)
            self.log["value"].append(now)
            self.log["td_error"].append(delta)
            self.log["trace"].append(trace)
            self.log["hidden"].append(self.hidden(self.state[step]))

            if s["rule"] == "td-lambda":
                g = delta.detach() * trace
            elif s["rule"] == "paper":
                g = -self.grad(s["lambda"] ** t * delta**2)
            else:
                g = (self.lambda_return(steps[t:]) - now.item()) * self.grad(now)
            if self.scaled[step]:
                g = g * s.get("scale", 1)
            if s["clip"]:
                g = g * min(1, s["clip"] / (s["lr"] * g.norm()))

            if s["rule"] == "td-lambda":
                self.log["update"].append(self.step([g]))
            else:
                directions.append(g)
        if directions:
            change = self.step(directions)
            self.log["update"] += [self.scales[-1] * g for g in directions]
            self.log["carry"].append(change - self.scales[-1] * sum(directions))

    def step(self, directions):
        self.weights_before.append(self.weights())
        change, scale = self.ascent.step(sum(directions))
        self.scales.append(scale)
        self.rows.append(torch.stack(directions))
        return change

    def moves(self, k):
        """Optimizer step × weight: what a unit g entering at step k adds, and when."""
        scales = torch.stack(self.scales)
        age = torch.arange(len(scales), dtype=torch.float64) - k
        left = torch.where(age >= 0, self.ascent.decay ** age.clamp(min=0), 0)
        return left[:, None] * scales

    def datasets(self):
        """What the recording should hold."""
        arrays = {name: torch.stack(rows) for name, rows in self.log.items()}
        totals = torch.stack([self.moves(k).sum(0) for k in range(len(self.rows))])
        arrays["spent"] = torch.stack(self.scales) / totals
        arrays["contribution"] = torch.cat(
            [rows * total for rows, total in zip(self.rows, totals, strict=True)]
        )
        arrays["size"] = arrays["contribution"].norm(dim=1)
        arrays["trace_norm"] = arrays["trace"].norm(dim=1)
        arrays["update_norm"] = arrays["update"].norm(dim=1)
        return {name: rows.detach().numpy() for name, rows in arrays.items()}

    def credits(self, quantity, steps=slice(None), points=16):
        """Each transition's credit for `quantity(value)`, with `value(state)` a tensor.

        Only the optimizer steps in the slice `steps` count, so the transitions before
        them give the carry. The gradient is averaged over `points` along each step.
        """
        path = [*self.weights_before, self.last_weights]
        slopes = torch.zeros(len(self.rows), len(self.last_weights)).double()
        for k in range(len(self.rows))[steps]:
            for part in (np.arange(points) + 0.5) / points:
                vector_to_parameters(path[k].lerp(path[k + 1], part), self.parameters)
                slopes[k] += self.grad(quantity(self.value)) / points
        by_step = [
            rows @ (self.moves(k) * slopes).sum(0) for k, rows in enumerate(self.rows)
        ]
        return torch.cat(by_step).numpy()


def assert_replays(run, **interventions):
    twin = Twin(run, **interventions)
    absent = {"hidden", "carry"}
    if not twin.ascent.decay:
        absent |= {"size", "contribution", "spent"}
    for name, expected in twin.datasets().items():
        if name in run:
            rtol = 1e-9 if run[name].dtype == np.float64 else 2e-7
            if name in ("size", "contribution", "spent"):
                rtol = 1e-4  # the product cuts momentum's tail
            np.testing.assert_allclose(run[name], expected, rtol, 1e-9, err_msg=name)
        else:
            assert name in absent
            if name in ("hidden", "carry"):
                np.testing.assert_allclose(expected, 0, atol=1e-12)
