"""Which steps are peaks, and what they are compared with."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.classes import CLASSES


def peaks_of(run, **options):
    return np.flatnonzero(probes.Steps(run, **options).mask("peak")).tolist()


def test_a_common_reward_at_the_99th_percentile_is_no_peak(plant):
    run = plant([[2] * 60] * 10 + [[0] * 59 + [10]] * 11)
    assert run["reward"][peaks_of(run)].tolist() == [10] * 11
    assert "|r| > 2, the 99th percentile" in probes.shocks(run).notes[0]


def test_the_largest_reward_is_the_peak_where_it_is_too_common_for_the_percentile(
    plant,
):
    run = plant([[2]] * 50 + [[0]] * 47 + [[-30]] * 3)
    assert peaks_of(run) == [97, 98, 99]
    assert "|r| ≥ 30" in probes.share(run).notes[0]


def test_peaks_lie_above_numpys_percentile(plant):
    rewards = np.random.default_rng(0).normal(size=1000)
    above = np.abs(rewards) > np.percentile(np.abs(rewards), 99)
    assert peaks_of(plant([rewards])) == np.flatnonzero(above).tolist()


def test_equal_rewards_have_no_peak_and_the_reason_names_the_way_out(plant):
    assert "--peaks" in probes.shocks(plant([[1, 1]] * 5)).reasons["peak_mean"]


def test_a_threshold_of_ones_own(plant):
    run = plant([[0, 1, 1, 1, 4, 9]])
    assert peaks_of(run, peak_threshold=4) == [4, 5]
    assert peaks_of(run, peak_threshold=0) == [4, 5]  # 1 does not exceed the median
    assert peaks_of(run, peak_threshold=10) == []


def test_each_choice_of_peaks(plant):
    run = plant(
        [[1, 5, 1], [1, 1]], td_error=[0, 1, 1, -7, 1], terminated=[0, 0, 1, 0, 0]
    )
    assert peaks_of(run) == [1]
    assert peaks_of(run, peaks="td-error") == [3]
    assert peaks_of(run, peaks="td-error", peak_threshold=8) == []
    assert peaks_of(run, peaks="terminal") == [2]
    assert peaks_of(run, peaks="2-3") == [1, 2, 4]
    assert peaks_of(run, peaks=lambda run: run["t"] == 0) == [0, 3]


def test_steps_of_a_door_as_peaks(run):
    chosen = (run["door"] == 0) & (run["t"] == 2)
    result = probes.shocks(run, peaks="steady:3")
    mean = run["update_norm"][chosen].mean()
    assert result.metrics["peak_mean"] == pytest.approx(mean)
    assert result.metrics["matched_mean"] == probes.shocks(run).metrics["peak_mean"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"peaks": "td_error"}, "reward, td-error, terminal or STEPS"),
        ({"peaks": "peak:11"}, "ends at step 10"),
        ({"peaks": [1, 2]}, "not a list"),
        ({"peaks": lambda run: [3, 4]}, "each of the 2,000 steps"),
        ({"peaks": lambda run: run["reward"]}, "True or False"),
        ({"peaks": "terminal", "peak_threshold": 1}, "goes only with"),
    ],
)
def test_a_bad_choice_is_refused(run, options, cause):
    for probe in (probes.shocks, probes.credit):
        with pytest.raises(tp.BadInput, match=cause):
            probe(run, **options)


def test_an_unfinished_episode_alone_is_no_steady_class(plant):
    ends = [0, 0, 1, 0, 0, 1, 0, 0]
    sizes = [1, 1, 42, 1, 1, 42, 1, 1]
    run = plant([[1] * 3, [1] * 3, [1] * 2], terminated=ends, update_norm=sizes)
    result = probes.shocks(run, peaks="terminal")
    assert result.metrics["peak_over_rest"] == 42
    assert "every episode has a peak" in result.reasons["peak_over_steady"]


def early_peaks(plant, peak_episodes, **header):
    """Updates are ten times as large in the first 4%, and at peaks 1.5 times."""
    rewards = np.ones((1000, 10))
    rewards[peak_episodes, 4] = 8
    sizes = np.where(np.arange(1000) < 40, 10, 1)[:, None] * np.where(
        rewards > 1, 1.5, 1
    )
    return plant(rewards, header, update_norm=sizes.ravel())


@pytest.mark.parametrize(
    "peak_episodes",
    [range(0, 40, 2), [*range(0, 40, 2), 900], [20], range(600, 800, 7)],
)
def test_peaks_in_one_part_are_compared_with_that_part(plant, peak_episodes):
    result = probes.shocks(early_peaks(plant, list(peak_episodes)))
    for other in ("steady", "matched", "rest"):
        assert result.metrics[f"peak_over_{other}"] == pytest.approx(1.5)
    assert "where the peaks fall" in result.summary


def test_results_say_which_part(plant):
    run = early_peaks(plant, list(range(0, 40, 2)))
    assert "episodes 0:39" in probes.shocks(run).summary
    assert "compares 20 updates with 19" in probes.shocks(run).notes[1]
    assert "5.1% of the updates and make 7.5%" in probes.share(run).notes[1]
    assert "part" not in probes.shocks(run, window="0:40").about


def test_steady_steps_in_one_part_are_compared_with_the_peaks_there(plant):
    rewards = np.tile([1, 1, 8], (1000, 1))
    rewards[900::2, 2] = 1
    sizes = np.where(np.arange(1000) < 900, 10, 1)[:, None] * np.where(
        rewards > 1, 2, 1
    )
    result = probes.shocks(plant(rewards, update_norm=sizes.ravel()))
    assert result.metrics["peak_over_steady"] == pytest.approx(2)


def test_classes_in_different_parts_are_not_compared(plant):
    result = probes.shocks(early_peaks(plant, list(range(40))))
    assert "different parts" in result.reasons["peak_over_steady"]
    assert result.metrics["peak_over_rest"] == pytest.approx(1.5)


def test_a_peak_on_every_door_leaves_no_steady_class(plant):
    result = probes.shocks(plant([[-1, -7], [-1, -7, -2]]))
    assert result.metrics["peak_over_rest"] == 1
    assert "every episode has a peak" in result.reasons["steady_mean"]


def test_classes_do_not_depend_on_how_environments_interleave(plant):
    episodes = st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=1)

    @settings(max_examples=60)
    @given(episodes, st.integers(0, 99))
    def check(episodes, seed):
        plain = plant(episodes)
        delay = np.random.default_rng(seed).uniform(0.1, 3, plain.episodes)
        time = plain["episode"] + plain["t"] * delay[plain["episode"]]
        order = np.argsort(time, kind="stable")
        names = ("episode", "t", "terminated", "reward")
        datasets = {name: plain[name][order] for name in names}
        mixed = plant(episodes, env=datasets["episode"], **datasets)

        options = {"peaks": lambda run: run["reward"] > 0}
        for name in CLASSES:
            expected = probes.Steps(plain, **options).mask(name)[order]
            assert (probes.Steps(mixed, **options).mask(name) == expected).all()

    check()


@pytest.mark.parametrize("peak_count", [2, 3, 5])
def test_few_peaks_of_a_stationary_run_are_compared_with_all_of_it(plant, peak_count):
    random = np.random.default_rng(0)
    for _ in range(10):
        rewards = np.ones((400, 10))
        rewards[random.choice(400, peak_count, replace=False), 4] = 8
        run = plant(rewards, update_norm=random.uniform(1, 3, rewards.size))
        assert "part" not in probes.shocks(run).about


def test_a_lone_peak_of_a_short_run_is_compared_with_its_neighbours(plant):
    rewards = np.ones((60, 10))
    rewards[10, 4] = 8
    sizes = np.where(np.arange(60) < 20, 10, 1)[:, None] * np.where(rewards > 1, 2, 1)
    result = probes.shocks(plant(rewards, update_norm=sizes.ravel()))
    assert result.metrics["peak_over_matched"] == pytest.approx(2)


def test_a_part_with_both_kinds_of_episode_is_not_widened(plant):
    rewards = np.ones((100, 10))
    rewards[[0, 1, 3], 4] = 8
    sizes = np.where(np.arange(100) < 4, 10, 1)[:, None] * np.where(rewards > 1, 2, 1)
    result = probes.shocks(plant(rewards, update_norm=sizes.ravel()))
    assert result.metrics["peak_over_steady"] == pytest.approx(2)
