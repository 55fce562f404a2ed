"""`shocks` and `share`, on recordings whose answers can be worked out by hand."""

import numpy as np
import pytest
import torch
from support import planted

import tmpb_probe as tp
from tmpb_probe import probes

# (reward, update size)
EPISODES = [
    [(0, 1), (-9, 8), (1, 2)],
    [(1, 1), (1, 2), (1, 3)],
    [(0, 1), (-9, 4), (1, 2)],
    [(1, 1), (1, 10), (1, 1)],
    [(0, 1), (-9, 15), (1, 2)],
]


def test_shocks():
    result = probes.shocks(planted(EPISODES, lr=0.1))
    assert result.metrics == pytest.approx(
        {
            "peak_mean": 9,
            "steady_mean": 3,
            "matched_mean": 6,
            "peak_over_steady": 3,
            "peak_over_matched": 1.5,
            "peak_over_rest": 4,
            "peak_max": 15,
            "steady_max": 10,
            "matched_max": 10,
            "exceeds_steady_episode": 0.5,  # 15 > 12, but not 4 > 6
            "matched_exceeds_peak_episode": 0.5,  # 10 > 7, but not 2 > 11
            "peak_abs_td_error": 9,
            "peak_trace_norm": 5,
            "peak_nominal": 4.5,
        }
    )
    largest = {"rank": 1, "episode": 4, "step": 2, "class": "peak", "size": 15}
    assert result.tables["events"].rows()[0] == largest
    bins = result.tables["distribution"]
    assert bins["end"][(bins["size_from"] <= 2) & (bins["size_to"] > 2)] == [1]


def test_share():
    result = probes.share(planted(EPISODES))
    sizes = {"peak": 27, "end": 6, "quiet": 3, "steady": 18, "matched": 12}
    shares = {f"{name}_share": size / 54 for name, size in sizes.items()}
    assert result.metrics == pytest.approx(shares | {"peak_step_fraction": 0.2})
    steady_displacement = result.tables["classes"]["net_displacement"][3]
    assert steady_displacement == pytest.approx(np.hypot(12, 6))
    assert result.tables["weights"]["peak_share"] == pytest.approx([0, 27 / 33])


def test_windows():
    run = planted(EPISODES)
    assert probes.shocks(run, window="1:3").metrics["peak_over_matched"] == 2
    assert probes.shocks(run, window=(3, None)).metrics["peak_mean"] == 15
    assert "these episodes" in probes.shocks(run, window="1:2").reasons["peak_mean"]
    for window, cause in (("3", "A:B"), ("4:2", "A:B"), ("5:9", "only 5 episodes")):
        with pytest.raises(tp.BadInput, match=cause):
            probes.shocks(run, window=window)


def test_labels_change_no_number_and_no_sentence():
    labels = {"rule": "paper", "lr": 7, "gamma": 0.1, "opt": "adam", "peak_step": 2}
    for probe in (probes.shocks, probes.share, probes.values, probes.credit):
        plain = probe(planted(EPISODES))
        labelled = probe(planted(EPISODES, settings=labels))
        for part in ("metrics", "reasons", "summary", "notes", "about"):
            assert getattr(labelled, part) == getattr(plain, part)


def loop_over(doors, every):
    """Every step moves the one weight by 1. The door `jolt` has the peak."""
    module = torch.nn.Linear(1, 1, bias=False).double()
    with tp.Recorder(module, every=every) as recorder:
        for door in doors * 30:
            for t, reward in enumerate((9, 0) if door == "jolt" else (1, 1)):
                module.weight.data += 1
                recorder.step([1.0], reward=reward, door=door, terminated=t == 1)
    return recorder.recording


def test_kept_episodes_that_miss_a_door_give_no_share_by_layer(plant):
    steps = np.arange(120)
    kept = steps[steps // 2 % 2 == 0]
    datasets = {"kept_step": kept, "update": np.ones((len(kept), 1))}
    run = plant([[1, 1], [9, 0]] * 30, {"every": 2}, **datasets)
    result = probes.share(run)
    assert result.metrics["peak_share"] == 0.25
    assert "layers" not in result.tables
    assert "no peak step was kept" in " ".join(result.notes)


@pytest.mark.parametrize(
    "doors",
    [
        ["calm", "jolt"],
        ["calm", "calm", "jolt", "calm"],
        ["calm", "odd", "jolt", "odd"],
    ],
    ids=str,
)
def test_a_share_by_layer_is_right_or_absent_however_doors_take_turns(doors):
    result = probes.share(loop_over(doors, every=2))
    if "odd" in doors or len(doors) == 2:
        assert "layers" not in result.tables
        assert "no episode of the door" in " ".join(result.notes)
    else:
        assert result.tables["layers"]["peak_share"] == pytest.approx([1 / 8])


# Mean and standard deviation over 200 seeds at λ = 0.3, from two independent float64
# prototypes: by default, under RMSprop and under td-lambda.
EXPECTED = {
    "peak_mean": [(0.045, 0.008), (0.035, 0.009), (0.053, 0.009)],
    "steady_mean": [(0.0101, 0.002), (0.028, 0.003), (0.0148, 0.002)],
    "matched_mean": [(0.045, 0.011), (0.029, 0.008), (0.047, 0.010)],
    "peak_over_steady": [(4.5, 0.5), (1.24, 0.26), (3.6, 0.3)],
    "peak_over_matched": [(1.01, 0.11), (1.21, 0.20), (1.16, 0.10)],
    "exceeds_steady_episode": [(0.06, 0.04), (0.001, 0.003), (0.017, 0.018)],
    "peak_share": [(0.240, 0.015), (0.061, 0.011), (0.185, 0.012)],
    "end_share": [(0.0003, 0.0003), (0.039, 0.006), (0.044, 0.010)],
    "quiet_share": [(0.226, 0.013), (0.403, 0.029), (0.259, 0.014)],
    "steady_share": [(0.534, 0.012), (0.497, 0.029), (0.512, 0.017)],
    "matched_share": [(0.239, 0.014), (0.052, 0.011), (0.160, 0.015)],
    "shared_units": [(10.7, 2.1), (9.9, 2.0), (11.5, 1.9)],
    "jaccard": [(0.73, 0.13), (0.88, 0.09), (0.82, 0.10)],
    "gradient_cosine": [(0.61, 0.06), (0.73, 0.07), (0.63, 0.04)],
}


@pytest.mark.parametrize(
    ("column", "settings"),
    list(enumerate([{}, {"opt": "rmsprop"}, {"rule": "td-lambda"}])),
)
def test_the_probes_agree_with_the_prototypes(column, settings):
    seeds = 60
    runs = tp.record(seeds=seeds, channels="weights", **settings)
    found = {}
    for probe in (probes.shocks, probes.share, probes.overlap):
        result = probe(runs)
        found |= result.metrics
        assert "part" not in result.about
    for name, columns in EXPECTED.items():
        mean, deviation = columns[column]
        standard_error = deviation * np.sqrt(1 / seeds + 1 / 200)
        assert abs(found[name] - mean) < 4 * standard_error, name
