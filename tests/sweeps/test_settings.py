import inspect
import sys
from pathlib import Path

import pytest
from torch import nn

import tmpb_probe as tp
from tmpb_probe.keywords import SettingKeywords
from tmpb_probe.settings import DECLARED, Settings
from tmpb_probe.sweeps.grid import Grid


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scale": -1}, "0 or more"),
        ({"scale_at": "peak:3"}, "--scale-at has no effect"),
        ({"scale": 2, "scale_at": "peak:11"}, "--scale-at peak:11.*ends at step 10"),
        ({"scale": 1, "scale_at": "left"}, "--scale-at left.*names no steps"),
        ({"scale": 2, "task": {"a": [1, 1], "b": [1, 1]}}, "no peak"),
        ({"true_targets": "3-11"}, "--true-targets 3-11.*ends at step 10"),
        ({"true_targets": "2+101", "task": "gym:FrozenLake-v1"}, "has a step 101"),
        ({"scale": 2, "scale_at": 9999, "task": "random-walk"}, "has a step 9999"),
        ({"true_targets": ""}, "--true-targets must be"),
        ({"true_targets": 2, "task": "gym:CartPole-v1"}, "true values.*unknown"),
        ({"opt": "adam", "min_gain": 2, "max_gain": 1}, "above --max-gain"),
        ({"max_gain": 1}, "--max-gain has no effect"),
        ({"explore": 0.5, "task": "random-walk"}, "tasks with doors"),
        ({"activation": "tanh", "model": "linear"}, "--activation has no effect"),
        ({"peak_step": 2, "task": {"a": [1]}}, "--task two-door"),
        ({"model": nn.Linear}, "is the class Linear"),
        ({"model": lambda: nn.Linear(12, 1)}, "one argument, the seed"),
        ({"model": 3}, "not 3"),
        ({"model": "nets.py:make"}, "package.module:function"),
        ({"model": "json:absent"}, "no `absent`"),
        ({"lambda": 0.3}, "unknown setting"),
    ],
)
def test_senseless_settings_are_refused_with_the_cause(settings, cause):
    with pytest.raises(tp.BadInput, match=cause):
        Settings.of(settings)


def test_without_doors_a_step_need_only_be_in_some_episodes():
    steps = "300-100000"  # the mean walk has 100
    assert (
        Settings.of({"task": "random-walk", "true_targets": steps}).true_targets
        == steps
    )


def test_an_unused_intervention_leaves_no_trace_in_the_settings():
    plain = Settings.of({"opt": "adam"}).as_dict()
    unused = {"scale": 1, "scale_at": "3", "min_gain": "none", "explore": 1}
    assert Settings.of({"opt": "adam", **unused}).as_dict() == plain
    used = {"scale": 0.5, "scale_at": "3", "activation": "tanh", "max_gain": 1}
    assert Settings.of({"opt": "adam", **used}).as_dict() == plain | used


def test_an_axis_through_a_default_is_no_common_setting():
    axes = {"scale": "1,4", "true_targets": "none,peak:3", "activation": "relu,tanh"}
    grid = Grid({**axes, "scale_at": "steady:2-4", "explore": 0.5}, seeds=1)
    assert grid.axes["true_targets"] == [None, "peak:3"]
    assert not axes.keys() & grid.settings.keys()
    assert grid.settings["scale_at"] == "steady:2-4"
    assert grid.settings["explore"] == 0.5


def test_a_model_is_imported_from_the_current_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    Path("lab").mkdir()
    Path("lab/networks.py").write_text("def make(seed):\n    return seed + 1\n")
    settings = Settings.of({"model": "lab.networks:make"})
    assert settings.module(1) == 2
    assert not settings.from_command


@pytest.mark.parametrize("function", [tp.record, tp.sweep])
def test_editors_and_help_see_every_setting(function):
    assert list(SettingKeywords.__annotations__) == ["task", "policy", *DECLARED]
    parameters = inspect.signature(function).parameters
    for name, declared in DECLARED.items():
        assert parameters[name].default == declared.default
        assert f"{name}: {declared.meaning}" in function.__doc__
