"""Figures follow the user's sizes, hide nothing, and draw the result's numbers."""

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.legend import Legend

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.table import MOST_DOORS
from tmpb_probe.probes.figures.style import colours_of

PROBES = ("shocks", "share", "overlap", "values", "credit", "units")


def many_doors(count):
    """The best door and the peak door come last, and the peak door is the worst."""
    doors = {f"door{k}": [1, 1 + k / count] for k in range(count - 2)}
    return doors | {"best": [3, 3], "spiky": [9, -8]}


def legend_labels(ax):
    return [label.get_text() for label in ax.get_legend().get_texts()]


def curve(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


@pytest.fixture(scope="module")
def reports(run):
    found = {name: getattr(probes, name)(run) for name in PROBES}
    grid = tp.sweep(lam="0:1:0.2", lr=[0.01, 0.005], seeds=4, checkpoints=3)
    return found | {"zone": probes.zone(grid)}


@pytest.mark.parametrize("name", [*PROBES, "zone"])
def test_in_a_column_of_a_paper_no_legend_covers_data_or_is_cut(reports, name):
    figure = reports[name].figure(figsize=5.5)
    figure.draw_without_rendering()
    legends = figure.findobj(Legend)
    plots = [ax for ax in figure.axes if ax.get_xlabel()]
    assert figure.get_figwidth() == 5.5
    assert legends
    for legend in legends:
        box = legend.get_window_extent()
        assert not any(box.overlaps(ax.bbox) for ax in figure.axes)
        assert not any(box.overlaps(ax.xaxis.get_tightbbox()) for ax in plots)
        assert figure.bbox.contains(*box.p0)
        assert figure.bbox.contains(*box.p1)


def test_the_users_sizes_hold_and_their_settings_stay(reports):
    def sizes(figure):
        figure.draw_without_rendering()
        texts = [ax.xaxis.label for ax in figure.axes]
        for ax in figure.axes:
            texts += ax.get_xticklabels() + ax.get_yticklabels()
        fonts = {text.get_fontsize() for text in texts}
        return figure.get_size_inches().tolist(), fonts

    before = dict(matplotlib.rcParams)
    given = reports["credit"].figure(figsize=(7, 2.5), fontsize=6)
    assert dict(matplotlib.rcParams) == before
    assert sizes(given) == ([7, 2.5], {6})
    own = {"figure.figsize": (9, 4), "font.size": 13, "legend.fontsize": 5}
    with matplotlib.rc_context(own):
        configured = reports["shocks"].figure()
    assert sizes(configured) == ([9, 4], {13})
    assert configured.axes[0].get_legend().get_texts()[0].get_fontsize() == 5


def test_one_panel_goes_into_the_users_axes(reports):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    result = reports["values"]
    assert result.figure(panel="estimates", ax=right) is figure
    assert not left.has_data()
    states = result.tables["states"]
    expected = states["estimate"][states["door"] == "peak"]
    np.testing.assert_array_equal(curve(right, "peak").get_ydata(), expected)
    figure.draw_without_rendering()
    assert right.get_legend().get_window_extent().y0 >= 0


def test_the_users_axes_get_the_panels_in_order_and_say_their_setting():
    comparison = probes.share([tp.record(episodes=20, lr=lr) for lr in (0.01, 0.001)])
    axes = Figure(figsize=(12, 8)).subplots(2, 2)
    comparison.figure(panel=["course", "classes"], ax=axes)
    assert [ax.get_title() for ax in axes.ravel()] == [
        f"{title}\nlr = {lr}"
        for lr in (0.01, 0.001)
        for title in ("Share over training", "Share by class")
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panel": "nope"}, "there are estimates, course, td-errors"),
        ({"ax": Figure().subplots()}, "3 panels .* for 1 axes"),
        ({"figsize": (5, -1)}, "figsize"),
        ({"fontsize": 0}, "fontsize"),
        ({"path": "a.gif"}, ".png"),
    ],
)
def test_bad_requests_name_their_cause(reports, options, message):
    with pytest.raises(tp.BadInput, match=message):
        reports["values"].figure(**options)


def test_doors_differ_in_colour_and_none_is_green():
    others = [f"door{k}" for k in range(MOST_DOORS)]
    for names in (others, ["peak", "steady", "shared", *others[3:]]):
        colours = colours_of(names)
        assert len(set(colours)) == MOST_DOORS
        for red, green, blue in map(to_rgb, colours):
            assert green <= max(red, blue)


def test_of_many_doors_the_best_and_the_peak_door_are_shown():
    settings = {"task": many_doors(30), "model": "tabular"}
    values = probes.values(tp.record(**settings)).figure(panel=["estimates", "course"])
    zone = probes.zone(tp.sweep(lam="0:1:0.25", seeds=2, **settings)).figure()
    for figure in (values, zone):
        assert "8 of 30 doors" in " ".join(figure.get_suptitle().split())
        for ax in figure.axes:
            assert {"best", "spiky"} <= set(legend_labels(ax))


