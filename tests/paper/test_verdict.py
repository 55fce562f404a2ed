from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.paper.claims import rules
from tmpb_probe.probes.paper.claims.evidence import CONTROLS, Cells
from tmpb_probe.sweeps import run as sweeps
from tmpb_probe.sweeps.store import Sweep

# Inverted fractions at λ = 0.1, 0.2, … 0.7 from independent float64 prototypes (200 seeds; 40 for the long runs).
EXPECTED = {
    "baseline": [0, 0.45, 1, 1, 0.04, 0, 0],
    "rmsprop": [0.2, 0.1, 0.03, 0.01, 0.01, 0, 0],
    "rmsprop-global": [0.9, 1, 0.95, 0.01, 0, 0.01, 0],
    "td-lambda": [0, 0, 0, 0, 0, 0, 0],
    "small-steps": [0, 0.53, 1, 1, 0, 0, 0],
    "longer": [1, 1, 0, 0, 0, 0, 0],
    "clip-0.1": [0, 0.45, 0.99, 1, 0.34, 0, 0],
    "clip-0.03": [0, 0.15, 0.12, 0.07, 0.06, 0.04, 0],
    "flat": [0, 0, 0, 0, 0, 0.02, 0],
    "spread": [1, 1, 1, 1, 0.27, 0, 0],
    "no-end": [0, 0.45, 1, 1, 0.02, 0, 0],
    "peak-at-1": [1, 0.53, 0, 0, 0, 0, 0],
    "peak-at-4": [0, 0, 0.07, 0.67, 0.94, 0, 0],
    "peak-at-5": [0, 0, 0, 0.01, 0.35, 0, 0],
    "separate-networks": [0.24, 1, 0.54, 0, 0, 0, 0],
    "linear": [0, 0, 0, 0, 0, 0, 0],
    "tabular": [0, 0, 0, 0.93, 1, 1, 1],
    "one-hot": [1, 1, 0.59, 0, 0, 0, 0],
}


def verdicts(result, kind):
    return {name for name, entry in result.claims.items() if entry["verdict"] == kind}


def test_the_default_verdict_agrees_with_the_prototypes(monkeypatch):
    monkeypatch.setattr(sweeps, "gather", gathered := Mock(wraps=sweeps.gather))
    result = probes.verdict(seeds=40)
    assert verdicts(result, "refuted") == {
        "traces-produce-it",
        "needs-large-steps",
        "global-scale-suffices",
        "needs-sharing",
        "needs-peak",
        "end-matters",
    }
    assert not verdicts(result, "inconclusive")
    for name, expected in EXPECTED.items():
        found = result.evidence[name].fraction[5:40:5]
        spread = np.sqrt(
            (np.multiply(expected, np.subtract(1, expected)) + 0.02)
            * (1 / 40 + 1 / 200)
        )
        assert (np.abs(found - expected) < 3.5 * spread).all(), name
    assert result.evidence["peak-at-3"].sweep is result.evidence["baseline"].sweep
    assert gathered.call_count == len(
        CONTROLS
    )  # the probed sweep takes its place, and the horizon reuses `tabular`

    horizon = result.horizon
    assert horizon.misleading == [3, 4]
    simulated = horizon.sweep["value"]
    assert (
        np.abs(simulated.mean(1) - horizon.exact)
        < 4.5 * simulated.std(1) / np.sqrt(40) + 1e-6
    ).all()


def test_the_verdict_can_change(monkeypatch):
    monkeypatch.setattr(
        "tmpb_probe.probes.paper.claims.evidence.CONTROLS", ("baseline", "small-steps")
    )
    monkeypatch.setattr(
        "tmpb_probe.probes.paper.claims.verdict.CLAIMS",
        {"it": probes.paper.claims.catalogue.CLAIMS["needs-large-steps"]},
    )
    assert (
        probes.verdict(rule="td-lambda", encoding="door-count", seeds=50).claims["it"][
            "verdict"
        ]
        == "supported"
    )


def test_two_seeds_settle_nothing():
    result = probes.verdict(seeds=2, episodes=50)
    assert verdicts(result, "inconclusive") == set(result.claims)
    assert all(entry["why"] for entry in result.claims.values())


def test_a_table_reports_the_controls_it_does_not_allow_and_its_names_stay_text():
    task = {"<script>x</script>": [2.0] * 10, "$x_1$": [9, 0, 0, 0, 0, 0, 0, 0, 0, 0]}
    result = probes.verdict(task=task, seeds=20, episodes=50, out="report.html")
    assert set(result.evidence.not_applicable) == {"spread", "no-end"}
    assert result.claims["needs-peak"]["why"].startswith("not applicable")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="data:image/png') == page.count("src=") == 3
    with pytest.raises(tp.BadInput, match="two or more"):
        probes.verdict(task="random-walk")


def cells(*inverted, diverged=0, learned=True):
    """Cells of 100 seeds, with that many inverted; `diverged` applies to the last."""
    value = np.zeros((len(inverted), 100, 2))
    value[..., 1] = np.where(np.arange(100) < np.array(inverted)[:, None], 1, -1)
    value[-1, 100 - diverged :] = np.nan
    arrays = {
        "value": value,
        "true_value": np.tile([1.0, 0], (len(value), 1)),
        "diverged": np.isnan(value[..., 0]),
    }
    arrays |= {
        "first_rms_error": np.ones((len(value), 100)),
        "rms_error": np.full((len(value), 100), 1.5 - learned),
    }
    return Cells(
        Sweep(
            {"details": {"axes": {"lambda": np.linspace(0, 1, len(value)).tolist()}}},
            arrays,
        )
    )


class Control(dict):
    zone = np.array([False, True, False])


@pytest.mark.parametrize(
    ("planted", "zone", "removes", "needs"),
    [
        (cells(0, 60, 0), "supported", "refuted", "refuted"),
        (cells(0, 59, 0), "inconclusive", "inconclusive", "inconclusive"),
        (cells(0, 40, 0), "refuted", "supported", "supported"),
        (cells(90, 0, 0), "refuted", "supported", "refuted"),
        (cells(50, 0, 0), "inconclusive", "supported", "inconclusive"),
        (cells(0, 0, 0, learned=False), "refuted", "supported", "inconclusive"),
        (cells(0, 0, 80, diverged=11), "inconclusive", "supported", "supported"),
        (cells(0, 0, 80, diverged=10), "refuted", "supported", "refuted"),
    ],
)
def test_decision_rules(planted, zone, removes, needs):
    evidence = Control(it=planted)
    found = (
        rules.has_zone(planted),
        rules.removes_zone(evidence, "it"),
        rules.is_needed(evidence, "it"),
    )
    assert [finding.verdict for finding in found] == [zone, removes, needs]
