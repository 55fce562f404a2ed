"""TD(0) with Adam, in a loop of your own."""

import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

GAMMA = 0.95
REWARDS = {"steady": [2, 2, 2, 2], "peak": [0, 7, 0, 0]}

torch.manual_seed(0)
states = dict(zip(REWARDS, torch.eye(8).split(4), strict=True))
net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)

with tp.Recorder(net, "mine.h5", gamma=GAMMA, force=True) as recorder:
    for door in list(REWARDS) * 50:
        for t, reward in enumerate(REWARDS[door]):
            done = t == 3
            target = reward
            if not done:
                target += GAMMA * net(states[door][t + 1]).item()
            value = net(states[door][t])
            td_error = target - value

            optimizer.zero_grad()
            td_error.square().backward()
            optimizer.step()
            recorder.step(
                states[door][t],
                reward=reward,
                td_error=td_error,
                terminated=done,
                value=value,
                door=door,
            )

print(probes.shocks("mine.h5"))
print(probes.overlap("mine.h5", model=net))
