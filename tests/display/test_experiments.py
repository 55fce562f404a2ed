"""The worked experiments run, and the manual gives their numbers.

Rounding may differ between processors, so numbers agree within sampling error.
"""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

PAGE = (ROOT / "docs" / "experiments.md").read_text(encoding="utf-8")


def run_example(name, figure):
    found = runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))
    assert Path(figure).read_bytes().startswith(b"\x89PNG")
    assert f"(figures/{figure})" in PAGE
    return found


def quoted(row_name):
    """The numbers in the rest of a row of one of the page's tables."""
    (rest,) = re.findall(rf"^\| {row_name} \|(.*)", PAGE, re.M)
    return [float(number) for number in re.findall(r"\d[\d.]*", rest)]


def test_the_cold_pressor_trial():
    zones = run_example("cold_pressor", "cold-pressor.png")["zones"]
    for end, zone in zones.items():
        cells = [cell for cell in zone.cells if cell["lambda"] in (0.1, 0.3, 0.5)]
        found = [[cell["inverted_fraction"], *cell["interval"]] for cell in cells]
        assert np.ravel(found) == pytest.approx(quoted(f"with a {end} end"), abs=0.02)
        assert zone.zones == []
    milder, harsher = (zone.sweep["value"] for zone in zones.values())
    np.testing.assert_allclose(milder[:3].mean(1), harsher[:3].mean(1), atol=0.01)
    # At λ = 1 it learns the returns, so the two ends do differ.
    assert milder[-1, :, 1].mean() == pytest.approx(-6.57, abs=0.03)
    assert harsher[-1, :, 1].mean() == pytest.approx(-8.22, abs=0.03)


def test_the_gamble():
    example = run_example("gamble", "gamble.png")
    estimates = example["grid"]["value"][..., 1]
    for cell, values in zip(example["zone"].cells, estimates, strict=True):
        found = [
            cell["values"]["gamble"],
            *cell["value_intervals"]["gamble"],
            values.std(ddof=1),
            cell["inverted_fraction"],
            *cell["interval"],
        ]
        assert found == pytest.approx(quoted(f"`{cell['opt']}`"), abs=0.01)

    # V ← V + a (r − V) has the mean of r, and a / (2 − a) times its variance.
    rate = 2 * 0.01
    spread = np.sqrt(rate / (2 - rate) * 30**2 * 0.05 * 0.95)
    sgd = estimates[0]
    assert sgd.mean() == pytest.approx(30 * 0.05, abs=3 * spread / np.sqrt(len(sgd)))
    assert sgd.std() == pytest.approx(spread, rel=0.1)


def test_choice():
    zone = run_example("choice", "choice.png")["zone"]
    table = zone.tables["checkpoints"]
    for episode in (1000, 3000, 10_000):
        rows = table.where(table["episode"] == episode)
        *ends, percent, lost = quoted(f"{episode:,}")
        inverted = rows["lambda"][rows["inverted_fraction"] > 0.5].tolist()
        assert inverted[:1] + inverted[-1:] == pytest.approx(ends, abs=0.051)
        (row,) = rows.where(np.isclose(rows["lambda"], 0.3)).rows()
        assert row["chosen(peak)"] == pytest.approx(percent / 100, abs=0.03)
        assert row["lost_return"] == pytest.approx(lost, abs=0.1)

    # The figure's maps hold the same numbers, with λ across and episodes up.
    columns = {"choices": "chosen(peak)", "lost_return": "lost_return"}
    for panel, column in columns.items():
        drawn = zone.figure(panel=panel).axes[0].collections[0].get_array()
        np.testing.assert_allclose(drawn.T.ravel(), table[column])
