"""What is printed fits the terminal, and loses no number."""

import fcntl
import io
import os
import re
import struct
import termios
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core import terminal
from tmpb_probe.probes.core.overview import print_overview
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table, percent, text, with_interval

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,.]*(?:e[-+]\d+)?")
PROBES = ("shocks", "share", "overlap", "values", "credit", "units")


def printed(report, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    report.print(file := io.StringIO())
    return file.getvalue()


def unwrapped(words):
    return " ".join(words.split())


def planted(metrics, statuses=("finished",), **fields):
    runs = [
        {"seed": seed, "file": None, "status": status, "metrics": metrics}
        for seed, status in enumerate(statuses)
    ]
    return Result("planted", metrics, runs=runs, **fields)


@pytest.fixture(scope="module")
def groups():
    return [tp.record(episodes=30, seeds=3, lr=lr) for lr in (0.01, 0.003, 0.001)]


@pytest.fixture(scope="module")
def reports(groups):
    found = {name: getattr(probes, name)(groups[0]) for name in PROBES}
    found["comparison"] = probes.shocks(*groups)
    found["zone"] = probes.zone(tp.sweep(lam=[0.1, 0.3], lr=[0.01, 0.02], seeds=3))
    return found


@pytest.mark.parametrize("width", [40, 60, 80])
@pytest.mark.parametrize("name", [*PROBES, "comparison", "zone"])
def test_every_line_fits_and_every_number_is_whole(reports, name, width, monkeypatch):
    narrow = printed(reports[name], width, monkeypatch)
    wide = printed(reports[name], 5000, monkeypatch)
    assert max(map(cell_len, narrow.splitlines())) <= width
    assert set(NUMBER.findall(narrow)) == set(NUMBER.findall(wide))


@settings(max_examples=40)
@given(
    rows=st.integers(1, 4),
    columns=st.integers(1, 9),
    name_length=st.integers(1, 30),
    width=st.integers(40, 120),
    seed=st.integers(0, 99),
)
def test_any_table_keeps_each_cell_once(rows, columns, name_length, width, seed):
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(columns, rows, 3))
    numbers *= 10.0 ** generator.integers(-9, 9, (columns, 1, 1))
    values = {
        f"column {'abcdefghi'[k]}": [with_interval(a, (b, c)) for a, b, c in column]
        for k, column in enumerate(numbers)
    }
    names = ["门" * (name_length // 2) + "abcd"[row] for row in range(rows)]
    lines = Table({"door": names}, values).lines(width)
    assert max(map(cell_len, lines)) <= width
    found = [number.rstrip(",") for number in NUMBER.findall("\n".join(lines))]
    assert Counter(found) == Counter(map(text, numbers.ravel()))


def test_a_table_in_parts_keeps_each_value_beside_its_key():
    values = {f"measure_{k}": [10 * k + 1, 10 * k + 2] for k in range(6)}
    lines = Table({"door": ["a", "b"]}, values).lines(40)
    rows = [line.split() for line in lines]
    assert [row for row in rows if row[:1] == ["b"]] == [
        ["b", "2", "12", "22"],
        ["b", "32", "42", "52"],
    ]


def test_a_wrapped_command_can_be_pasted():
    command = "tmpb-probe record --lambda 0.3 --opt adam --episodes 20 --every 5"
    for width in range(24, 70):
        lines = terminal.wrap(f"Run `{command}` once more.", width, later="  ")
        assert max(map(len, lines)) <= width
        before, pasted, after = "\n".join(lines).split("`")
        assert "\n" not in pasted.replace("\\\n", "")
        assert pasted.replace("\\\n", "").split() == command.split()
        assert "\\" not in before + after


def test_the_width_is_the_terminals(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    assert terminal.width_of(io.StringIO()) == terminal.PIPE_WIDTH
    leader, follower = os.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 24, 47, 0, 0))
    with open(leader), open(follower, "w") as screen:
        assert terminal.width_of(screen) == 47


def test_the_sentence_leads_and_the_headline_follows(monkeypatch):
    result = planted({"minor": 1.0, "major": 2.0}, summary="So.", headline=["major"])
    out = printed(result, 80, monkeypatch)
    assert out.index("So.") < out.index("major") < out.index("minor")
    print_overview([result], file := io.StringIO())
    assert "major" in file.getvalue()
    assert "minor" not in file.getvalue()


def test_nulls_give_their_reason_once_and_no_dashes(monkeypatch):
    nulls = dict.fromkeys("abcdefg")
    columns = {"steps": [5, 0], "mean": [1.5, np.nan], "max": [np.nan, np.nan]}
    blank = Table({"class": ["peak", "end"]}, columns)
    result = planted(
        {"known": 1.0, **nulls},
        reasons=dict.fromkeys(nulls, "it rained"),
        tables={"classes": blank},
    )
    print_overview([result, result], file := io.StringIO())
    whole = printed(result, 80, monkeypatch)
    assert "No a, b, c or 4 more" in whole
    assert "1.5" in whole
    for out in (whole, file.getvalue()):
        assert out.count("it rained") == 1
        assert "–" not in out


def test_each_later_group_is_paired_with_the_first(groups, monkeypatch):
    gaps = [[probes.values(run).metrics["gap"] for run in group] for group in groups]
    out = printed(probes.values(*groups), 500, monkeypatch)
    paired = out[out.index("paired difference") :].splitlines()
    assert "(lr = 0.001) − (lr = 0.01)" in paired[0]
    row = next(line for line in paired if line.startswith("gap "))
    shown = [float(number) for number in re.findall(r"(\S+) \[", row)]
    expected = np.mean(gaps[1:], axis=1) - np.mean(gaps[0])
    np.testing.assert_allclose(shown, expected, rtol=5e-3)


def test_long_labels_are_numbered_and_explained(groups):
    other = tp.record(episodes=30, seeds=3, lr=0.02, gamma=0.9)
    out = unwrapped(repr(probes.values(groups[0], other)))
    assert "#2: gamma = 0.9, lr = 0.02 (3 seeds)" in out
    assert "paired difference #2 − #1" in out


def test_groups_with_no_seed_in_common_say_so(groups):
    other = tp.record(episodes=30, seed=7, lr=0.02)
    assert "No paired difference for lr = 0.02" in unwrapped(
        repr(probes.values(groups[0], other))
    )


def test_each_kind_of_failed_run_is_counted_under_its_name():
    statuses = ["finished", "diverged", "cut short", "cut short", *["collapsed"] * 3]
    result = planted({"a": 1.0}, statuses)
    assert "7 seeds, 1 diverged, 3 collapsed, 2 cut short" in result.heading()
    counts = {"seeds": 7, "diverged": 1, "cut_short": 2, "collapsed": 3}
    assert counts.items() <= result.as_dict().items()
    assert counts.items() <= result.main_table().rows()[0].items()


def test_a_long_table_is_exported_but_not_put_into_json():
    long = Table({"transition": np.arange(50)}, {"credit": np.ones(50)}, long=True)
    result = planted({"a": 1.0}, tables={"transitions": long})
    assert result.as_dict()["tables"] == {}
    assert result.as_dict()["csv_only"] == ["transitions"]
    assert len(result.to_dataframe("transitions")) == 50


def test_control_characters_do_not_reach_the_terminal(monkeypatch):
    doors = Table({"door": ["\x1b[2J"]}, {"estimate": [1.0]})
    result = planted({"a": 1.0}, summary="\x1b[2J", tables={"doors": doors})
    out = printed(result, 80, monkeypatch)
    assert "\x1b" not in out
    assert out.count("\\x1b[2J") == 2


@pytest.mark.parametrize(
    ("number", "words"),
    [(-0.0, "0"), (9999.7, "10,000"), (1.23456e-7, "1.235e-07"), (np.inf, "–")],
)
def test_numbers_for_people(number, words):
    assert text(number) == words


def test_an_overview_of_settings_is_two_short_tables(groups, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    reports = [probes.share(*groups), probes.values(*groups)]
    print_overview(reports, file := io.StringIO())
    first_words = [line.split()[0] for line in file.getvalue().splitlines() if line]
    assert [first_words.count(word) for word in ("metric", "paired")] == [1, 1]
    assert [first_words.count(word) for word in ("peak_share", "gap")] == [2, 2]
    assert "true_gap" not in first_words  # it is the same in all groups
    assert "In values, the gap is V(peak:1) − V(steady:1)." in file.getvalue()


@pytest.mark.parametrize(
    ("fraction", "words"),
    [(0, "0%"), (0.0004, "0.04%"), (0.2373, "23.7%"), (0.9996, "99.96%"), (1, "100%")],
)
def test_nearly_none_or_all_is_not_rounded_to_it(fraction, words):
    assert percent(fraction) == words
