"""Recording with plain torch and h5py.

As a script it takes settings as JSON, and a file to write.
"""

import copy
import json
import sys
from itertools import pairwise

import h5py
import numpy as np
import torch
from torch import nn
from workloads import DEFAULTS, GAMMA, TABLES, door_arrays, gym_episodes

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
    "adam": torch.optim.Adam,
}


def episodes(settings):
    if settings["task"] not in TABLES:
        drawn = gym_episodes(settings["task"], 0, settings["episodes"])
        return [(torch.tensor(x), torch.tensor(r), ended) for x, r, ended in drawn]
    inputs, rewards = map(torch.tensor, door_arrays(settings["task"]))
    doors = [
        (torch.cat([x, x[-1:]]), r, True) for x, r in zip(inputs, rewards, strict=True)
    ]
    return [
        doors[k]
        for k in np.random.default_rng(0).integers(
            len(doors), size=settings["episodes"]
        )
    ]


def record(settings):
    """What `tp.record` keeps, with an episode's gradients batched where it may be."""
    torch.set_num_threads(1)
    walks, lam, lr = episodes(settings), settings["lam"], settings["lr"]
    sizes = [walks[0][0].shape[1], *map(int, settings["hidden"].split("x"))]
    body = [nn.Linear(a, b).double() for a, b in pairwise(sizes)]
    head = nn.Linear(sizes[-1], 1).double()
    parameters = [p for layer in (*body, head) for p in layer.parameters()]
    counts = [p.numel() for p in parameters]
    # torch has no RMSprop with one moment; the ordinary one costs about the same.
    optimizer = OPTIMIZERS[settings["opt"].removesuffix("-global")](parameters, lr)
    log = {
        name: [] for name in ("td_error", "trace_norm", "update", "hidden", "weights")
    }

    def forward(x):
        hidden = [x := layer(x).relu() for layer in body]
        return head(x)[..., 0], torch.cat(hidden, -1).detach().float()

    def flat(tensors):
        return torch.cat([tensor.detach().ravel() for tensor in tensors])

    def ascend(direction):
        for parameter, part in zip(parameters, (-direction).split(counts), strict=True):
            parameter.grad = part.view_as(parameter)
        optimizer.step()

    def keep(**rows):
        for name, block in rows.items():
            log[name].append(block)

    def step_by_step(x, rewards, ended):
        trace = total = 0
        for t, reward in enumerate(rewards.tolist()):
            value, hidden = forward(x[t])
            with torch.no_grad():
                later = 0 if ended and t == len(rewards) - 1 else forward(x[t + 1])[0]
                delta = reward + GAMMA * later - value
            slope = flat(torch.autograd.grad(value, parameters))
            trace = GAMMA * lam * trace + slope
            if settings["rule"] == "td-lambda":
                before = flat(parameters)
                ascend(delta * trace)
                update = flat(parameters) - before
            else:
                update = lr * 2 * lam**t * delta * slope
                total = total + update / lr
            keep(
                td_error=delta[None],
                trace_norm=trace.norm()[None],
                update=update.float()[None],
                hidden=hidden[None],
            )
        if settings["rule"] != "td-lambda":
            ascend(total)

    shapes = {}

    def batched(x, rewards, ended):
        if (steps := len(rewards)) not in shapes:
            t = torch.arange(steps, dtype=torch.float64)
            shapes[steps] = (
                torch.eye(steps).double(),
                ((GAMMA * lam) ** (t[:, None] - t).abs()).tril(),
                2 * lam**t,
            )
        identity, decay, emphasis = shapes[steps]
        values, hidden = forward(x[:-1])
        slopes = torch.cat(
            [
                g.flatten(1)
                for g in torch.autograd.grad(
                    values, parameters, identity, is_grads_batched=True
                )
            ],
            1,
        )
        with torch.no_grad():
            last = values.new_zeros(1) if ended else forward(x[-1:])[0]
            deltas = rewards + GAMMA * torch.cat([values[1:], last]) - values
            pulls = emphasis * deltas if settings["rule"] == "paper" else deltas @ decay
            directions = pulls[:, None] * slopes
            keep(
                td_error=deltas,
                trace_norm=(decay @ slopes).norm(dim=1),
                update=(lr * directions).float(),
                hidden=hidden,
            )
        ascend(directions.sum(0))

    for walk in walks:
        keep(weights=flat(parameters)[None])
        (step_by_step if settings["rule"] == "td-lambda" else batched)(*walk)
    return {name: torch.cat(blocks).numpy() for name, blocks in log.items()}


def plain_loop(module, count):
    """A backward pass and an optimizer step for each transition; nothing is kept."""
    torch.set_num_threads(1)
    module = copy.deepcopy(module)
    optimizer = torch.optim.SGD(module.parameters(), DEFAULTS["lr"])
    for x, rewards, _ in episodes(DEFAULTS | {"episodes": count}):
        for t, reward in enumerate(rewards.tolist()):
            with torch.no_grad():
                later = 0 if t == len(rewards) - 1 else module(x[t + 1])
            loss = DEFAULTS["lam"] ** t * (reward + GAMMA * later - module(x[t])) ** 2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


if __name__ == "__main__":
    arrays = record(json.loads(sys.argv[1]))
    with h5py.File(sys.argv[2], "w") as out:
        for key, array in arrays.items():
            out.create_dataset(key, data=array, compression="gzip", compression_opts=1)
