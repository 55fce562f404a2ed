"""A sweep in JAX: vmap over runs, scan over time, pmap over cores.

Takes settings as JSON. Prints the seconds of a whole process, and of a warm sweep at
the best of two precisions and two batch sizes.
"""

# ruff: noqa: E402
import time

STARTED = time.perf_counter()

import json
import os
import sys

DEVICES = len(os.sched_getaffinity(0))
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={DEVICES}"

import jax
import numpy as np
import optax
from jax import lax
from jax import numpy as jnp
from workloads import GAMMA, TABLES, door_arrays, gym_episodes


def predict(params, x):
    *hidden, (head, offset) = params
    for matrix, bias in hidden:
        x = jax.nn.relu(x @ matrix + bias)
    return x @ head + offset


def first_params(key, sizes):
    params = []
    for k, fan_in in enumerate(sizes):
        out = tuple(sizes[k + 1 : k + 2])
        keys = jax.random.split(jax.random.fold_in(key, k))
        shapes = zip(keys, ((fan_in, *out), out), strict=True)
        params.append(
            tuple(
                jax.random.uniform(each, shape, None, -(fan_in**-0.5), fan_in**-0.5)
                for each, shape in shapes
            )
        )
    return params


def global_rmsprop(lr):
    def update(gradient, square):
        leaves = jax.tree.leaves(gradient)
        square = 0.99 * square + 0.01 * sum((g * g).sum() for g in leaves) / sum(
            g.size for g in leaves
        )
        return jax.tree.map(
            lambda g: -lr / (jnp.sqrt(square) + 1e-8) * g, gradient
        ), square

    return optax.GradientTransformation(lambda params: jnp.zeros(()), update)


class Learning:
    def __init__(self, settings):
        makers = {
            "sgd": optax.sgd,
            "adam": optax.adam,
            "rmsprop-global": global_rmsprop,
        }
        makers["rmsprop"] = lambda lr: optax.rmsprop(lr, 0.99, eps_in_sqrt=False)
        self.settings, self.optimizer = (
            settings,
            makers[settings["opt"]](settings["lr"]),
        )

    def start(self, key, inputs):
        params = first_params(
            key, [inputs, *map(int, self.settings["hidden"].split("x"))]
        )
        return params, self.optimizer.init(params)

    def descend(self, learner, gradient):
        change, state = self.optimizer.update(gradient, learner[1])
        return optax.apply_updates(learner[0], change), state

    def online(self, learner, trace, decay, x, reward, x_next, discount):
        value, slope = jax.value_and_grad(predict)(learner[0], x)
        delta = reward + discount * predict(learner[0], x_next) - value
        trace = jax.tree.map(lambda z, g: decay * z + g, trace, slope)
        return self.descend(learner, jax.tree.map(lambda z: -delta * z, trace)), trace

    def on_doors(self, key, lam):
        inputs, rewards = map(jnp.asarray, door_arrays(self.settings["task"]))
        t = jnp.arange(rewards.shape[1])
        emphasis, ahead = lam**t, jnp.triu((GAMMA * lam) ** jnp.abs(t - t[:, None]))

        def summed(learner, door):
            values, pull_back = jax.vjp(
                lambda params: predict(params, inputs[door]), learner[0]
            )
            deltas = rewards[door] + GAMMA * jnp.append(values[1:], 0) - values
            pulls = (
                2 * emphasis * deltas
                if self.settings["rule"] == "paper"
                else ahead @ deltas
            )
            return self.descend(learner, pull_back(-pulls)[0]), None

        def stepwise(learner, door):
            def step(held, k):
                x_next, discount = (
                    inputs[door, jnp.minimum(k + 1, t[-1])],
                    jnp.where(k < t[-1], GAMMA, 0),
                )
                return self.online(
                    *held,
                    GAMMA * lam,
                    inputs[door, k],
                    rewards[door, k],
                    x_next,
                    discount,
                ), None

            return lax.scan(
                step, (learner, jax.tree.map(jnp.zeros_like, learner[0])), t
            )[0][0], None

        doors = jax.random.randint(key, (self.settings["episodes"],), 0, len(rewards))
        episode = stepwise if self.settings["rule"] == "td-lambda" else summed
        return predict(
            lax.scan(episode, self.start(key, inputs.shape[-1]), doors)[0][0],
            inputs[:, 0],
        )

    def on_transitions(self, key, lam, transitions):
        def step(held, transition):
            goes_on, *rest = transition
            return self.online(*held, GAMMA * lam * goes_on, *rest), None

        learner = self.start(key, transitions[1].shape[-1])
        learner = lax.scan(
            step, (learner, jax.tree.map(jnp.zeros_like, learner[0])), transitions
        )[0][0]
        return predict(learner[0], transitions[1][0])


def draw(settings):
    """Device × seed × step. Runs are cut to the shortest, to spare JAX padding."""
    runs = []
    for seed in range(settings["seeds"]):
        steps = [
            (
                np.arange(len(r)) > 0,
                x[:-1],
                r,
                x[1:],
                np.append(np.full(len(r) - 1, GAMMA), GAMMA * (not ended)),
            )
            for x, r, ended in gym_episodes(
                settings["task"], seed, settings["episodes"]
            )
        ]
        runs.append([np.concatenate(column) for column in zip(*steps, strict=True)])
    shortest = min(len(run[0]) for run in runs)
    columns = (np.array([run[k][:shortest] for run in runs], float) for k in range(5))
    return [column.reshape(DEVICES, -1, *column.shape[1:]) for column in columns]


def seconds(function, *arguments):
    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - start


def main(settings):
    lambdas, learning, whole, warm = (
        np.array(settings["lam"]),
        Learning(settings),
        None,
        [],
    )
    runs = len(lambdas) * settings["seeds"]
    for wide in (False, True):
        jax.config.update("jax_enable_x64", wide)
        if settings["task"] in TABLES:
            train = jax.pmap(jax.vmap(learning.on_doors))
            for batch in sorted({min(size, runs // DEVICES) for size in (32, 128)}):
                arguments = (
                    jax.random.split(jax.random.key(0), (DEVICES, batch)),
                    np.resize(lambdas, (DEVICES, batch)),
                )
                seconds(train, *arguments)
                ready = time.perf_counter() - STARTED
                warm.append(
                    min(seconds(train, *arguments) for _ in range(2))
                    * runs
                    / batch
                    / DEVICES
                )
                whole = whole or ready + warm[0] * (1 - batch * DEVICES / runs)
        else:
            keys = jax.random.split(
                jax.random.key(0), (DEVICES, settings["seeds"] // DEVICES)
            )
            each_lambda = jax.vmap(learning.on_transitions, (None, 0, None))
            train = jax.pmap(
                jax.vmap(
                    lambda key, drawn, each=each_lambda: each(
                        key, jnp.asarray(lambdas), drawn
                    )
                )
            )
            jax.block_until_ready(train(keys, draw(settings)))
            whole = whole or time.perf_counter() - STARTED
            warm.append(
                seconds(lambda train=train, keys=keys: train(keys, draw(settings)))
            )
    print(json.dumps([whole, min(warm)]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
