"""What a Recorder costs in users' own loops. Each section yields a table's rows.

Each case runs in a process of its own, as threads and the allocator have a memory.
"""

import copy
import json
import sys
import time
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.buffers import ReplayBuffer
from timing import python
from torch import nn

import tmpb_probe as tp
from tmpb_probe.sb3 import RecorderCallback

GAMMA = 0.99
OUT = Path("agent.h5")
TURNS = 5
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def mlp(*widths, activation=nn.ReLU):
    layers = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


def recording(module, **options):
    return tp.Recorder(module, OUT, force=True, **options)


def not_recording(module, **options):
    return nullcontext()


def dqn(logger, steps=10_000):
    """CartPole at CleanRL's default sizes and rates, with a bare environment."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    env = gym.make("CartPole-v1")
    net = mlp(4, 120, 84, 2)
    target = copy.deepcopy(net)
    optimizer = torch.optim.Adam(net.parameters(), 2.5e-4)
    size = min(steps, 10_000)
    states, next_states = np.zeros((2, size, 4), np.float32)
    rewards, ends = np.zeros((2, size), np.float32)
    actions, ids = np.zeros((2, size), np.int64)

    state, _ = env.reset(seed=0)
    with logger(net, optimizer=optimizer, gamma=GAMMA) as recorder:
        for step in range(steps):
            if rng.random() < max(0.05, 1 - 2 * step / steps):
                action = int(rng.integers(2))
            else:
                action = int(net(torch.from_numpy(state)).argmax())
            following, reward, terminated, truncated, _ = env.step(action)
            slot = step % size
            states[slot], next_states[slot] = state, following
            actions[slot], rewards[slot], ends[slot] = action, reward, terminated
            if recorder:
                ids[slot] = recorder.step(
                    state,
                    action=action,
                    reward=reward,
                    terminated=terminated,
                    truncated=truncated,
                )
            state = env.reset()[0] if terminated or truncated else following

            if step > 500 and step % 10 == 0:
                rows = rng.integers(min(step, size), size=128)
                columns = (states, actions, rewards, ends, next_states)
                s, a, r, end, s_next = (torch.from_numpy(c[rows]) for c in columns)
                with torch.no_grad():
                    targets = r + GAMMA * (1 - end) * target(s_next).amax(1)
                errors = targets - net(s).gather(1, a[:, None])[:, 0]
                if recorder:
                    recorder.batch(ids[rows], errors)
                optimizer.zero_grad()
                errors.square().mean().backward()
                optimizer.step()
            if step % 500 == 0:
                target.load_state_dict(net.state_dict())
    return net


def dqn_with_libraries(logger, steps=10_000):
    """The same with a vector environment and SB3's replay buffer, as CleanRL has."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    envs = gym.make_vec(
        "CartPole-v1", 1, "sync", wrappers=[gym.wrappers.RecordEpisodeStatistics]
    )
    envs.action_space.seed(0)
    net = mlp(4, 120, 84, 2)
    target = copy.deepcopy(net)
    optimizer = torch.optim.Adam(net.parameters(), 2.5e-4)
    spaces = (envs.single_observation_space, envs.single_action_space)
    buffer = ReplayBuffer(steps, *spaces, "cpu", handle_timeout_termination=False)
    ids = np.zeros(steps, np.int64)

    state, _ = envs.reset(seed=0)
    with logger(net, optimizer=optimizer, envs=envs, gamma=GAMMA) as recorder:
        for step in range(steps):
            if rng.random() < max(0.05, 1 - 2 * step / steps):
                action = envs.action_space.sample()
            else:
                action = net(torch.Tensor(state)).argmax(1).numpy()
            following, reward, terminated, truncated, infos = envs.step(action)
            buffer.add(state, following, action, reward, terminated, infos)
            if recorder:
                (ids[step],) = recorder.step(
                    state,
                    action=action,
                    reward=reward,
                    terminated=terminated,
                    truncated=truncated,
                )
            state = following

            if step > 500 and step % 10 == 0:
                rows = rng.integers(step, size=128)
                data = buffer._get_samples(rows)
                with torch.no_grad():
                    later = target(data.next_observations).amax(1, keepdim=True)
                targets = data.rewards + GAMMA * (1 - data.dones) * later
                errors = targets - net(data.observations).gather(1, data.actions)
                if recorder:
                    recorder.batch(ids[rows], errors)
                optimizer.zero_grad()
                errors.square().mean().backward()
                optimizer.step()
            if step % 500 == 0:
                target.load_state_dict(net.state_dict())
    return net


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.critic = mlp(4, 64, 64, 1, activation=nn.Tanh)
        self.actor = mlp(4, 64, 64, 2, activation=nn.Tanh)

    def get_value(self, states):
        return self.critic(states)[..., 0]

    def policy(self, states):
        return torch.distributions.Categorical(logits=self.actor(states))


