import csv
import io
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from support import planted

import tmpb_probe as tp
from tmpb_probe import probes

# Mean and standard deviation over 200 seeds, from two independent float64 prototypes, at λ = 0.3.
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
    runs = tp.record(seeds=60, channels="weights", **settings)
    found = (
        probes.shocks(runs).metrics
        | probes.share(runs).metrics
        | probes.overlap(runs).metrics
    )
    for name, columns in EXPECTED.items():
        mean, deviation = columns[column]
        assert abs(found[name] - mean) < 4 * deviation * np.sqrt(1 / 60 + 1 / 200), name


def test_seeds_are_pooled_and_settings_are_not():
    sgd, adam = (
        tp.record(seeds=4, episodes=30),
        tp.record(seeds=3, episodes=30, opt="adam"),
    )
    single = [probes.share(run).metrics["peak_share"] for run in sgd]
    result = probes.share(sgd, adam, sgd[0])
    assert result.labels == ["opt = sgd", "opt = adam"]
    assert [len(group.runs) for group in result.groups] == [4, 3]
    assert result.groups[0].metrics["peak_share"] == pytest.approx(np.mean(single))
    low, high = result.groups[0].intervals["peak_share"]
    assert (low, high) == pytest.approx(
        stats.ttest_1samp(single, 0).confidence_interval()
    )
    paired = result.groups[1].metrics["peak_share"] - np.mean(single[:3])
    assert result.differences.rows()[0]["difference"] == pytest.approx(paired)


def test_tables_with_the_same_name_but_other_rewards_are_not_pooled():
    runs = [
        tp.record(task={"a": [1, reward]}, model="tabular", episodes=3, seed=reward)
        for reward in (2, 3)
    ]
    assert len(probes.shocks(runs).groups) == 2


def test_own_loops_are_pooled_only_when_they_name_their_seeds():
    episodes = [[(0, 1), (5, 2), (0, 1)]]
    assert len(probes.shocks(planted(episodes), planted(episodes)).groups) == 2
    assert (
        len(probes.shocks(planted(episodes, seed=0), planted(episodes, seed=1)).runs)
        == 2
    )
    with pytest.raises(tp.BadInput, match="same settings and seed"):
        probes.shocks(
            planted(episodes, seed=0), planted([[(0, 1), (5, 3), (0, 1)]], seed=0)
        )


def test_diverged_runs_are_counted_and_never_averaged():
    runs = [
        planted([[(0, 1), (5, size), (0, 1)]], seed=seed)
        for seed, size in enumerate((2, 4, np.inf))
    ]
    result = probes.shocks(runs)
    assert result.metrics["peak_mean"] == 3
    assert "3 seeds, 1 diverged" in result.heading()


def test_results_show_in_a_notebook_and_convert():
    result = probes.values(
        [partial(tp.record, episodes=9, seed=seed) for seed in range(3)]
    )
    assert "rms_error" in result._repr_html_()
    assert (
        result.to_dataframe().set_index("metric")["value"]["gap"]
        == result.metrics["gap"]
    )
    assert len(result.to_dataframe("states")) == 20
    assert result.figure()._repr_png_().startswith(b"\x89PNG")
    assert tp.record(episodes=2).to_dataframe()["t"].tolist() == [*range(10)] * 2


def test_door_names_stay_text():
    names = ["=1+1", "<b>", "$x_1$", "[red]", "größe", "_low"]
    settings = {
        "task": {name: [k, 1] for k, name in enumerate(names)},
        "model": "tabular",
        "episodes": 60,
    }
    result = probes.values(tp.record(out="a.h5", **settings))
    zone = probes.zone(tp.sweep(lam=[0.1, 0.9], seeds=2, out="b.h5", **settings).path)
    assert all(name in repr(result) and name in repr(zone) for name in names)
    assert "<td>&lt;b&gt;</td>" in result._repr_html_()
    cells = [row[0] for row in csv.reader(io.StringIO(result.tables["doors"].to_csv()))]
    assert cells[1:] == ["'=1+1", *names[1:]]
    assert not any(
        cell.startswith("=")
        for row in csv.reader(io.StringIO(zone.main_table().to_csv()))
        for cell in row
    )
    for each in (result, zone):
        figure = each.figure("a.svg")
        ElementTree.parse("a.svg")
        labels = figure.axes[0].get_legend().get_texts()[: len(names)]
        assert [label.get_text() for label in labels] == names
        assert not any(label.get_parse_math() for label in labels)
    assert "$x_1$" in Path("a.svg").read_text()
