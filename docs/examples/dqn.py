"""DQN on Two-Door, in one file. Recording adds `watch`, `recorder` and `ids`."""

import copy

import gymnasium
import numpy as np
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

GAMMA = 0.95
EXPLORE = 0.5  # the chance of a random action
BATCH = 32
TRAIN_EVERY = 4
TARGET_EVERY = 100
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def train(steps, opt="adam", seed=0):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    env = gymnasium.make("tmpb_probe.tasks.envs:TwoDoor-v0")
    q = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 2))
    target_q = copy.deepcopy(q)
    optimizer = OPTIMIZERS[opt](q.parameters(), lr=0.01)

    # The replay buffer holds the whole run.
    states = torch.zeros(steps, 12)
    next_states = torch.zeros(steps, 12)
    actions = torch.zeros(steps, 1, dtype=torch.long)
    rewards = torch.zeros(steps)
    ends = torch.zeros(steps)
    ids = np.zeros(steps, int)

    state = start = torch.tensor(env.reset(seed=seed)[0])
    watch = {"peak over steady": lambda q: q(start)[1] - q(start)[0]}
    recorder = tp.Recorder(q, optimizer=optimizer, gamma=GAMMA, watch=watch)
    with recorder:
        for step in range(steps):
            with torch.no_grad():
                action = int(q(state).argmax())
            if rng.random() < EXPLORE:
                action = int(rng.integers(2))
            observation, reward, ended, _, _ = env.step(action)
            ids[step] = recorder.step(
                state, action=action, reward=reward, terminated=ended
            )
            states[step] = state
            next_states[step] = torch.tensor(observation)
            actions[step] = action
            rewards[step] = reward
            ends[step] = ended
            state = torch.tensor(env.reset()[0] if ended else observation)

            if step >= BATCH and step % TRAIN_EVERY == 0:
                rows = rng.integers(step + 1, size=BATCH)
                with torch.no_grad():
                    best_next = target_q(next_states[rows]).amax(1)
                targets = rewards[rows] + GAMMA * (1 - ends[rows]) * best_next
                errors = targets - q(states[rows]).gather(1, actions[rows])[:, 0]
                recorder.batch(ids[rows], td_error=errors)
                optimizer.zero_grad()
                errors.square().mean().backward()
                optimizer.step()
            if step % TARGET_EVERY == 0:
                target_q.load_state_dict(q.state_dict())
    return recorder.recording


if __name__ == "__main__":
    run = train(steps=2000)
    print(probes.shocks(run))
    print(probes.credit(run))