def ppo(logger, rollouts=20, length=128):
    """CartPole, with the sizes and rates that CleanRL's PPO has by default."""
    torch.manual_seed(0)
    envs = gym.make_vec("CartPole-v1", 4, vectorization_mode="sync")
    agent = ActorCritic()
    optimizer = torch.optim.Adam(agent.parameters(), 2.5e-4, eps=1e-5)
    ids = np.zeros((length, 4), np.int64)

    state = torch.from_numpy(envs.reset(seed=0)[0])
    with logger(agent, optimizer=optimizer, envs=envs, gamma=GAMMA) as recorder:
        for _ in range(rollouts):
            steps = []
            for t in range(length):
                with torch.no_grad():
                    policy, value = agent.policy(state), agent.get_value(state)
                action = policy.sample()
                following, reward, terminated, truncated, _ = envs.step(action.numpy())
                if recorder:
                    ids[t] = recorder.step(
                        state,
                        action=action,
                        reward=reward,
                        terminated=terminated,
                        truncated=truncated,
                    )
                going_on = torch.from_numpy(~(terminated | truncated))
                reward = torch.from_numpy(reward).float()
                log_chance = policy.log_prob(action)
                steps.append((state, action, log_chance, value, reward, going_on))
                state = torch.from_numpy(following)

            columns = [torch.stack(column) for column in zip(*steps, strict=True)]
            advantages = _advantages(*columns[3:], agent.get_value(state).detach())
            rollout = [column.flatten(0, 1) for column in (*columns[:4], advantages)]
            for _ in range(4):
                for rows in torch.randperm(4 * length).chunk(4):
                    if recorder:
                        recorder.batch(ids.ravel()[rows.numpy()])
                    optimizer.zero_grad()
                    _ppo_loss(agent, *(column[rows] for column in rollout)).backward()
                    nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                    optimizer.step()
    return agent


def _advantages(values, rewards, going_on, last_value):
    next_values = torch.vstack([values[1:], last_value])
    advantages = rewards + GAMMA * going_on * next_values - values
    for t in reversed(range(len(values) - 1)):
        advantages[t] += GAMMA * 0.95 * going_on[t] * advantages[t + 1]
    return advantages


def _ppo_loss(agent, states, actions, log_chances, values, advantages):
    policy = agent.policy(states)
    ratios = (policy.log_prob(actions) - log_chances).exp()
    scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gains = torch.min(ratios * scaled, ratios.clamp(0.8, 1.2) * scaled)
    errors = values + advantages - agent.get_value(states)
    return (0.25 * errors.square() - gains - 0.01 * policy.entropy()).mean()


