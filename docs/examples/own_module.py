"""A network of one's own on Two-Door, with other first weights for each seed."""

import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes


def make_network(seed):
    """torch is seeded before each call."""
    return nn.Sequential(nn.Linear(12, 32), nn.GELU(), nn.Linear(32, 1))


print(probes.zone(tp.sweep(model=make_network, lam=[0.3, 0.9], episodes=100, seeds=3)))

# A file holds no code, so a probe that evaluates the network needs it again.
tp.record(model=make_network, episodes=50, out="own.h5", force=True)
run = tp.load("own.h5")
print(probes.credit(run, model=make_network))
print(run.module(25, like=make_network)(torch.zeros(1, 12)))
