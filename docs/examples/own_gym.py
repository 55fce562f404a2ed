"""A policy of your own on CartPole, whose true values are unknown."""

import gymnasium

import tmpb_probe as tp
from tmpb_probe import probes


def push_where_it_leans(observation, rng):
    if rng.random() < 0.8:
        return int(observation[2] > 0)
    return int(rng.integers(2))


run = tp.record(
    task=lambda: gymnasium.make("CartPole-v1"),
    policy=push_where_it_leans,
    rule="td-lambda",
    lr=0.001,
    episodes=200,
)
print(probes.values(run))
