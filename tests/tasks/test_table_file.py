from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe.tasks import resolve
from tmpb_probe.tasks.table_file import parse_table


@pytest.mark.parametrize(
    "text",
    [
        "calm,jolt\n1.5,0\n2,-8\n,3\n",
        "calm,jolt\r\n1.5,0\r\n\r\n2,−8\r\n,3\r\n,\r\n",
        "TIME;calm;jolt\n0;1,5;0,0\n1;2,0;-8\n2;;3\n;;\n",
        "Study 4, second week\n\n calm \tjolt\n1.5\t0\n2\t-8\n\t3\n",
        "calm\tjolt\n1,5\t0\n2\t-8\n\t3\n",
        '"calm","jolt"\n"1,5","0"\n"2","-8"\n"","3"\n',
        ",calm,jolt\n0,1.5,0\n1,2,-8\n2,,3\n",
        "Rewards;;\n2026;;\n;calm;jolt\n;1,5;0\n;2;-8\n;;3\n",
        "Time step,calm,jolt\n1,1.5,0\n2,2,–8\n3,,3\n",
        "calm|jolt|\n1.5|0|\n2|-8e0|\n|+3|\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert parse_table(text) == {"calm": [1.5, 2], "jolt": [0, -8, 3]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n", "line 3, column 3.*3 fields under 2"),
        ("a,b\n1,2\n3,\n5,6\n", "line 3, column 2.*write 0"),
        ("a,b\n1,2\n3,nan\n", "line 3, column 2"),
        ("a,b\n1,oops\n3,4\n", "line 2, column 2"),
        ("a,b\nNaN,NaN\n3,4\n", "line 2, column 1"),
        ("a,b\n$2,(9)\n3,4\n", "line 2, column 1"),
        ("step,a,b\n,pts,eur\n1,3,4\n", "line 2"),
        ("1,2\n3,4\n", "door names"),
        ("a,a\n1,2\n", "second door"),
        ("a,b\n1,\n", "no rewards"),
        ("step,a\n1,1\n3,1\n", "line 3, column 1"),
        ("a;b\n1.250;2\n", "decimal or thousands"),
        ("a;b\n1,5;2.5\n", "decimal mark"),
        ("a\n1\n\n2\n", "line 3"),
        ("a,b\n1,1e999\n", "line 2, column 2"),
        ("", "no row"),
    ],
)
def test_a_malformed_table_is_refused_with_its_place(text, cause):
    with pytest.raises(tp.BadInput, match=cause):
        parse_table(text)


@given(st.text('ab t,;\t"\n\r.-0123e|', max_size=40) | st.text(max_size=20))
def test_any_text_gives_a_table_or_a_clear_error(text):
    Path("any.csv").write_text(text, encoding="utf-8")
    with suppress(tp.BadInput):
        assert resolve("any.csv").state_count > 0


@given(
    st.lists(
        st.lists(st.integers(-9999, 9999), min_size=1, max_size=5),
        min_size=2,
        max_size=4,
    ),
    st.sampled_from(",;\t"),
)
def test_a_written_table_reads_back(columns, separator):
    table = {
        f"door {k}": [cents / 100 for cents in column]
        for k, column in enumerate(columns)
    }
    rows = [
        [str(c[t]) if t < len(c) else "" for c in table.values()]
        for t in range(max(map(len, columns)))
    ]
    assert parse_table("\n".join(map(separator.join, [list(table), *rows]))) == table


def test_the_two_door_table_equals_the_built_in_task(run):
    rows = [f"2;{reward}" for reward in (0, 0, 10, 0, 0, 0, 0, 0, 0, 6)]
    Path("doors.csv").write_text(
        "\n".join(["steady;peak", *rows]), encoding="utf-8-sig"
    )
    tp.record(task="doors.csv", episodes=200, out="a.h5")
    Path("doors.csv").unlink()
    assert_same_arrays(tp.load("a.h5"), run)
    # Σ 2γᵗ, and 10γ² + 6γ⁹
    assert run["true_value"][[0, 10]] == pytest.approx(
        [2 * (1 - 0.95**10) / 0.05, 10 * 0.95**2 + 6 * 0.95**9]
    )