def from_sb3(algorithm, logger, steps=6144):
    """CartPole, with the library's defaults."""
    callback = None
    if logger is recording:
        callback = RecorderCallback(OUT, force=True)
    algorithm("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(steps, callback)


def stream(logger, steps=3000, width=128):
    """Streaming TD(λ) on a layer-norm network, with no optimizer."""
    torch.manual_seed(0)
    blocks = [
        part
        for size in (8, width)
        for part in (nn.Linear(size, width), nn.LayerNorm(width), nn.LeakyReLU())
    ]
    net = nn.Sequential(*blocks, nn.Linear(width, 1))
    traces = [torch.zeros_like(parameter) for parameter in net.parameters()]
    states = torch.randn(steps + 1, 8)
    with logger(net) as recorder:
        for k in range(steps):
            with torch.no_grad():
                later = net(states[k + 1])
            value, reward = net(states[k]), float(k % 50 == 0)
            delta = (reward + GAMMA * later - value).item()
            net.zero_grad()
            value.backward()
            for parameter, trace in zip(net.parameters(), traces, strict=True):
                trace.mul_(0.8 * GAMMA).add_(parameter.grad)
                parameter.data.add_(trace, alpha=1e-4 * delta)
            if recorder:
                recorder.step(
                    states[k], reward=reward, td_error=delta, value=value, trace=traces
                )


def stream_with(optimizer_class, logger, steps=3000):
    """TD(0) on an 8-64-1 network, with one step of torch's optimizer a transition."""
    torch.manual_seed(0)
    net = mlp(8, 64, 1)
    optimizer = optimizer_class(net.parameters(), 1e-3)
    states = torch.randn(steps + 1, 8)
    with logger(net) as recorder:
        for k in range(steps):
            reward = float(k % 50 == 0)
            delta = reward + GAMMA * net(states[k + 1]).detach() - net(states[k])
            optimizer.zero_grad()
            delta.square().backward()
            optimizer.step()
            if recorder:
                recorder.step(states[k], reward=reward, td_error=delta)


def minibatches(logger, steps=600, with_vmap=False):
    """Nothing but Adam's steps on 128 rows of a 4-120-84-2 network."""
    torch.manual_seed(0)
    net = mlp(4, 120, 84, 2)
    optimizer = torch.optim.Adam(net.parameters(), 2.5e-4)
    states, targets = torch.randn(128, 4), torch.randn(128)
    with logger(net, optimizer=optimizer) as recorder:
        if recorder:
            ids = np.array([recorder.step(state, reward=0) for state in states])
        for _ in range(steps):
            if recorder:
                recorder.batch(ids)
            optimizer.zero_grad()
            (net(states)[:, 0] - targets).square().mean().backward()
            optimizer.step()
            if with_vmap:
                _by_vmap(net, states, targets)


def _by_vmap(net, states, targets):
    """Sizes and credits from one gradient of the watched value, as under SGD."""

    def loss(weights, state, target):
        value = torch.func.functional_call(net, weights, state)[0]
        return (value - target).square() / len(states)

    weights = {name: p.detach() for name, p in net.named_parameters()}
    by_row = torch.vmap(torch.func.grad(loss), (None, 0, 0))(weights, states, targets)
    watched = torch.autograd.grad(net(states[0]).max(), list(net.parameters()))
    rows = [gradients.flatten(1) for gradients in by_row.values()]
    sizes = sum(part.square().sum(1) for part in rows).sqrt()
    credits = sum(part @ g.flatten() for part, g in zip(rows, watched, strict=True))
    return sizes, credits


LOOPS = {
    "DQN on CartPole, bare, 10,000 steps": dqn,
    "DQN with a vector environment and SB3's buffer": dqn_with_libraries,
    "PPO on CartPole, 10,240 steps": ppo,
    "SB3's DQN on CartPole, 6,144 steps": partial(from_sb3, DQN),
    "SB3's PPO": partial(from_sb3, PPO),
    "SB3's A2C": partial(from_sb3, A2C),
    "streaming TD(λ), 8-128-128-1, 3,000 steps": stream,
    "streaming TD(λ), 8-32-32-1, 3,000 steps": partial(stream, width=32),
    "streaming SGD, 8-64-1, 3,000 steps": partial(stream_with, torch.optim.SGD),
    "streaming Adam, 8-64-1, 3,000 steps": partial(stream_with, torch.optim.Adam),
}


def loops():
    yield "loop | without | with a Recorder | slowdown | on one thread | file, MB"
    for name in LOOPS:
        plain, ours = _in_a_process(name)
        plain_on_one, ours_on_one = _in_a_process(name, ONE_THREAD)
        slowdowns = f"**{ours / plain:.2f}** | {ours_on_one / plain_on_one:.2f}"
        megabytes = OUT.stat().st_size / 1e6
        yield f"{name} | {plain:.3g} | {ours:.3g} | {slowdowns} | {megabytes:.1f}"


def rows():
    yield (
        "128 rows, 4-120-84-2, Adam | the step, ms | a Recorder adds"
        " | `vmap(grad)` adds | ratio | adds, reusing memory | ratio"
    )
    for name, env in {"torch's default threads": {}, "one thread": ONE_THREAD}.items():
        plain, ours, *by_vmap = _in_a_process("rows", env)
        theirs = [f"{ms:.2f} | **{ms / ours:.1f}**" for ms in by_vmap]
        yield " | ".join([name, f"{plain:.2f}", f"{ours:.2f}", *theirs])


def _in_a_process(case, env=None):
    return json.loads(python(__file__, case, env=env))


def _in_turns(*calls):
    """Each one's least time. They take turns, so that a busy spell meets them all."""
    times = {call: [] for call in calls}
    for _ in range(TURNS):
        for call, seconds in times.items():
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    return [min(seconds) for seconds in times.values()]


def _time_loop(loop):
    return _in_turns(partial(loop, not_recording), partial(loop, recording))


def _time_rows(steps=600):
    """A Recorder makes the allocator keep freed memory, which speeds `vmap` up too."""
    alone = partial(minibatches, not_recording, steps)
    recorded = partial(minibatches, recording, steps)
    by_vmap = partial(alone, with_vmap=True)
    (theirs_before,) = _in_turns(by_vmap)
    plain, ours, theirs = _in_turns(alone, recorded, by_vmap)
    added = [seconds - plain for seconds in (ours, theirs_before, theirs)]
    return [1000 * seconds / steps for seconds in (plain, *added)]


if __name__ == "__main__":
    (case,) = sys.argv[1:]
    print(json.dumps(_time_rows() if case == "rows" else _time_loop(LOOPS[case])))
