import importlib
import re

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from support import ROOT

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.sb3 import RecorderCallback

STEPS = 144
DEFAULTS = {
    PPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 2},
    A2C: {"n_steps": 8},
    DQN: {"learning_starts": 20, "batch_size": 8, "buffer_size": 60, "train_freq": 2},
}
AGENTS = {
    "PPO": (PPO, {}),
    "PPO that stops early": (PPO, {"target_kl": 1e-5, "learning_rate": 0.01}),
    "PPO on Pendulum": (PPO, {"env": "Pendulum-v1"}),
    "A2C": (A2C, {}),
    "A2C on FrozenLake": (A2C, {"env": "FrozenLake-v1"}),
    "DQN": (DQN, {}),
    "DQN with one environment": (DQN, {"envs": 1}),
    "DQN with three steps": (DQN, {"n_steps": 3}),
    "DQN on FrozenLake": (DQN, {"env": "FrozenLake-v1"}),
}


def agent(algorithm, env="CartPole-v1", envs=3, **options):
    if isinstance(env, str):
        env = make_vec_env(
            lambda name=env: gymnasium.make(name, max_episode_steps=14), envs, seed=0
        )
    options = DEFAULTS[algorithm] | options
    return algorithm(
        "MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **options
    )


def recorded(model, *others, **options):
    callback = RecorderCallback(**options)
    model.learn(STEPS, callback=[callback, *others])
    return callback.recording


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


def first_value(model, run):
    state = torch.as_tensor(run["observations"][run["state"][:1]])
    if isinstance(model, DQN):
        return model.q_net(state).max().item()
    return model.policy.predict_values(state).item()


class AtStep(BaseCallback):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def _on_step(self):
        self.act(self)
        return True


@pytest.mark.parametrize(("algorithm", "options"), AGENTS.values(), ids=AGENTS)
def test_credits_explain_an_agent_that_learns_as_without_us(algorithm, options):
    plain = agent(algorithm, **options).learn(STEPS)
    model = agent(algorithm, **options)
    run = recorded(model)
    assert torch.equal(weights(model), weights(plain))

    change = first_value(model, run) - first_value(agent(algorithm, **options), run)
    credits = np.asarray(probes.credit(run).tables["transitions"]["credit"])
    assert change != 0
    assert credits.sum() == pytest.approx(change, abs=0.01 * np.abs(credits).sum())


@pytest.mark.parametrize(
    "name", ["PPO", "PPO that stops early", "A2C", "DQN", "DQN with three steps"]
)
def test_each_row_is_the_transition_that_the_optimizer_stepped_on(name):
    algorithm, options = AGENTS[name]
    model = agent(algorithm, **options)
    net = model.q_net if algorithm is DQN else model.policy
    passes = []
    stepped = []

    def listen(callback):
        if callback.n_calls == 1:
            net.features_extractor.register_forward_hook(
                lambda _, inputs, output: passes.append(output)
            )
            model.policy.optimizer.register_step_pre_hook(
                lambda *_: stepped.append(passes[-1])
            )

    run = recorded(model, AtStep(listen))
    rows = run["observations"][run["state"][run["row_step"]]]
    np.testing.assert_array_equal(rows, torch.cat(stepped))


def test_under_gsde_there_are_sizes_but_no_credits():
    run = recorded(agent(PPO, "Pendulum-v1", use_sde=True))
    assert run["row_size"].all()
    assert "a copy of the module" in probes.credit(run).reasons["gap_change"]


def test_a_rows_error_gives_the_loss_that_dqn_logs():
    model = agent(DQN, n_steps=3)
    errors = torch.tensor(recorded(model)["row_td_error"][-8:])
    loss = torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors))
    assert loss.item() == pytest.approx(model.logger.name_to_value["train/loss"])


def test_a_time_limit_is_a_truncation_and_leaves_the_reward_alone():
    run = recorded(agent(PPO))
    assert (run["reward"] == 1).all()
    assert run["terminated"].any()
    assert run["truncated"].any()
    assert (run["t"][run["truncated"] == 1] == 13).all()
    assert (run["terminated"] | run["truncated"])[run["t"] == 13].all()
    assert run["env"][:6].tolist() == [0, 1, 2, 0, 1, 2]