def test_credit_among_a_thousand_doors_is_seen_and_upright():
    run = tp.record(task=many_doors(1000), model="tabular", episodes=3000, every=1)
    result = probes.credit(run)
    ax = result.figure(panel="steps").axes[0]
    doors = [label.get_text() for label in ax.get_xticklabels()]
    cells = ax.images[0].get_array()
    assert sorted(doors) == ["best", "spiky"]  # in a table no other door moves the gap
    assert cells[0, doors.index("best")] < 0 < cells[0, doors.index("spiky")]
    assert cells.sum() == pytest.approx(result.metrics["gap_change"], rel=1e-4)
    assert [label.get_rotation() for label in ax.texts] == [0, 0]


def test_choices_are_drawn_as_the_recording_has_them():
    run = tp.record(explore=0.2, episodes=500)
    choices, lost = probes.values(run).figure(panel=["choices", "lost_return"]).axes
    episodes, drawn = curve(choices, "peak").get_data()
    took_peak = run["door"][run["t"] == 0] == 1
    expected = [part.mean() for part in np.split(took_peak, episodes[:-1])]
    np.testing.assert_allclose(drawn, expected)
    true_gap = run["true_value"][0] - run["true_value"][10]
    np.testing.assert_allclose(lost.lines[0].get_ydata(), drawn * true_gap)


def test_the_largest_movers_are_drawn_from_the_top(reports):
    credits = reports["credit"].tables["transitions"]["credit"]
    ax = reports["credit"].figure(panel="transitions").axes[0]
    bars = sorted(ax.patches, key=lambda bar: bar.get_y())
    expected = sorted(credits, key=abs, reverse=True)[:10]
    assert [bar.get_width() for bar in bars] == expected
    assert ax.yaxis_inverted()


def test_settings_share_their_scales():
    runs = [tp.record(episodes=50, lr=lr) for lr in (0.01, 0.0001)]
    comparison = probes.credit(runs)
    upper, lower = comparison.figure(panel="course").axes
    assert upper.get_ylim() == lower.get_ylim()
    maps = [ax.images[0] for ax in comparison.figure(panel="steps").axes if ax.images]
    assert maps[0].get_clim() == maps[1].get_clim()


def test_a_sweeps_panels_hold_its_cells_in_order():
    lambdas = [0.9, 0.1, 0.3, 0.7, 0.5]
    grid = tp.sweep(lam=lambdas, scale=[4, 0.25], seeds=6)
    zone = probes.zone(grid)
    order = np.argsort(lambdas)
    parts = zone.figure(panel="estimates").axes
    assert [ax.get_title().split(";")[0] for ax in parts] == [
        "scale = 4",
        "scale = 0.25",
    ]
    for k, ax in enumerate(parts):
        x, y = curve(ax, "peak").get_data()
        np.testing.assert_allclose(x, sorted(lambdas))
        np.testing.assert_allclose(y, np.nanmean(grid["value"][order, k, :, 1], axis=1))
        assert to_hex(curve(ax, "peak").get_color()) == "#d55e00"


def test_two_settings_give_a_map_of_the_inverted_fraction():
    grid = tp.sweep(lam=[0.3, 0.2, 0.9], peak_step=[4, 3, 2, 1], seeds=6)
    ax = probes.zone(grid).figure().axes[0]
    inverted = (grid["value"][..., 1] > grid["value"][..., 0]).mean(-1)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("λ", "peak step")
    assert 0 < inverted.mean() < 1
    expected = inverted[[1, 0, 2], ::-1].T
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)


def test_failed_runs_are_named_in_a_sweeps_figure():
    grid = tp.sweep(lr=[0.01, 5], episodes=100, seeds=8)
    ax = probes.zone(grid).figure().axes[0]
    for status in ("diverged", "collapsed"):
        assert f"{grid[status].sum()} {status}" in ax.get_title()
    assert any("failed or tied" in label for label in legend_labels(ax))


def test_a_figure_always_gives_the_same_bytes(reports, tmp_path):
    for suffix in ("svg", "pdf"):
        first, second = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
        reports["units"].figure(first, panel="ablation")
        reports["units"].figure(second, panel="ablation")
        assert first.read_bytes() == second.read_bytes()


def test_an_interval_of_two_seeds_shows_no_negative_size():
    result = probes.shocks(tp.record(seeds=2, episodes=30, lam=1))
    (ax,) = result.figure(panel="classes").axes
    assert np.nanmin(result.tables["classes"]["mean_low"]) < 0
    assert ax.get_ylim()[0] == 0
