"""Axes, controls and plans. Nothing here trains."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.errors import Undefined
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.axes import axis_values
from tmpb_probe.sweeps.controls import control
from tmpb_probe.sweeps.grid import Grid


@given(st.integers(0, 100), st.integers(0, 100), st.integers(1, 100))
def test_a_range_includes_its_stop_exactly(start, stop, size):
    sign = 1 if stop >= start else -1
    expected = [k / 100 for k in range(start, stop + sign, sign * size)]
    text = f"{start / 100}:{stop / 100}:{sign * size / 100}"
    assert axis_values("lam", text) == expected


@given(
    st.sampled_from(["lam", "episodes", "opt", "hidden", "clip", "true_targets"]),
    st.text("0123456789:,.-e xnaif", max_size=14) | st.text(max_size=6),
)
def test_any_text_gives_an_axis_or_a_clear_error(name, text):
    with suppress(tp.BadInput):
        values = axis_values(name, text)
        assert values is None or len(set(values)) == len(values) > 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lam": "1:0:0.1"}, "empty"),
        ({"lam": "0:1:0"}, "step of zero"),
        ({"lam": "0:1:1e-9"}, "1,000,000,001 values"),
        ({"lam": "0:1:0.001", "gamma": "0:1:0.001"}, "1,002,001 cells"),
        ({"seeds": 10**9}, "1,000,000,000 runs"),
        ({"lam": []}, "none"),
        ({"lam": "0.1,0.10"}, "twice"),
        ({"lam": "0:2:1"}, "from 0 to 1"),
        ({"opt": "sgd,adam", "decay": 0.9}, "no effect"),
        ({"model": ["mlp", nn.Linear(12, 1)]}, "cannot be part of an axis"),
        ({"true_targets": "3-10,peak:12"}, "peak:12"),
        ({"control": "bigger"}, "one of"),
        ({"control": "rmsprop", "opt": "sgd,adam"}, "cannot be an axis"),
        ({"control": "longer", "episodes": "10,20"}, "cannot be an axis"),
        ({"control": "no-end", "end_reward": "1,2"}, "cannot be an axis"),
        ({"checkpoints": 9, "episodes": 5}, "at most"),
        ({"probes": ["share"]}, "functions"),
        ({"jobs": 2, "scheduler": "anywhere"}, "give one of them"),
    ],
)
def test_a_senseless_grid_is_refused(settings, cause):
    with pytest.raises(tp.BadInput, match=cause):
        tp.sweep(**settings)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("peak-times-0.25", {"scale": 0.25}),
        ("matched-times-4", {"scale": 4, "scale_at": "safe:2"}),
        ("late-targets", {"true_targets": "2-5"}),
        ("later-targets", {"true_targets": "3-5"}),
        ("rmsprop-shrinks", {"opt": "rmsprop", "max_gain": 1}),
        ("rmsprop-enlarges", {"opt": "rmsprop", "min_gain": 1}),
        ("small-steps", {"lr": 0.001, "episodes": 10_000}),
        ("clip-0.1", {"clip": 0.1}),
    ],
)
def test_a_control_changes_what_it_says_and_nothing_else(name, expected):
    task = {"poor": [0] * 3, "risky": [0, 9, 0], "safe": [3] * 5}
    changed = control(name).apply(Settings.of({"task": task}))
    assert changed.as_dict() == Settings.of({"task": task, **expected}).as_dict()


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("longer", {"episodes": 20_000_000}, "100,000,000"),
        ("one-hot", {"task": {f"d{k}": [k] * 80 for k in range(80)}}, "limit"),
        ("late-targets", {"peak_step": 10}, "no step from step 10"),
        ("late-targets", {"task": "random-walk"}, "doors"),
        ("matched-times-4", {"task": {"a": [1], "b": [0, 0, 9]}}, "ends at step 1"),
        ("matched-times-4", {"scale": 2}, "without --scale"),
        ("peak-times-4", {"scale": 2, "scale_at": "1"}, "without --scale-at"),
        ("spread", {"scale": 2}, "--scale-at beside --scale"),
        ("separate-networks", {"model": "linear"}, "--model mlp"),
    ],
)
def test_a_control_that_does_not_apply_takes_the_blame(name, settings, cause):
    Grid(settings, seeds=1)
    with pytest.raises(Undefined, match=f"the control {name}.*{cause}"):
        Grid(settings, seeds=1, control=name)


def test_late_targets_keep_the_true_targets_that_were_given():
    changed = control("late-targets").apply(Settings.of({"true_targets": "steady:1"}))
    assert changed.true_targets == "steady:1+3-10"


def test_only_a_grid_with_the_same_runs_includes_another():
    def grid(control=None, seeds=2, probes=(), checkpoints=0, **settings):
        return Grid({"lam": "0,1"} | settings, seeds, 0, probes, control, checkpoints)

    baseline = grid(checkpoints=2)
    assert baseline.includes(grid("peak-at-3"))
    assert grid(model="tabular").includes(grid("one-hot", model="tabular"))
    others = [
        grid("peak-at-4"),
        grid("one-hot"),
        grid("late-targets"),
        grid(lam="0,0.5"),
        grid(seeds=3),
        grid(checkpoints=3),
        grid(probes=[probes.share]),
    ]
    assert not any(baseline.includes(other) for other in others)
    # The same rewards, but --scale acts on other steps.
    unpaid = {"peak_reward": 0, "scale": 2}
    assert not grid(**unpaid).includes(grid(**unpaid, peak_step=4))


@settings(max_examples=30)
@given(st.integers(1, 40), st.integers(1, 3000), st.integers(1, 10**5))
def test_the_shards_hold_each_run_once(cells, seeds, episodes):
    axes = {"lam": np.linspace(0, 1, cells), "opt": "sgd,adam", "episodes": episodes}
    grid = Grid(axes, seeds, seed=5)
    held = np.zeros((2 * cells, seeds), int)
    for shard in grid.shards:
        held[shard.numbers, shard.seeds.start - 5 : shard.seeds.stop - 5] += 1
        assert shard.cells == [grid.cells[number] for number in shard.numbers]
    assert (held == 1).all()