def test_normalized_rewards_are_recorded_as_the_agent_gets_them():
    seen = []
    model = agent(PPO, VecNormalize(make_vec_env("CartPole-v1", 3, seed=0)))
    run = recorded(model, AtStep(lambda c: seen.extend(c.locals["rewards"].tolist())))
    np.testing.assert_allclose(run["reward"], seen)


def test_the_model_and_its_buffer_are_saved_during_and_after_training():
    model = agent(DQN)
    saving = CheckpointCallback(30, ".", "dqn", save_replay_buffer=True)
    watch = {"left": lambda q: q(torch.zeros(1, 4))[0, 0]}
    recorded(model, saving, out="dqn.h5", watch=watch)
    model.save("after")
    assert torch.equal(weights(DQN.load("after")), weights(model))
    assert "_get_samples" not in vars(model.replay_buffer)

    during = DQN.load("dqn_90_steps")
    during.load_replay_buffer("dqn_replay_buffer_90_steps")
    assert len(during.replay_buffer.sample(5).rewards) == 5
    left = probes.credit("dqn.h5", watch="left").metrics["gap_end"]
    assert left == pytest.approx(watch["left"](model.q_net).item(), rel=1e-5)


def test_transitions_from_before_the_recording_are_other_credit():
    model = agent(DQN).learn(60)
    callback = RecorderCallback()
    model.learn(12, callback=callback, reset_num_timesteps=False)
    run = callback.recording
    assert 0 < len(run["row_step"]) < 2 * 8
    assert run["other_credit"].any()


@pytest.mark.parametrize("then", ["close", "learn", "record"])
def test_an_exception_loses_nothing_and_spoils_no_later_training(then):
    def fail(callback):
        if callback.n_calls == 20:
            raise KeyError

    model = agent(DQN)
    callback = RecorderCallback("dqn.h5")
    with pytest.raises(KeyError):
        model.learn(STEPS, callback=[callback, AtStep(fail)])
    if then == "close":
        callback.close()
    elif then == "learn":
        model.learn(STEPS)
    else:
        assert recorded(model).steps == STEPS
    run = tp.load("dqn.h5")
    assert (run.header.status, run.steps) == ("cut short", 60)


def test_what_we_cannot_follow_is_refused_before_training():
    class Prioritized(ReplayBuffer):
        pass

    with pytest.raises(tp.BadInput, match="a Prioritized samples"):
        recorded(agent(DQN, replay_buffer_class=Prioritized))
    with pytest.raises(tp.BadInput, match="not SAC"):
        recorded(SAC("MlpPolicy", "Pendulum-v1", buffer_size=10))
    callback = RecorderCallback()
    model = agent(A2C).learn(24, callback=callback)
    with pytest.raises(tp.BadInput, match="one call of learn"):
        model.learn(24, callback=callback)


@pytest.fixture
def real_agents(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    return importlib.import_module("real_agents")


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_the_single_file_agents_are_explained_and_learn(real_agents, name):
    run = getattr(real_agents, name).train(steps=1600)
    credit = probes.credit(run).metrics
    assert credit["gap_end"] < -1
    assert abs(credit["residual_fraction"]) < 1e-3
    assert abs(credit["other_credit"]) < 1e-5  # float32's rounding


def test_the_study_prints_the_rows_of_the_manuals_table(real_agents, capsys):
    real_agents.study(seeds=2, steps=160)
    page = (ROOT / "docs" / "real-agents.md").read_text(encoding="utf-8")
    labels = re.findall(r"^\|[^|]*\|", capsys.readouterr().out, re.M)
    assert len(labels) > 10
    assert all(label in page for label in labels)


def test_the_manuals_callback_runs(capsys):
    page = (ROOT / "docs" / "real-agents.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(code.replace("10_000", "300"), {})
    assert "peak over steady changed by" in capsys.readouterr().out
