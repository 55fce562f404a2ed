"""Whole verdicts, from training to the page."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.figures import gallery
from tmpb_probe.probes.paper.claims import gathering
from tmpb_probe.probes.paper.claims.catalogue import GROUPS
from tmpb_probe.settings import Settings

# Inverted fractions at λ = 0.1, 0.2, … 0.7, from independent float64 prototypes.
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
    "peak-times-0": [0, 0, 0, 0, 0, 0, 0],
    "peak-times-0.25": [0, 0, 0.51, 0.88, 0.72, 0, 0],
    "peak-times-4": [0.14, 0.95, 1, 0.97, 0, 0, 0],
    "matched-times-0.25": [0, 0.11, 0.3, 0.81, 0.79, 0, 0],
    "late-targets": [0, 0, 0, 0, 0, 0, 0],
    "later-targets": [0, 0.81, 0.57, 0, 0, 0, 0],
    "rmsprop-shrinks": [0, 0.51, 0.99, 1, 0.17, 0, 0],
    "rmsprop-enlarges": [0.21, 0.02, 0.01, 0, 0, 0, 0],
}
SEEDS = 30


@pytest.fixture(scope="module")
def default():
    return probes.verdict(seeds=SEEDS)


@pytest.fixture
def few_controls(monkeypatch):
    """Run only some controls, at few λ; the others' claims do not apply."""
    monkeypatch.setattr(gathering, "LAMBDAS", "0:1:0.1")
    whole = gathering._grids

    def only(*kept):
        def grids(*arguments):
            found, reasons = whole(*arguments)
            left_out = set(found) & set(gathering.CONTROLS[1:]) - set(kept)
            found = {name: found[name] for name in found if name not in left_out}
            return found, reasons | dict.fromkeys(left_out, "left out")

        monkeypatch.setattr(gathering, "_grids", grids)

    only()
    return only


def with_verdict(result, kind):
    return {name for name, entry in result.claims.items() if entry["verdict"] == kind}


def test_the_default_verdict_agrees_with_the_prototypes(default):
    assert not with_verdict(default, "inconclusive")
    assert with_verdict(default, "supported") == {
        "zone",
        "overestimation",
        "peak-share",
        "single-update",
        "overestimation-needs-sharing",
        "needs-late-targets",
        "horizon",
        "rmsprop-removes",
    }
    for name, expected in EXPECTED.items():
        found = default.evidence[name].tally.fraction[5:40:5]
        variance = np.multiply(expected, np.subtract(1, expected)) + 0.02
        their_seeds = 40 if name in ("small-steps", "longer") else 200
        spread = np.sqrt(variance * (1 / SEEDS + 1 / their_seeds))
        assert (np.abs(found - expected) < 3.5 * spread).all(), name


def test_a_tables_runs_scatter_around_its_exact_curve(default):
    horizon = default.horizon
    assert horizon.misleading == [3, 4]
    runs = horizon.sweep["value"]
    reach = 4.5 * runs.std(1) / np.sqrt(SEEDS) + 1e-6
    assert (np.abs(runs.mean(1) - horizon.exact) < reach).all()


