"""PPO on Two-Door, in one file. Recording adds `watch`, `recorder` and `ids`."""

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

import tmpb_probe as tp
from tmpb_probe import probes

GAMMA = 0.95
LAMBDA = 0.3  # of the advantages, as in the built-in learner
ENVS = 4
ROLLOUT = 20  # steps of each environment between updates
EPOCHS = 4
BATCH = 40
CLIP = 0.2
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 2))
        self.critic = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 1))

    def get_value(self, states):
        return self.critic(states)[..., 0]

    def policy(self, states):
        return Categorical(logits=self.actor(states), validate_args=False)


def advantages_of(rewards, values, ends, last_value):
    advantages = torch.zeros_like(rewards)
    ahead = 0
    next_value = last_value
    for t in reversed(range(len(rewards))):
        discount = GAMMA * ~ends[t]
        error = rewards[t] + discount * next_value - values[t]
        ahead = advantages[t] = error + discount * LAMBDA * ahead
        next_value = values[t]
    return advantages


def train(steps, opt="adam", seed=0):
    torch.manual_seed(seed)
    envs = gymnasium.make_vec(
        "tmpb_probe.tasks.envs:TwoDoor-v0",
        ENVS,
        vector_kwargs={"autoreset_mode": "SameStep"},
    )
    agent = Agent()
    optimizer = OPTIMIZERS[opt](agent.parameters(), lr=0.01)

    states = torch.zeros(ROLLOUT, ENVS, 12)
    actions = torch.zeros(ROLLOUT, ENVS, dtype=torch.long)
    rewards = torch.zeros(ROLLOUT, ENVS)
    ends = torch.zeros(ROLLOUT, ENVS, dtype=torch.bool)
    ids = np.zeros((ROLLOUT, ENVS), int)

    state = torch.tensor(envs.reset(seed=seed)[0])
    start = state[0]
    # The log odds of the peak door.
    watch = {"peak over steady": lambda net: net.actor(start).diff()[0]}
    recorder = tp.Recorder(agent, optimizer=optimizer, envs=envs, watch=watch)
    with recorder:
        for _ in range(steps // (ROLLOUT * ENVS)):
            for t in range(ROLLOUT):
                with torch.no_grad():
                    action = agent.policy(state).sample()
                observation, reward, ended, _, _ = envs.step(action.numpy())
                ids[t] = recorder.step(
                    state, action=action, reward=reward, terminated=ended
                )
                states[t] = state
                actions[t] = action
                rewards[t] = torch.tensor(reward)
                ends[t] = torch.tensor(ended)
                state = torch.tensor(observation)

            with torch.no_grad():
                values = agent.get_value(states)
                old_log_chances = agent.policy(states).log_prob(actions)
                advantages = advantages_of(
                    rewards, values, ends, agent.get_value(state)
                )
            for _ in range(EPOCHS):
                for slots in torch.randperm(ROLLOUT * ENVS).split(BATCH):
                    rows = np.unravel_index(slots.numpy(), ids.shape)
                    advantage = advantages[rows]
                    recorder.batch(ids[rows], td_error=advantage)
                    policy = agent.policy(states[rows])
                    ratio = (
                        policy.log_prob(actions[rows]) - old_log_chances[rows]
                    ).exp()
                    clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                    gain = torch.min(ratio * advantage, clipped * advantage)
                    error = values[rows] + advantage - agent.get_value(states[rows])
                    loss = 0.5 * error.square() - gain - 0.01 * policy.entropy()
                    optimizer.zero_grad()
                    loss.mean().backward()
                    optimizer.step()
    return recorder.recording


if __name__ == "__main__":
    run = train(steps=2000)
    print(probes.share(run))
    print(probes.credit(run))
