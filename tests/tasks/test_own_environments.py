import copy
import itertools
import random
import threading

import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TransformObservation, TransformReward

import tmpb_probe as tp
from tmpb_probe.tasks.lookup import resolve


class Corridor(gymnasium.Env):
    """Three steps, each of which pays what `pay` says."""

    def __init__(self, pay=lambda env: 1.0):
        self.observation_space = spaces.Discrete(4)
        self.action_space = spaces.Discrete(2)
        self.pay = pay
        self.t = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        self.action = action
        return self.t, self.pay(self), self.t == 3, False, {}


class Rebuilt(Corridor, EzPickle):
    def __init__(self):
        Corridor.__init__(self, lambda env: env.prize)
        EzPickle.__init__(self)
        self.prize = 1.0


def rewards(task, seeds=(0,), episodes=100):
    """Seed × step."""
    (block,) = task.episodes(seeds, episodes)
    return block.reward.reshape(-1, 3)[block.order].reshape(len(seeds), -1)


def test_a_change_after_construction_is_kept_here_and_in_a_worker():
    env = Rebuilt()
    unchanged = resolve(env)
    env = gymnasium.Wrapper(env)
    env.unwrapped.prize = 7.0
    task = resolve(env)
    assert copy.deepcopy(env).unwrapped.prize == 1
    assert (rewards(task) == 7).all()
    assert (rewards(cloudpickle.loads(cloudpickle.dumps(task))) == 7).all()
    assert task.contents() != unchanged.contents()
    assert env.unwrapped.t == 0


def reading_its_base():
    base = Corridor()
    return TransformReward(base, lambda reward: base.t)


def sharing_a_list():
    times = []
    base = Corridor(lambda env: env.times.append(env.t) or 0)
    base.times = times
    return TransformReward(base, lambda reward: times[-1])


def holding_a_lock():
    env = Corridor(lambda env: env.t)
    env.lock = threading.Lock()
    return env


@pytest.mark.parametrize("make", [reading_its_base, sharing_a_list, holding_a_lock])
def test_what_cannot_be_copied_is_refused_and_a_function_serves(make):
    with pytest.raises(tp.BadInput, match="pass a function"):
        resolve(make())
    assert rewards(resolve(make), episodes=2).tolist() == [[1, 2, 3, 1, 2, 3]]


def test_a_function_that_makes_the_environment_is_trained_on():
    run = tp.record(task=reading_its_base, episodes=2)
    assert run["reward"].tolist() == [1, 2, 3, 1, 2, 3]


def test_reading_a_space_is_not_reading_the_state():
    env = Corridor(lambda env: env.action)
    wrapped = TransformObservation(env, lambda t: env.observation_space.n - 1 - t, None)
    task = resolve(wrapped, lambda observation: env.action_space.sample())
    assert np.array_equal(rewards(task), rewards(task))
    assert 0.3 < rewards(task).mean() < 0.7


def test_what_would_share_one_environment_is_refused():
    env = Corridor()
    with pytest.raises(tp.BadInput, match="same environment each time"):
        resolve(lambda: gymnasium.Wrapper(env))
    with pytest.raises(tp.BadInput, match="policy reads your environment"):
        resolve(env, lambda observation: env.t % 2)
    with pytest.raises(tp.BadInput, match="must return a single"):
        resolve(lambda: 3)
    with pytest.raises(tp.BadInput, match="no arguments"):
        resolve(lambda seed: Corridor())


def with_own(generator):
    env = Corridor(lambda env: env.rng.random())
    env.rng = generator
    return env


def with_enclosed():
    rng = np.random.default_rng(5)
    return Corridor(lambda env: rng.random())


class SeedsItself(Corridor):
    def __init__(self, remake):
        super().__init__(lambda env: env.rng.random())
        self.remake = remake

    def reset(self, *, seed=None, options=None):
        self.rng = self.remake(self, seed)
        self.t = 0
        return 0, {}


def seeding_numpy(env, seed):
    if seed is not None:
        np.random.seed(seed)
    return np.random


RANDOM = {
    "own generator": lambda: with_own(np.random.default_rng(5)),
    "own RandomState": lambda: with_own(np.random.RandomState(5)),
    "own Random": lambda: with_own(random.Random(5)),
    "enclosed generator": with_enclosed,
    "numpy's global": lambda: Corridor(lambda env: np.random.random()),
    "Python's global": lambda: Corridor(lambda env: random.random()),
    "torch's global": lambda: Corridor(lambda env: torch.rand(()).item()),
    "32-bit seed": lambda: SeedsItself(lambda env, seed: np.random.RandomState(seed)),
    "remade": lambda: SeedsItself(lambda env, seed: np.random.default_rng(seed)),
    "seed ignored": lambda: SeedsItself(lambda env, seed: env.np_random),
    "seeds the global": lambda: SeedsItself(seeding_numpy),
}


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("make", RANDOM.values(), ids=RANDOM)
def test_seeds_are_independent_and_repeatable(make, as_function):
    np.random.seed(1)
    task = resolve(make if as_function else make())
    together = rewards(task, [0, 1, 2])
    assert len(np.unique(together)) > 0.99 * together.size
    assert np.array_equal(together[1], rewards(task, [1])[0])
    assert np.array_equal(together, rewards(resolve(make()), [0, 1, 2]))
    assert np.random.random() == np.random.RandomState(1).random()


def test_seeds_that_cannot_be_made_so_are_refused():
    with pytest.raises(tp.BadInput, match="fixed seed"):
        resolve(SeedsItself(lambda env, seed: np.random.default_rng(5)))
    with pytest.raises(tp.BadInput, match="run again"):
        resolve(SeedsItself(lambda env, seed: np.random.default_rng()))
    calls = itertools.count()
    with pytest.raises(tp.BadInput, match="run again"):
        resolve(Corridor(lambda env: next(calls)))


class Offset(gymnasium.Env):
    """From −2 to −1 to 0, where it ends. Each step pays its action plus 2."""

    observation_space = spaces.Discrete(3, start=-2)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self):
        self.P = {
            state: {a: [(1.0, state + 1, a + 2, state == -1)] for a in (-1, 0, 1)}
            for state in (-2, -1)
        }

    def reset(self, *, seed=None, options=None):
        self.state = -2
        return self.state, {}

    def step(self, action):
        self.state += 1
        return self.state, action + 2, self.state == 0, False, {}


def test_states_and_actions_may_start_anywhere():
    np.testing.assert_allclose(resolve(Offset()).true_values(0.5), [3, 2, np.nan])
    always_last = [[0, 0, 1]] * 3
    values = resolve(Offset(), always_last).true_values(0.5)
    np.testing.assert_allclose(values, [4.5, 3, np.nan])


@pytest.mark.parametrize(
    "other", [np.ones((3, 3, 3)), np.eye(3), np.ones((3, 3, 1, 4)), 0.5, "P", None, {}]
)
def test_another_thing_named_p_gives_no_true_values(other):
    env = Offset()
    env.P = other
    assert np.isnan(resolve(env).true_values(0.5)).all()


def test_a_local_variable_is_not_taken_for_the_global_of_its_name(monkeypatch):
    def pay(env):
        return (lambda: env.t)()

    monkeypatch.setitem(globals(), "env", Corridor(pay))
    assert tp.record(task=globals()["env"], episodes=1)["reward"].tolist() == [1, 2, 3]
