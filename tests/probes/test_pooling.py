"""Seeds are pooled, and settings never are."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats
from support import planted

import tmpb_probe as tp
from tmpb_probe import probes

EPISODES = [[(0, 1), (5, 2), (0, 1)]]


def test_seeds_are_pooled_and_settings_are_not():
    sgd = tp.record(seeds=4, episodes=30)
    adam = tp.record(seeds=3, episodes=30, opt="adam")
    alone = [probes.share(run).metrics["peak_share"] for run in (*sgd, *adam)]
    result = probes.share(sgd, adam, sgd[0])
    assert result.labels == ["opt = sgd", "opt = adam"]
    assert [len(group.runs) for group in result.groups] == [4, 3]
    assert result.groups[0].metrics["peak_share"] == pytest.approx(np.mean(alone[:4]))
    interval = stats.ttest_1samp(alone[:4], 0).confidence_interval()
    assert result.groups[0].intervals["peak_share"] == pytest.approx(interval)

    paired = result.differences.rows()[0]
    interval = stats.ttest_rel(alone[4:], alone[:3]).confidence_interval()
    assert (paired["low"], paired["high"]) == pytest.approx(interval)


def test_tables_with_the_same_name_but_other_rewards_are_not_pooled():
    runs = [
        tp.record(task={"a": [1, reward], "b": [0] * 10}, episodes=3, seed=reward)
        for reward in (2, 3)
    ]
    assert len(probes.shocks(runs).groups) == 2


def test_own_loops_are_pooled_only_when_they_name_their_seeds():
    assert len(probes.shocks(planted(EPISODES), planted(EPISODES)).groups) == 2
    seeded = [planted(EPISODES, seed=seed) for seed in (0, 1)]
    assert len(probes.shocks(seeded).runs) == 2
    other = planted([[(0, 1), (5, 3), (0, 1)]], seed=0)
    with pytest.raises(tp.BadInput, match="same settings and seed"):
        probes.shocks(seeded, other)


def test_a_label_hides_no_setting_and_no_setting_a_label():
    def pair(first, second):
        runs = planted(EPISODES, seed=0, **first), planted(EPISODES, seed=1, **second)
        return probes.shocks(runs).labels

    labelled = {"settings": {"lr": 1}}
    assert pair({"lr": 0.1, **labelled}, {"lr": 0.2, **labelled})[1] == "lr = 0.2"
    assert (
        pair({"settings": {"every": 5}}, {"settings": {"every": 6}})[1] == "every = 6"
    )


def test_own_loops_of_two_formats_stand_side_by_side():
    old = planted(EPISODES, seed=0)
    old.header = replace(old.header, format_version=1)
    result = probes.shocks(old, planted(EPISODES, seed=1))
    assert result.labels == ["format = 1", "format = 2"]


def test_diverged_runs_are_counted_and_never_averaged():
    runs = [
        planted([[(0, 1), (5, size), (0, 1)]], seed=seed)
        for seed, size in enumerate((2, 4, np.inf))
    ]
    result = probes.shocks(runs)
    assert result.metrics["peak_mean"] == 3
    assert "3 seeds, 1 diverged" in result.heading()


@pytest.mark.parametrize("format_version", [1, 2])
def test_collapsed_runs_are_counted_and_never_averaged(format_version):
    runs = tp.record(seeds=20, lr=0.2, episodes=200, channels="weights")
    statuses = [run.status for run in runs]
    assert {"finished", "collapsed"} <= set(statuses)
    sound = [run for run in runs if run.status == "finished"]
    collapsed = runs[statuses.index("collapsed")]
    if format_version == 1:
        for run in runs:
            run.status = run.status.replace("collapsed", "finished")
            run.header = replace(run.header, status=run.status, format_version=1)

    result = probes.values(runs)
    assert [run["status"] for run in result.runs] == statuses
    assert result.metrics["gap"] == probes.values(sound).metrics["gap"]
    tied = sum(probes.values(run).metrics["tied"] for run in sound)
    assert result.metrics["tied"] == tied / 20
    assert "collapsed" in probes.values(collapsed).reasons["tied"]


def test_notes_that_differ_among_seeds_stay_few(plant):
    runs = [plant([[0, 0, 5 + seed]], {"seed": seed}) for seed in range(30)]
    (note,) = [note for note in probes.shocks(runs).notes if "Peaks are" in note]
    assert note.startswith("Seed 0, and 29 more with other numbers")


def test_a_probe_of_ones_own_pools_and_takes_functions():
    @probes.probe(channels=[])
    def first_peak(run, window=None):
        steps = probes.Steps(run, window)
        return {"reward": run["reward"][steps.rows][steps.mask("peak")][0] + run.seed}

    makers = [partial(tp.record, episodes=19, seed=seed) for seed in range(3)]
    assert first_peak(makers, window="2:").metrics == {"reward": 11}


def test_seeds_that_explain_different_gaps_say_so(plant):
    def run(seed):
        states = {"state": [seed, 2], "observations": np.zeros((3, 1))}
        return plant([[0, 1]], {"seed": seed}, **states)

    assert "different states" in " ".join(probes.credit(run(0), run(1)).notes)


def test_sweeps_in_a_folder_are_passed_over_but_damaged_files_are_not(tmp_path):
    tp.sweep(seeds=1, episodes=2, out="sweep.h5")
    with pytest.raises(tp.BadInput, match="only sweeps"):
        probes.shocks(tmp_path)
    tp.record(episodes=2, out="run.h5")
    assert len(probes.shocks(tmp_path).runs) == 1
    (tmp_path / "broken.h5").write_text("no")
    with pytest.raises(tp.BadFile):
        probes.shocks(tmp_path)


@pytest.mark.parametrize(
    "name", ["shocks", "share", "overlap", "values", "credit", "units"]
)
def test_a_sweep_is_spared_tables_but_gets_every_metric(run, name):
    probe = getattr(probes, name)
    brief = probe.metrics_of(run)
    whole = probe(run)
    assert brief.metrics == whole.metrics
    assert brief.tables.keys() < whole.tables.keys()


def test_a_run_cut_short_is_not_averaged_with_whole_ones(plant):
    def of(seed, size, status="finished", episodes=20):
        sizes = np.tile([1, size], episodes)
        header = {"seed": seed, "status": status}
        return plant([[1, 9]] * episodes, header, update_norm=sizes)

    runs = of(0, 2), of(1, 4), of(1, 50, "cut short", episodes=2)
    whole, short = probes.shocks(runs, peaks="2").groups
    assert (whole.metrics["peak_mean"], short.metrics["peak_mean"]) == (3, 50)
    whole, short = probes.shocks(runs, peaks="2", window="10:20").groups
    assert whole.metrics["peak_mean"] == 3
    assert "only 2 episodes" in short.notes[-1]


def test_a_lone_run_that_diverged_before_the_window_says_so(plant):
    result = probes.values(plant([[1]], {"status": "diverged"}), window="5:9")
    assert "starts at episode 5" in repr(result)
