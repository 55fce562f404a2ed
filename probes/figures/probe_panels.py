"""The panels of each probe. A setting is a row, so that settings stand side by side on shared scales."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.result import Comparison, Result
from tmpb_probe.probes.core.steps import CLASSES
from tmpb_probe.probes.core.table import MOST_DOORS, Table, text
from tmpb_probe.probes.figures.style import (
    COLOURS,
    canvas,
    colours_of,
    doors_left_out,
    finish,
    line,
    log_if_wide,
    log_scale,
    set_heading,
    whiskers,
)

_MOST_ROWS = 12
_SIZE = "update size ‖Δθ‖"


def _one_seed(table: Table) -> tuple[Table, str]:
    """Units do not match across seeds, so one seed is drawn."""
    if "seed" not in table:
        return table, ""
    return table.where(table["seed"] == table["seed"][0]), f" (seed {table['seed'][0]})"


def _class_lines(ax: Any, table: Table, suffix: str) -> None:
    for name in (*CLASSES, "carry"):
        if name + suffix in table:
            line(
                ax,
                table["episode"],
                table,
                name + suffix,
                COLOURS[name],
                name,
                linestyle="--" if name == "matched" else "-",
            )


def _class_bars(
    ax: Any,
    table: Table,
    column: str,
    offset: float,
    width: float,
    hollow: bool,
    label: str,
) -> None:
    colours, x = [COLOURS[name] for name in table["class"]], np.arange(len(table))
    fill = (
        {"color": "none", "edgecolor": colours, "hatch": "////"}
        if hollow
        else {"color": colours}
    )
    ax.bar(x + offset, table[column], width, yerr=whiskers(table, column), **fill)
    key = (
        {"color": "none", "edgecolor": "#444444", "hatch": "////"}
        if hollow
        else {"color": "#444444"}
    )
    ax.bar(0, np.nan, label=label, **key)
    ax.set_xticks(x, table["class"])


def _paired_bars(ax: Any, table: Table, columns: dict[str, str]) -> None:
    present = [name for name in columns if name in table]
    for k, name in enumerate(present):
        _class_bars(
            ax,
            table,
            name,
            0.4 * k - 0.2 * (len(present) - 1),
            0.38,
            k > 0,
            columns[name],
        )


def _distribution(ax: Any, table: Table, result: Result) -> None:
    """Each class's survival curve, which needs no choice of bin width to be read."""
    inner = table["size_from"] > 0
    for name in CLASSES:
        above = table[name][::-1].cumsum()[::-1][inner]
        if np.isfinite(above).all():
            ax.plot(
                table["size_from"][inner],
                above,
                "--" if name == "matched" else "-",
                color=COLOURS[name],
                label=name,
            )
    used = table["size_to"][np.nansum([table[name] for name in CLASSES], 0) > 0].clip(
        1e-12, 1e4
    )
    log_scale(ax, "x")
    ax.set_xlim(max(used[0] / 10, used[-1] / 1e6), used[-1] * 2)
    finish(ax, "Distribution of update sizes", _SIZE, "fraction of steps at or above")


def _size_course(ax: Any, table: Table, result: Result) -> None:
    _class_lines(ax, table, "_mean")
    log_if_wide(ax, [table[f"{name}_mean"] for name in CLASSES])
    finish(ax, "Mean size over training", "episode", _SIZE, ncols=2)


def _nominal(ax: Any, table: Table, result: Result) -> None:
    _paired_bars(ax, table, {"mean": "applied", "nominal": "nominal α|δ|‖z‖"})
    log_if_wide(ax, [table[name] for name in ("mean", "nominal") if name in table])
    ax.margins(y=0.2)
    finish(
        ax, "Applied and nominal size", "class", "mean size", ncols=2, loc="upper left"
    )


def _shares(ax: Any, table: Table, result: Result) -> None:
    _paired_bars(
        ax, table, {"share": "of summed update size", "step_fraction": "of steps"}
    )
    ax.margins(y=0.25)
    finish(ax, "Share by class", "class", "fraction", loc="upper left")


