"""JSON, CSV and DataFrames hold the result, and users' text stays text in each."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tmpb_probe as tp
from tmpb_probe import probes

ODD_NAMES = ["=1+1", "<b>", "$x_1$", "[red]", "größe", "_low"]


@pytest.fixture(scope="module")
def odd_reports():
    task = {name: [k, 1] for k, name in enumerate(ODD_NAMES)}
    settings = {"task": task, "model": "tabular", "episodes": 60}
    grid = tp.sweep(lam=[0.1, 0.9], seeds=2, **settings)
    return {"values": probes.values(tp.record(**settings)), "zone": probes.zone(grid)}


def csv_rows(table):
    return list(csv.reader(io.StringIO(table.to_csv())))


@pytest.mark.parametrize("kind", ["values", "zone"])
def test_door_names_stay_text(odd_reports, kind):
    report = odd_reports[kind]
    assert all(name in repr(report) for name in ODD_NAMES)

    page = ElementTree.fromstring(report._repr_html_())
    assert all(name in "".join(page.itertext()) for name in ODD_NAMES)

    for table in (report.main_table(), *report.tables.values()):
        assert not any(cell.startswith("=") for row in csv_rows(table) for cell in row)

    figure = report.figure("a.svg", panel="estimates")
    ElementTree.parse("a.svg")
    labels = figure.axes[0].get_legend().get_texts()[: len(ODD_NAMES)]
    assert [label.get_text() for label in labels] == ODD_NAMES
    assert not any(label.get_parse_math() for label in labels)


def test_only_a_formula_is_marked_in_a_csv(odd_reports):
    doors = [row[0] for row in csv_rows(odd_reports["values"].tables["doors"])]
    assert doors == ["door", "'=1+1", *ODD_NAMES[1:]]


def test_json_and_csv_keep_their_keys():
    result = probes.values(tp.record(episodes=9, seeds=3))
    found = json.loads(result.to_json())
    assert set(found) >= {
        *("probe", "seeds", "diverged", "cut_short", "metrics", "reasons", "summary"),
        *("notes", "about", "settings", "window", "runs", "tables", "intervals"),
    }
    assert found["metrics"] == result.metrics
    assert csv_rows(result.main_table())[0] == [
        *("metric", "value", "low", "high", "reason", "rule"),
        *("seeds", "diverged", "cut_short", "collapsed"),
    ]
    by_metric = result.to_dataframe().set_index("metric")
    assert by_metric["value"]["gap"] == result.metrics["gap"]
    assert by_metric["low"]["gap"] == result.intervals["gap"][0]
    assert len(result.to_dataframe("states")) == 20


def test_a_comparison_stacks_tables_whose_columns_differ():
    pooled = tp.record(episodes=9, seeds=2)
    single = tp.record(episodes=9, lr=0.02)
    comparison = probes.values(pooled, single)
    rows = comparison.tables["doors"].rows()
    assert [row["group"] for row in rows] == ["lr = 0.01"] * 2 + ["lr = 0.02"] * 2
    assert [row["estimate_low"] is None for row in rows] == [False, False, True, True]
    assert rows[3]["estimate"] == probes.values(single).tables["doors"]["estimate"][1]
    assert set(json.loads(comparison.to_json())) == {"probe", "groups", "differences"}


def test_an_export_never_replaces_a_recording():
    run = tp.record(episodes=9, out="run.h5")
    before = Path("run.h5").read_bytes()
    with pytest.raises(tp.BadInput, match="HDF5"):
        probes.shocks(run).to_csv("run.h5")
    assert Path("run.h5").read_bytes() == before
