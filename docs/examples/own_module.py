"""A tanh network on Two-Door, probed from its file."""

import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

torch.manual_seed(0)
module = nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 1))
tp.record(model=module, rule="td-lambda", episodes=50, out="tanh.h5", force=True)

run = tp.load("tanh.h5")
print(probes.credit(run, model=module))
print(run.module(25, like=module)(torch.zeros(1, 12)))