def test_the_verdict_and_the_page_give_the_zone_that_zone_gives(default):
    (zone,) = probes.zone(tp.sweep(lam="0:1:0.02", seeds=SEEDS)).zones
    start, stop = zone["start"], zone["stop"]
    assert default.summary.startswith(f"Most seeds are inverted at λ = {start}–{stop}:")
    assert default.weighting.settings["lambda"] == pytest.approx((start + stop) / 2)

    default.to_html("report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert f"worse door at λ = {start} to {stop} " in page
    places = [page.index(f"<h2>{group}</h2>") for group in GROUPS]
    assert page.index(default.sentences[0]) < places[0]
    assert places == sorted(places)
    assert page.count('src="data:image/png') == page.count("src=") == 4


@pytest.mark.parametrize("columns", [40, 120])
def test_the_verdict_fits_the_terminal(default, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    printed = repr(default)
    assert max(map(len, printed.splitlines())) <= columns
    words = " ".join(printed.split())
    assert words.index(default.sentences[0]) < words.index(GROUPS[0])
    assert all(f"({name})" in words for name in default.claims)


def test_the_figures_are_those_of_the_page_on_the_mechanism(default, monkeypatch):
    monkeypatch.setattr(gallery, "verdict", lambda seeds: default)
    paths = gallery.make_figures(Path("figures"), seeds=2)
    page = (Path(__file__).parents[2] / "docs/mechanism.md").read_text("utf-8")
    assert page.count("](figures/") == len(paths)
    for path in paths:
        assert f"]({path.as_posix()})" in page
        colour = np.ptp(imread(path)[..., :3], axis=-1)
        assert (colour > 0.2).mean() > 0.002, f"{path} has no data"


def test_the_verdict_can_change(few_controls):
    few_controls("small-steps")
    result = probes.verdict(rule="td-lambda", encoding="door-count", seeds=50)
    assert result.claims["needs-large-steps"]["verdict"] == "supported"


def test_no_claim_is_judged_if_the_peak_door_is_the_best(few_controls):
    result = probes.verdict(peak_reward=20, seeds=20)
    assert with_verdict(result, "inconclusive") == set(result.claims)
    assert "No claim is judged: no door is better than peak" in result.summary


def test_the_peak_is_not_blamed_for_another_doors_zone(few_controls):
    task = {"a": [1, 1, 1, 3, 3, 3], "b": [3, 2, 0, 0, 0, 0], "c": [-1] * 5 + [-9]}
    result = probes.verdict(task=task, model="tabular", seeds=20)
    assert "they prefer the worse door b" in result.summary
    assert "preferred is b, but c pays" in result.claims["overestimation"]["why"]


def test_a_pain_that_is_not_yet_learned_is_not_overestimated(few_controls):
    task = {"steady": [-2] * 4, "peak": [0, 0, 0, -12]}
    result = probes.verdict(task=task, model="tabular", seeds=20)
    entry = result.claims["overestimation"]
    assert entry["interval"][0] > 0
    assert entry["verdict"] == "inconclusive"


def test_a_control_past_a_limit_is_not_applicable(few_controls):
    task = {"a": [1] * 3000, "b": [9] + [0] * 2999}
    options = {"rule": "td-lambda", "encoding": "door-count", "out": "report.html"}
    result = probes.verdict(task=task, episodes=1, seeds=1, **options)
    assert "limit" in result.evidence.not_applicable["one-hot"]


@pytest.mark.parametrize(
    ("settings", "control", "why"),
    [
        ({"opt": "rmsprop", "max_gain": 1}, "rmsprop", "bound on its gain"),
        ({"momentum": 0.9}, "rmsprop-shrinks", "no momentum"),
        ({"opt": "adam"}, "rmsprop-shrinks", "needs --opt sgd"),
    ],
)
def test_a_control_that_would_not_test_its_claim_is_not_run(settings, control, why):
    _, reasons = gathering._grids(Settings.of(settings), settings, seeds=1, seed=0)
    assert why in reasons[control]


def test_a_gamble_is_judged_and_its_names_stay_text(few_controls):
    few_controls("tabular")
    task = {"<script>x</script>": [2] * 10, "$x_1$": [0, "20@0.5"] + [0] * 8}
    result = probes.verdict(task=task, seeds=20, out="report.html")
    assert {"zone", "overestimation"} <= with_verdict(result, "supported")
    assert "end reward" in json.loads(result.to_json())["not_applicable"]["no-end"]
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page


class Counting(ThreadPoolExecutor):
    """Counts the work that it does, and is interrupted after `most` pieces."""

    def __init__(self, most=np.inf):
        super().__init__(1)
        self.most = most
        self.done = 0

    def submit(self, function, *arguments):
        def counted():
            if self.done >= self.most:
                raise KeyboardInterrupt
            self.done += 1
            return function(*arguments)

        return super().submit(counted)


def test_an_interrupted_verdict_resumes(few_controls):
    few_controls("flat", "spread")
    options = {"seeds": 4, "episodes": 100}
    whole = probes.verdict(**options, executor=(unbroken := Counting()))
    with pytest.raises(KeyboardInterrupt):
        probes.verdict(**options, out="report.html", executor=Counting(most=3))
    rest = Counting()
    resumed = probes.verdict(**options, out="report.html", executor=rest)
    assert rest.done == unbroken.done - 3
    assert resumed.to_json() == whole.to_json()
    assert [path.name for path in Path().iterdir()] == ["report.html"]


def test_bad_requests_are_refused_before_any_work():
    Path("file").touch()
    idle = Counting()
    with pytest.raises(tp.BadInput, match="cannot be written"):
        probes.verdict(out="file/report.html", executor=idle)
    with pytest.raises(tp.BadInput, match="two or more"):
        probes.verdict(task="random-walk", executor=idle)
    assert idle.done == 0
