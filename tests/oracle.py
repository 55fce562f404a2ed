"""A recording replayed with torch's autograd and optimizers. It shares no code with the trainer."""

import copy
from collections import defaultdict

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def network(run):
    settings, inputs = run.settings, run["observations"].shape[1]
    widths = (
        [inputs, *map(int, settings["hidden"].split("x"))]
        if "hidden" in settings
        else [inputs]
    )

    def one():
        layers = [
            layer
            for k in range(1, len(widths))
            for layer in (nn.Linear(widths[k - 1], widths[k]), nn.ReLU())
        ]
        return nn.Sequential(
            *layers, nn.Linear(widths[-1], 1, bias=settings["model"] != "tabular")
        )

    nets = nn.ModuleList(
        one() for _ in (run.doors if settings["model"] == "separate" else [0])
    ).double()
    vector_to_parameters(torch.tensor(run["weights"][0]), nets.parameters())
    return nets


class GlobalRmsProp(torch.optim.Optimizer):
    def __init__(self, parameters, lr, alpha, eps):
        super().__init__(parameters, {"lr": lr, "alpha": alpha, "eps": eps})
        self.square = 0.0

    def step(self):
        (group,) = self.param_groups
        gradient = torch.cat([p.grad.ravel() for p in group["params"]])
        self.square = (
            group["alpha"] * self.square
            + (1 - group["alpha"]) * gradient.square().mean().item()
        )
        for p in group["params"]:
            p.data -= group["lr"] * p.grad / (self.square**0.5 + group["eps"])


def optimizer(parameters, s):
    if s["opt"] == "sgd":
        return torch.optim.SGD(parameters, s["lr"], momentum=s["momentum"])
    if s["opt"] == "adam":
        return torch.optim.Adam(parameters, s["lr"], eps=s["eps"])
    return (torch.optim.RMSprop if s["opt"] == "rmsprop" else GlobalRmsProp)(
        parameters, s["lr"], s["decay"], s["eps"]
    )


def scale(opt, s):
    """What the optimizer's latest step multiplied the fresh gradient by."""
    if s["opt"] == "sgd":
        return s["lr"]
    if s["opt"] == "rmsprop-global":
        return s["lr"] / (opt.square**0.5 + s["eps"])
    states = [opt.state[p] for p in opt.param_groups[0]["params"]]
    if s["opt"] == "rmsprop":
        return s["lr"] / (
            torch.cat([state["square_avg"].ravel() for state in states]).sqrt()
            + s["eps"]
        )
    k, square = (
        states[0]["step"].item(),
        torch.cat([state["exp_avg_sq"].ravel() for state in states]),
    )
    return s["lr"] * 0.1 / (1 - 0.9**k) / ((square / (1 - 0.999**k)).sqrt() + s["eps"])


def replay(run):
    s, nets = run.settings, network(run)
    gamma, lam, parameters = s["gamma"], s["lambda"], list(nets.parameters())
    opt, log, x = (
        optimizer(parameters, s),
        defaultdict(list),
        torch.tensor(run["observations"]),
    )
    columns = {name: run[name] for name in ("episode", "state", "next_state", "reward")}

    def own(state):
        return nets[run["state_door"][state] if len(nets) > 1 else 0]

    def value(state):
        return (
            torch.zeros((), dtype=torch.float64)
            if state < 0
            else own(state)(x[state])[0]
        )

    def grad(scalar):
        return parameters_to_vector(
            torch.autograd.grad(
                scalar, parameters, retain_graph=True, materialize_grads=True
            )
        )

    def hidden(state):
        layers = [own(state)[:k](x[state]) for k in range(2, len(own(state)), 2)]
        return torch.cat(
            [h * (net is own(state)) for net in nets for h in layers]
            or [torch.empty(0)]
        )

    def clipped(g):
        return g * min(1, s["clip"] / (s["lr"] * g.norm())) if s["clip"] else g

    def ascend(g):
        before = parameters_to_vector(parameters).detach()
        for p, piece in zip(
            parameters, g.split([p.numel() for p in parameters]), strict=True
        ):
            p.grad = -piece.view_as(p).clone()
        opt.step()
        return parameters_to_vector(parameters).detach() - before

    log["weights"].append(parameters_to_vector(parameters))
    for episode in range(run.episodes):
        state, following, reward = (
            columns[n][columns["episode"] == episode]
            for n in ("state", "next_state", "reward")
        )
        trace, directions, last = 0, [], len(state) - 1
        for t in range(len(state)):
            now, later = value(state[t]), value(following[t])
            delta = (
                reward[t]
                + gamma * (later if s.get("target") == "attached" else later.detach())
                - now
            )
            trace = gamma * lam * trace + grad(now)
            for name, entry in (
                ("value", now),
                ("td_error", delta),
                ("trace", trace),
                ("hidden", hidden(state[t])),
            ):
                log[name].append(entry)
            if s["rule"] == "td-lambda":
                log["update"].append(ascend(clipped(delta.detach() * trace)))
            elif s["rule"] == "paper":
                directions.append(clipped(-grad(lam**t * delta**2)))
            else:  # the λ-return as the weighted mean of the n-step returns
                ahead = np.arange(t, last + 1)
                n_step = np.cumsum(gamma ** (ahead - t) * reward[t:])
                n_step += [
                    gamma ** (k - t + 1) * value(following[k]).item() for k in ahead
                ]
                mix = np.where(ahead < last, 1 - lam, 1) * lam ** (ahead - t)
                directions.append(clipped((mix @ n_step - now.item()) * grad(now)))
        if directions:
            change = ascend(sum(directions))
            log["update"] += [scale(opt, s) * g for g in directions]
            log["carry"].append(change - scale(opt, s) * sum(directions))
        log["weights"].append(parameters_to_vector(parameters))
    arrays = {name: torch.stack(rows).detach().numpy() for name, rows in log.items()}
    return arrays | {
        f"{name}_norm": np.linalg.norm(arrays[name], axis=1)
        for name in ("trace", "update")
    }


def assert_replays(run):
    for name, expected in replay(run).items():
        if name in run:
            tolerance = (
                {"rtol": 1e-9, "atol": 1e-9}
                if run[name].dtype == np.float64
                else {"rtol": 2e-7, "atol": 1e-9}
            )
            np.testing.assert_allclose(run[name], expected, **tolerance, err_msg=name)
        else:
            assert name in ("hidden", "carry")
            np.testing.assert_allclose(expected, 0, atol=1e-12)


def with_weights(module, weights):
    module = copy.deepcopy(module)
    vector_to_parameters(torch.tensor(weights), module.parameters())
    return module
