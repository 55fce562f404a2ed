"""What interventions do over many seeds. Their twins in torch are in test_replay.py."""

import numpy as np
import pytest
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe.agents.backend_choice import backend_for
from tmpb_probe.learning.profiles import start_values
from tmpb_probe.settings import Settings


@pytest.mark.parametrize(
    ("settings", "mean", "deviation"),
    [
        ({}, 36.0, 3.0),
        ({"scale": 0.25}, 22.9, 4.3),
        ({"scale": 0.25, "scale_at": "steady:3"}, 26.2, 4.5),
        ({"scale": 4}, 35.6, 2.8),
        ({"true_targets": "3-10"}, 12.5, 0.1),
        ({"true_targets": "4-10"}, 14.6, 0.9),
        ({"opt": "rmsprop", "max_gain": 1}, 33.3, 3.0),
        ({"opt": "rmsprop", "min_gain": 1}, 12.2, 1.0),
    ],
    ids=str,
)
def test_the_peak_doors_value_is_an_independent_prototypes(settings, mean, deviation):
    values = tp.sweep(lam=0.3, seeds=400, **settings)["value"][..., 1]
    # Both means are over 400 seeds, and the prototype's is rounded.
    allowed = 4 * deviation * (2 / 400) ** 0.5 + 0.05
    assert values.mean() == pytest.approx(mean, abs=allowed)


def test_settings_that_do_nothing_change_no_bit(run):
    assert_same_arrays(tp.record(episodes=200, scale=1, explore=1), run)
    free = tp.record(episodes=200, opt="adam")
    bounded = tp.record(episodes=200, opt="adam", min_gain=1e-9, max_gain=1e9)
    assert_same_arrays(bounded, free)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scale": 2, "scale_at": "peak:11"}, "ends at step 10"),
        ({"true_targets": "garden:3"}, "The doors are"),
        ({"task": "gym:CartPole-v1", "true_targets": "3"}, "unknown"),
        ({"task": "random-walk", "scale": 2}, "--scale-at"),
        ({"max_gain": 1}, "only to --opt rmsprop"),
    ],
)
def test_an_intervention_that_cannot_be_made_is_refused(settings, cause):
    with pytest.raises(tp.BadInput, match=cause):
        tp.record(**settings)


@pytest.mark.parametrize("settings", [{}, {"true_targets": "2"}, {"explore": 0.3}])
def test_a_profile_trains_as_its_own_table_does(uncompiled, settings):
    table = {"a": ["4@0.5", 1], "b": [0, "9@0.5", 2], "c": ["1@0.5"]}
    profiles = np.random.default_rng(0).exponential(2, (3, 3))
    given = Settings.of({"task": table, "episodes": 30, **settings})
    values = start_values(given, backend_for(given), range(5, 8), 1, profiles)
    for seed, (profile, value) in enumerate(zip(profiles, values, strict=True), 5):
        own = table | {"b": profile.tolist()}
        sweep = tp.sweep(task=own, episodes=30, seed=seed, seeds=1, **settings)
        assert value == sweep["value"][..., 0, 1]
