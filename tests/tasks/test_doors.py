import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import tmpb_probe as tp
from tmpb_probe.tasks.facts import Contrast, RewardLevels
from tmpb_probe.tasks.lookup import resolve
from tmpb_probe.tasks.step_choice import StepChoice
from tmpb_probe.tasks.two_door import two_door

UNEVEN = {"short": [1, 2], "a+b": [1, 2, 9, 4], "x:y": [0]}
TWO_DOOR_ENV = "tmpb_probe.tasks.envs:TwoDoor-v0"


def door_values(task, gamma):
    return task.true_values(gamma)[task.watched_states()]


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("short", [0, 1]),
        ("short:2", [1]),
        ("a+b:2-3", [3, 4]),
        ("2-4", [1, 3, 4, 5]),
        ("1", [0, 2, 6]),
        ("x:y + a+b:4+short:1", [0, 5, 6]),
    ],
)
def test_steps_name_states(text, states):
    assert np.flatnonzero(resolve(UNEVEN).states_of(text)).tolist() == states


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("short:3", "'short' ends at step 2"),
        ("3-5", "ends at step 4"),
        ("0", "count up from 1"),
        ("3-2", "count up from 1"),
        ("long:1", "The doors are 'short'"),
        ("short+", "names no steps"),
    ],
)
def test_steps_that_do_not_exist_are_refused(text, cause):
    with pytest.raises(tp.BadInput, match=cause):
        resolve(UNEVEN).states_of(text)


def test_steps_without_doors_and_with_numbered_doors():
    chosen = StepChoice.parse("2+90-99", (), None).mask(None, np.array([0, 1, 89, 99]))
    assert chosen.tolist() == [False, True, True, False]
    numbered = resolve({1: [0, 0], 2: [0, 0]})
    assert numbered.states_of("2:1").tolist() == [False, False, True, False]
    with pytest.raises(tp.BadInput, match="a door or a step"):
        numbered.states_of("2")


def test_a_gamble_has_its_expected_value_and_its_largest_outcome_as_the_peak():
    task = resolve({"sure": [2], "risky": ["30@5%", "12@0.25 -4@0.5"]})
    assert door_values(task, 0.5) == pytest.approx([2, 1.5 + 0.5 * (3 - 2)])
    assert task.peak_states().tolist() == [False, True, False]
    assert task.facts(0.5).levels == RewardLevels(largest=30, median=2)
    assert task.gambles.start.tolist() == [0, 0, 2, 5]
    assert task.gambles.amount.tolist() == [30, 0, 12, -4, 0]
    assert task.gambles.cumulative_chance == pytest.approx([0.05, 1, 0.25, 0.75, 1])


def test_equal_gambles_are_one_task_however_they_are_written():
    def contents(cell):
        return resolve({"a": [cell]}).contents()

    assert contents("3@0.25 1@0.5") == contents("1@25% 0@1/4 3@.25 1@0.25")
    assert contents("3@1") == contents(3)
    assert contents("6@0.5") != contents(3)
    with pytest.raises(tp.BadInput, match=r"door 'a', step 1.*sum to 1\.1"):
        contents("1@0.6 2@0.5")


def test_doors_that_differ_by_rounding_alone_are_equal():
    task = resolve({"a": [-0.3, 0.1, 0.2], "b": [0, 0, 0], "c": [0, 0, 1e-9]})
    assert door_values(task, 1).tolist() == [0, 0, 1e-9]
    tied = resolve({"peak": [-9], "first": [0.3], "second": [0.1, 0.2]})
    assert tied.contrast(1) == Contrast(peak=0, other=1)


def test_two_door_keeps_its_peak_and_contrast_whatever_they_pay():
    task = two_door(peak_step=4, peak_reward=1)
    assert np.flatnonzero(task.peak_states()).tolist() == [13]
    assert task.changed("flat", 0.95).facts(0.95).contrast == Contrast(1, 0)
    assert task.with_rewards("peak", [0] * 10).contrast(0.95) == Contrast(1, 0)
    with pytest.raises(tp.BadInput, match="no peak"):
        two_door().changed("flat", 0.95).peak_states()


@given(
    st.lists(st.sampled_from([0, 1, -2, "4@0.5"]), min_size=3, max_size=3),
    st.sampled_from([10, -10, "30@0.1"]),
    st.sampled_from(["flat", "spread", "peak-at-1", "peak-at-4"]),
    st.floats(0.5, 1),
)
def test_a_control_keeps_the_peak_doors_value(others, peak, control, gamma):
    task = resolve({"peak": [others[0], peak, *others[1:]], "other": [1, 1]})
    changed = task.changed(control, gamma)
    assert changed.table != task.table
    assert door_values(changed, gamma) == pytest.approx(door_values(task, gamma))


def test_no_end_takes_the_last_reward_away():
    assert two_door().changed("no-end", 0.9).table["peak"] == (0, 0, 10, *[0] * 7)
    with pytest.raises(tp.BadInput, match="an end reward apart"):
        two_door(peak_step=10).changed("no-end", 0.9)


@pytest.mark.parametrize(
    ("door", "rewards"), [(0, [2] * 10), (1, [0, 0, 0, 0, 7, 0, 0, 0, 0, 6])]
)
def test_in_the_environment_only_the_first_action_picks_the_door(door, rewards):
    env = gymnasium.make(TWO_DOOR_ENV, peak_step=5, peak_reward=7)
    check_env(env.unwrapped)
    start, _ = env.reset()
    steps = [env.step(action) for action in [door] + [1 - door] * 9]
    observations, paid, terminated, _, _ = zip(*steps, strict=True)
    assert list(paid) == rewards
    assert list(terminated) == [False] * 9 + [True]
    assert np.flatnonzero(start).tolist() == [2]
    assert np.flatnonzero(observations[0]).tolist() == [door, 3]