def _share_course(ax: Any, table: Table, result: Result) -> None:
    _class_lines(ax, table, "_share")
    ax.margins(y=0.3)
    ax.set_ylim(bottom=0)
    finish(
        ax,
        "Share over training",
        "episode",
        "fraction of summed size",
        ncols=3,
        loc="upper left",
        columnspacing=1,
    )


def _displacement(ax: Any, table: Table, result: Result) -> None:
    _paired_bars(
        ax,
        table,
        {"summed_size": "summed size", "net_displacement": "net displacement"},
    )
    ax.margins(y=0.25)
    finish(
        ax,
        "What is left after cancelling",
        "class",
        "distance in weight space",
        loc="upper left",
    )


def _heat(ax: Any, values: Any, limit: float, label: str) -> None:
    image = ax.imshow(
        values,
        cmap="PuOr_r",
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax).ax.set_title(label, fontsize=8)


def _cosines(ax: Any, table: Table, result: Result) -> None:
    table, seed = _one_seed(table)
    names = list(dict.fromkeys(table["state"]))
    matrix, number = (
        np.full((len(names), len(names)), np.nan),
        {name: k for k, name in enumerate(names)},
    )
    matrix[
        [number[name] for name in table["state"]],
        [number[name] for name in table["other"]],
    ] = table["cosine"]
    _heat(ax, matrix, 1, "cosine")
    ticks = range(0, len(names), max(1, len(names) // 4))
    ax.set_xticks(ticks, [names[k][-16:] for k in ticks], rotation=30, ha="right")
    ax.set_yticks(ticks, [names[k][-16:] for k in ticks])
    finish(ax, f"Cosine of ∇V between states{seed}", "state", "state")


def _overlap_course(ax: Any, table: Table, result: Result) -> None:
    for column, colour, label in (
        ("jaccard", "shared", "Jaccard of units"),
        ("gradient_cosine", "total", "cosine, peak and matched"),
    ):
        if column in table:
            line(ax, table["episode"], table, column, COLOURS[colour], label)
            if (chance := result.metrics[f"untrained_{column}"]) is not None:
                ax.axhline(chance, color=COLOURS[colour], linestyle=":", linewidth=1)
    ax.plot([], [], ":", color="#555555", label="before training")
    ax.update_datalim([(table["episode"][0], 0), (table["episode"][0], 1)])
    finish(ax, "Overlap over training", "episode", "overlap")


def _unit_course(ax: Any, table: Table, result: Result) -> None:
    line(ax, table["episode"], table, "live_units", COLOURS["total"], "live")
    line(ax, table["episode"], table, "shared_units", COLOURS["shared"], "shared")
    ax.update_datalim([(table["episode"][0], 0)])
    finish(ax, "Hidden units over training", "episode", "units")


def _by_door(table: Table) -> list[tuple[Table, Any, str, str]]:
    """The rows, the x values, the colour and the name of each door, or of a task without doors."""
    if "door" not in table:
        x = (
            table["step"]
            if "step" in table
            else np.array([int(name.split()[-1]) for name in table["state"]])
        )
        return [(table, x, COLOURS["total"], "estimate")]
    doors = list(dict.fromkeys(table["door"]))[:MOST_DOORS]
    parts = [table.where(table["door"] == door) for door in doors]
    return [
        (part, part["step"], colour, door)
        for part, colour, door in zip(parts, colours_of(doors), doors, strict=True)
    ]


def _estimates(ax: Any, table: Table, result: Result) -> None:
    truth = "true_value" if "true_value" in table else "return"
    estimate = next(
        (name for name in ("estimate", "online_estimate") if name in table), None
    )
    for part, x, colour, door in _by_door(table):
        if estimate:
            line(
                ax,
                x,
                part,
                estimate,
                colour,
                door,
                marker="o" if len(x) <= 30 else "",
                markersize=3,
            )
        ax.plot(x, part[truth], "--", color=colour, linewidth=1)
    ax.plot(
        [],
        [],
        "--",
        color="#555555",
        linewidth=1,
        label="true value" if truth == "true_value" else "mean observed return",
    )
    title = (
        "Estimates at the end"
        if estimate == "estimate"
        else "Estimates and returns during training"
    )
    finish(ax, title, "step" if "step" in table else "state", "value")


def _td_errors(ax: Any, table: Table, result: Result) -> None:
    column = "td_error" if "td_error" in table else "online_td_error"
    for part, x, colour, door in _by_door(table):
        line(
            ax,
            x,
            part,
            column,
            colour,
            door if "door" in table else "",
            marker="o" if len(x) <= 30 else "",
            markersize=3,
        )
    ax.axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)
    finish(
        ax,
        "TD error left" if column == "td_error" else "Mean TD error during training",
        "step" if "step" in table else "state",
        "δ",
    )


def _value_course(ax: Any, table: Table, result: Result) -> None:
    columns = [
        name for name in table.columns if name.startswith("V(") and name.endswith(")")
    ][:MOST_DOORS]
    for name, colour in zip(
        columns,
        colours_of([name[2:-1].removesuffix(":1") for name in columns]),
        strict=True,
    ):
        line(ax, table["episode"], table, name, colour, name)
    line(
        ax, table["episode"], table, "rms_error", "#555555", "RMS error", linestyle=":"
    )
    finish(ax, "Start values over training", "episode", "value")


def _credit_map(ax: Any, table: Table, result: Result) -> None:
    names = table["door"] if "door" in table else np.full(len(table), "all")
    doors = list(dict.fromkeys(names))
    width = -(
        -table["step"].max() // 100
    )  # long episodes are summed over runs of steps
    cells = [doors.index(name) for name in names], (table["step"] - 1) // width
    grid = np.full((len(doors), cells[1].max() + 1), np.nan)
    grid[cells] = 0
    np.add.at(grid, cells, table["credit"])
    limit = np.nanmax(np.abs(grid), initial=0) or 1
    _heat(ax, grid, limit, "credit")
    ax.images[0].set_extent((0.5, width * grid.shape[1] + 0.5, len(doors) - 0.5, -0.5))
    for (row, column), value in (
        np.ndenumerate(grid) if grid.shape[1] <= 12 and len(doors) <= 8 else ()
    ):
        if abs(value) > limit / 20:
            colour = "white" if abs(value) > 0.6 * limit else "black"
            ax.text(
                column + 1,
                row,
                text(value, 2 + (abs(value) >= 100)),
                ha="center",
                va="center",
                color=colour,
                rotation=90,
                fontsize=8,
            )
    ticks = range(0, len(doors), -(-len(doors) // 12))
    ax.set_yticks(ticks, [doors[k][:16] for k in ticks])
    finish(ax, "Who moved it", "step", "door" if "door" in table else "")


def _running_credit(ax: Any, table: Table, result: Result) -> None:
    _class_lines(ax, table, "")
    line(ax, table["episode"], table, "total", COLOURS["total"], "total")
    ax.margins(y=0.25)
    finish(
        ax,
        "Running total by class",
        "episode",
        "credit",
        ncols=3,
        loc="upper left",
        columnspacing=1,
    )


def _unit_bars(column: str, title: str, y: str) -> Callable[..., None]:
    def panel(ax: Any, table: Table, result: Result) -> None:
        table, seed = _one_seed(table.where(table["unit"] >= 0))
        gap = (
            next(
                run["metrics"]["gap"]
                for run in result.runs
                if not seed or run["seed"] == table["seed"][0]
            )
            if column == "gap_without"
            else 0
        )
        groups = table["group"] if "group" in table else np.full(len(table), "")
        for group in sorted(set(groups)):
            part, colour = (
                table.where(groups == group),
                COLOURS.get(group.removesuffix("_only"), "#777777"),
            )
            ax.bar(
                part["unit"],
                part[column] - gap,
                color=colour,
                label=group.replace("_", " "),
            )
        ax.axhline(0, color="#555555", linewidth=0.8)
        ax.use_sticky_edges = False
        ax.margins(y=0.3 if "group" in table else 0.05)
        finish(ax, title + seed, "hidden unit", y, ncols=2, loc="upper left")

    return panel


def _metrics(ax: Any, table: Table, result: Result) -> None:
    ax.barh(
        table["metric"],
        table["value"],
        color="#777777",
        xerr=np.abs([table["low"] - table["value"], table["high"] - table["value"]]),
    )
    ax.invert_yaxis()
    finish(ax, "", "value", "")


# For each probe: the panel, the table that it draws, and a column that must be there.
_PANELS: dict[str, list[tuple[Callable[..., None], str, str]]] = {
    "shocks": [
        (_distribution, "distribution", "peak"),
        (_size_course, "course", "episode"),
        (_nominal, "classes", "mean"),
    ],
    "share": [
        (_shares, "classes", "share"),
        (_share_course, "course", "episode"),
        (_displacement, "classes", "net_displacement"),
    ],
    "overlap": [
        (_cosines, "cosines", "cosine"),
        (_overlap_course, "course", "episode"),
        (_unit_course, "course", "live_units"),
    ],
    "values": [
        *(
            (_estimates, "states", "estimate"),
            (_value_course, "course", "episode"),
            (_td_errors, "states", "td_error"),
        ),
        *((_estimates, "steps", "return"), (_td_errors, "steps", "online_td_error")),
    ],
    "credit": [
        *((_credit_map, "steps", "credit"), (_running_credit, "course", "total")),
        (_unit_bars("credit", "Credit by unit", "credit"), "units", "credit"),
    ],
    "units": [
        (
            _unit_bars("conductance", "Conductance by unit", "conductance"),
            "units",
            "conductance",
        ),
        (
            _unit_bars("gap_without", "Ablating one unit", "change of the gap"),
            "units",
            "gap_without",
        ),
    ],
}


def probe_figure(report: Result | Comparison) -> Figure:
    groups = (
        list(zip(report.groups, report.contrasts, strict=True))
        if isinstance(report, Comparison)
        else [(report, {})]
    )
    if len(groups) > _MOST_ROWS:
        raise Undefined(
            f"a figure holds at most {_MOST_ROWS} settings, not {len(groups)}; use a sweep with --probe"
        )
    tables = [result.tables | {"metrics": result.main_table()} for result, _ in groups]
    candidates = _PANELS.get(report.name, [(_metrics, "metrics", "value")])
    panels = [
        panel
        for panel in candidates
        if any(panel[2] in found.get(panel[1], ()) for found in tables)
    ]
    if not panels:
        raise Undefined("the recording allows none of its panels")
    figure = canvas(len(groups), len(panels))
    columns: dict[int, Any] = {}
    for row, (result, contrast), found in zip(
        figure.subfigures(len(groups), squeeze=False)[:, 0], groups, tables, strict=True
    ):
        gap = (
            f" for {result.about['gap']}"
            if report.name in ("credit", "units") and "gap" in result.about
            else ""
        )
        set_heading(
            row,
            f"{report.name}{gap}: {result.label(contrast)}"
            + doors_left_out(len(found.get("doors", ()))),
        )
        if not result.tables and result.count("diverged"):
            row.text(0.5, 0.5, "Every run diverged.", ha="center")
        for k, (draw, name, column) in enumerate(panels):
            if column in found.get(name, ()):
                draw(ax := row.add_subplot(1, len(panels), k + 1), found[name], result)
                columns.setdefault(k, []).append(ax)
    for axes in columns.values():
        if len(axes) > 1:
            _share_scales(axes)
    return figure


def _share_scales(axes: list[Any]) -> None:
    if axes[0].images:
        limit = max(ax.images[0].get_clim()[1] for ax in axes)
        for ax in axes:
            ax.images[0].set_clim(-limit, limit)
            for label in ax.texts:
                label.set_color(
                    "white"
                    if abs(float(label.get_text().replace(",", ""))) > 0.6 * limit
                    else "black"
                )
        return
    if any(ax.get_yscale() == "log" for ax in axes):
        for ax in axes:
            log_scale(ax, "y")
    limits = np.array([(ax.get_xlim(), ax.get_ylim()) for ax in axes])
    for ax in axes:
        ax.set(
            xlim=(limits[:, 0].min(), limits[:, 0].max()),
            ylim=(limits[:, 1].min(), limits[:, 1].max()),
        )
