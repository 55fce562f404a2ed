"""Tasks for the alternatives, built with numpy and Gymnasium alone."""

import numpy as np

TWO_DOOR = {"steady": [2.0] * 10, "peak": [0, 0, 10, 0, 0, 0, 0, 0, 0, 6.0]}
FIVE_DOORS = {
    f"door {k}": np.random.default_rng(k).normal(k / 10, 1, 200).round(3).tolist()
    for k in range(5)
}
TABLES = {"two-door": TWO_DOOR, "five-doors.csv": FIVE_DOORS}
DEFAULTS = {
    "task": "two-door",
    "rule": "paper",
    "opt": "sgd",
    "hidden": "16",
    "lr": 0.01,
    "episodes": 1000,
    "lam": 0.3,
}
GAMMA = 0.95


def door_arrays(task):
    """Inputs (door × step × input) and rewards (door × step)."""
    rewards = np.array(list(TABLES[task].values()))
    doors, steps = rewards.shape
    inputs = np.zeros((doors, steps, doors + steps))
    inputs[np.arange(doors), :, np.arange(doors)] = 1
    inputs[:, np.arange(steps), doors + np.arange(steps)] = 1
    return inputs, rewards


def gym_episodes(task, seed, count):
    """Each episode's inputs (one more than steps), rewards, and whether it ended."""
    import gymnasium

    env, rng = (
        gymnasium.make(task.removeprefix("gym:"), disable_env_checker=True),
        np.random.default_rng(seed),
    )
    codes, actions = (
        np.eye(env.observation_space.n) if env.observation_space.shape == () else None,
        int(env.action_space.n),
    )
    env.reset(seed=seed)
    for _ in range(count):
        seen, rewards, terminated, truncated = [env.reset()[0]], [], False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(
                int(rng.random() * actions)
            )
            seen.append(observation)
            rewards.append(reward)
        yield (
            np.array(seen, float) if codes is None else codes[seen],
            np.array(rewards, float),
            terminated,
        )
