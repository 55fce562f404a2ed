import io
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe.tasks.lookup import resolve
from tmpb_probe.tasks.table_file import parse_table

CALM_AND_JOLT = {"calm": (1.5, 2), "jolt": (0, -8, 3)}


def from_file(text):
    Path("table.csv").write_bytes(text.encode())
    return resolve("table.csv").table


def from_frame(text):
    return resolve(pd.read_csv(io.StringIO(text))).table


both_ways = pytest.mark.parametrize("read", [from_file, from_frame])


@both_ways
@pytest.mark.parametrize(
    "text",
    [
        "calm,jolt\n1.5,0\n2,-8\n,3\n",
        "calm,jolt\r\n1.5,0\r\n\r\n2,−8\r\n,3\r\n,\r\n",
        '"calm","jolt"\n"1,5","0"\n"2","-8"\n"","3"\n',
        '"","calm","jolt"\n"1",1.5,0\n"2",2,-8\n"3",NA,3\n',
        '"","X","calm","jolt"\n"1",1,1.5,0\n"2",2,2,-8\n"3",3,NA,3\n',
        ",calm,jolt\n0,1.5,0\n1,2,-8\n2,,3\n",
        ",Unnamed: 0,calm,jolt\n0,0,1.5,0\n1,1,2,-8\n2,2,,3\n",
        ",step,calm,jolt\n4,1,1.5,0\n9,2,2,-8\n11,3,NaN,3\n",
        "Time step,calm,jolt\n1,1.5,0\n2,2,–8\n3,,3\n",
        "minute,calm,jolt\n1,1.5,0\n2,2,-8\n3,,3\n",
        "day,calm,jolt\n1,1.5,0\n2,2,-8\n3,,3\n",
        "time (s),calm,jolt\n0,1.5,0\n30,2,-8\n60,,3\n",
        "time,calm,jolt\n0:00,1.5,0\n0:30,2,-8\n1:00,,3\n",
        "Step No,calm,jolt\n1.0,1.5,0\n2.0,2,-8\n3.0,,3\n",
        "stepIndex,calm,jolt\nt1,1.5,0\nt2,2,-8\nt3,,3\n",
        "calm,step,jolt\n1.5,1,0\n2,2,-8\n,3,3\n",
        "calm,jolt,#\n1.5,0,1\n2,-8,2\n,3,3\n",
        "calm,jolt,notes\n1.5,0,see day 2\n2,-8,\n,3,3\n",
        'calm,jolt,why\n1.5,0,\n2,-8,"the shock; 2 mA, brief"\n,3,relief\n',
        "Comment,calm,jolt\nstart,1.5,0\nshock,2,-8\nend,,3\n",
        "phase,t,calm,jolt\nearly,1,1.5,0\nearly,2,2,-8\nlate,3,,3\n",
        "door,step,reward\ncalm,1,1.5\ncalm,2,2\njolt,1,0\njolt,2,-8\njolt,3,3\n",
        "reward,t,Door\n2,1,calm\n3,2,jolt\n0,0,jolt\n1.5,0,calm\n-8,1,jolt\n",
        "epoch,calm,jolt\n1,1.5,0\n2,2,-8\n3,,3\n",
        "pain,group\n1.5,calm\n2,calm\n0,jolt\n-8,jolt\n3,jolt\n",
        "door,reward\ncalm,1.5\njolt,0\ncalm,2\njolt,-8\njolt,3\n",
        "group,minute,pain\ncalm,5,1.5\ncalm,10,2\njolt,5,0\njolt,10,-8\njolt,15,3\n",
        ",step,variable,value\n0,1,calm,1.5\n1,2,calm,2\n2,3,calm,\n"
        "3,1,jolt,0\n4,2,jolt,-8\n5,3,jolt,3\n",
    ],
)
def test_a_table_reads_the_same_in_every_layout(read, text):
    table = read(text)
    assert table == CALM_AND_JOLT
    assert list(table) == ["calm", "jolt"]


@pytest.mark.parametrize(
    "text",
    [
        "TIME;calm;jolt\n0;1,5;0,0\n1;2,0;-8\n2;;3\n;;\n",
        "Study 4, second week\n\n calm \tjolt\n1.5\t0\n2\t-8\n\t3\n",
        "calm\tjolt\n1,5\t0\n2\t-8\n\t3\n",
        "Rewards;;\n2026;;\n;calm;jolt\n;1,5;0\n;2;-8\n;;3\n",
        "calm|jolt|\n1.5|0|\n2|-8e0|\n|+3|\n",
        "calm,jolt\n1.5,0\n2,-8,the shock\n,3\n",
        "Session;7\ndoor;step;reward\ncalm;1;1,5\ncalm;2;2\njolt;1;0\njolt;2;-8\n"
        "jolt;3;3\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert from_file(text) == CALM_AND_JOLT


@both_ways
@pytest.mark.parametrize("name", ["growing", "sometimes", "steeper", "industrial"])
def test_a_door_that_counts_is_not_an_index(read, name):
    assert read(f"{name},flat\n1,2\n2,2\n3,2\n") == {name: (1, 2, 3), "flat": (2, 2, 2)}


@both_ways
def test_doors_may_have_names_that_other_columns_have(read):
    assert list(read("first,second\n2,1\n2,2\n")) == ["first", "second"]
    assert list(read("step,day,night\n1,2,0\n2,2,0\n")) == ["day", "night"]
    assert list(read("trial,control\n3,1\n0,1\n3,1\n")) == ["trial", "control"]
    assert list(read("first,second,third\n5,1,0\n5,2,0\n")) == [
        "first",
        "second",
        "third",
    ]
    assert list(read("step,up,a,b\n1,1,0,0\n2,2,0,0\n3,3,0,0\n")) == ["up", "a", "b"]
    assert list(read("up,a,b\n2,0,0\n3,0,0\n4,0,0\n")) == ["up", "a", "b"]
    assert list(read("arm,leg\n1,5\n1,6\n")) == ["arm", "leg"]


@both_ways
def test_numbered_doors_in_the_long_format(read):
    text = "door,step,reward\n1,1,5\n1,2,6\n2,1,7\n"
    assert read(text) == {"1": (5, 6), "2": (7,)}
    assert read("group,reward\n1,5\n1,6\n2,7\n") == read(text)


@both_ways
@pytest.mark.parametrize(
    "text",
    [
        "sure,risky\n2,30@0.05\n1,12@25% -4@1/2\n",
        'sure,risky\n2,"30 @ 0,05"\n1,"−4@0,5 12@25 %"\n',
        "door,step,reward,probability\nsure,1,2,\nsure,2,1,1\nrisky,1,30,0.05\n"
        "risky,2,12,0.25\nrisky,2,-4,0.5\n",
    ],
)
def test_gambles_read_as_they_do_in_a_dict(read, text):
    table = {"sure": [2, 1], "risky": ["30@0.05", "12@0.25 -4@0.5"]}
    assert read(text) == resolve(table).table


@both_ways
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "(line 3|row 1), column 2.*write 0"),
        ("a,b\n1,NA\n3,4\n", "column 2.*write 0"),
        ("a,b\nNaN,NaN\n3,4\n", "(line 2|row 0), column 1"),
        ("a,b\n1,oops\n3,4\n", "(line 2|row 0), column 2.*oops"),
        ("a,b\n1,2\noops,4\n5,6\n", "column 1.*oops"),
        ("a,b\n$2,(9)\n3,4\n", "column 1.*not a number"),
        ("a,b\n1,EUR 5\n3,EUR 4\n", "column 2.*not a number"),
        ("a,b\n1,inf\n", "column 2"),
        ("step,a,b\n,pts,eur\n1,3,4\n", "line 2|row 0"),
        ("a,b\n1,\n", "no rewards"),
        ("a,,b\n1,2,3\n", "column 2.*no name"),
        ("step,a\n1,1\n3,1\n", "column 1.*count up by 1"),
        ("time,a\n0,1\n30,1\n90,1\n", "count up by 30"),
        ("t,a\n3,10\n10,6\n", "count up by 1"),
        ("minute,a,b\n1,1,1\n2,1,1\n5,1,1\n", "a door or the steps"),
        ("day,night\n1,0\n2,0\n3,0\n", "a door or the steps"),
        ("x,y,z\n1,0,0\n2,0,0\n3,0,0\n", "a door or the steps"),
        ("step,time since onset,a\n1,0,1\n2,30,1\n", "a door or the steps"),
        ("sure,risky\n2,win 30\n", "'win 30' is not a number"),
        ("big step,flat\n1,0\n2,0\n3,0\n", "a door or the steps"),
        ("sure,win,win probability\n2,30,0.05\n", "30@0.05"),
        ("a,b\n2,30@-0.1\n", "(line 2|row 0), column 2.*below 0"),
        ("a,b\n2,1\n2,3@0.7 4@0.6\n", "(line 3|row 1), column 2.*sum to 1.3"),
        ("a,b\n2,30@5\n", "column 2.*5%"),
        ("a,b\n2,30@\n", "column 2.*not a gamble"),
        ("door,1,2,3\nsteady,2,2,2\npeak,0,0,10\n", "(?s)each row.*step,steady,peak"),
        (",t1,t2\nsteady,2,2\npeak,0,10\n", "(?s)each row.*step,steady,peak"),
        ("steady,2,2,2\npeak,0,0,10\n", "(?s)each row.*step,steady,peak"),
        ("door,t1,t2\nd1,2,2\nd2,0,10\n", "(?s)each row.*step,steady,peak"),
        ("door,t1,t2\n1,2,2\n2,0,10\n", "each row"),
        ("t1,t2,condition\n2,2,steady\n0,10,peak\n", "each row"),
        (",group,t1,t2\n0,steady,2,2\n1,peak,0,10\n", "each row"),
        ("door,pain\n1,3\n1,4\n2,5\n", "header door,step,reward"),
        ("door,step,reward\na,1,2\na,1,3\n", "step 1 twice"),
        ("door,step,reward\na,1,2\na,3,3\n", "step 3 follows step 1"),
        ("door,step,reward\na,1,2\nb,2,3\n", "'b' starts at step 2"),
        ("door,step,reward\na,1,2\n,2,3\n", "no door"),
        ("door,step,reward,cost\na,1,2,1\n", "'cost'.*remove it"),
        ("pain,hand\n1,a\n2,a\n3,b\n", "could name the doors"),
        ("Zeitpunkt,a,b\n1,2,0\n2,2,5\n3,2,0\n", "a door or the steps"),
        (",i,a,b\n0,0,2,0\n1,1,2,5\n2,2,2,0\n", "a door or the steps"),
        ("day,a,b\n1,2,0\n3,2,5\n7,2,0\n", "a door or the steps"),
        ("index,step,a,b\n4,1,2,0\n1,2,2,5\n", "'index'.*remove it"),
        ("trial,step,a,b\n1,1,2,0\n1,2,2,5\n", "'trial'.*remove it"),
        ("Subject ID,step,a,b\n7,1,2,0\n7,2,2,5\n", "'Subject ID'.*remove it"),
        ("path,trial,pain\n1,1,2\n1,2,2\n2,1,0\n2,2,5\n", "a door or the steps"),
        ("condition,pain\n1,3\n1,4\n2,5\n2,6\n", "header door,step,reward"),
        ("sure,win,p\n2,30,0.05\n", "30@0.05"),
        ("t1,t2,t3\n2,2,2\n0,0,10\n", "each row were a door"),
    ],
)
def test_a_malformed_table_is_refused_with_its_place(read, text, cause):
    with pytest.raises(tp.BadInput, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n", "line 3, column 3.*3 fields under 2"),
        ("1,2\n3,4\n", "door names"),
        ("a,a\n1,2\n", "second door"),
        ("a;b\n1.250;2\n", "decimal or thousands"),
        ("a;b\n1,5;2.5\n", "decimal mark"),
        ("a\n1\n\n2\n", "line 3"),
        ("a,b\n1,2\n\nc,d,e\n3,4,5\n", "line 4"),
        ("a,b\n1,1e999\n", "line 2, column 2"),
        ("a\n" + "1\n" * 1_000_001, "limit"),
        ("", "no row"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_file_is_refused_with_its_place(text, cause):
    with pytest.raises(tp.BadInput, match=cause):
        from_file(text)


def test_an_index_of_a_frame_counts_only_if_it_says_something():
    wide = pd.DataFrame({"step": [1, 2, 3], "calm": [1.5, 2, None], "jolt": [0, -8, 3]})
    long = wide.melt("step", var_name="door", value_name="reward")
    assert resolve(wide.set_index("step")).table == CALM_AND_JOLT
    assert resolve(wide.set_axis([7, 3, 12])).table == CALM_AND_JOLT
    assert resolve(long.set_index(["door", "step"])).table == CALM_AND_JOLT
    assert resolve(wide.to_dict("list")).table == CALM_AND_JOLT
    assert resolve(long.to_dict("list")).table == CALM_AND_JOLT
    with pytest.raises(tp.BadInput, match="each row were a door"):
        resolve(wide.set_index("step").T)


def test_a_dict_may_have_a_door_named_step():
    assert resolve({"step": [0, 0, 5], "ramp": [1, 2, 3]}).doors == ("step", "ramp")


def test_a_file_named_as_a_built_in_task_is_read():
    Path("two-door").write_text("a,b\n1,2\n")
    run = tp.record(task=Path("two-door"), episodes=5)
    assert list(run.doors) == ["a", "b"]
    assert "--task ./two-door" in run.header.command


@given(st.text('ab t,;\t"\n\r.-0123e|@%', max_size=40) | st.text(max_size=20))
def test_any_text_gives_a_table_or_a_clear_error(text):
    with suppress(tp.BadInput):
        assert from_file(text)


@given(
    st.lists(
        st.sampled_from(["door", "step", "reward", "p", "day", "#", "", "a", "note"]),
        min_size=1,
        max_size=4,
    ),
    st.lists(st.lists(st.sampled_from(["1", "2", "x", "", "1@.5"]), max_size=4)),
)
def test_any_columns_give_a_table_or_a_clear_error(names, rows):
    with suppress(tp.BadInput):
        assert parse_table("\n".join(map(",".join, [names, *rows]))).doors


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.integers(-9999, 9999), min_size=1, max_size=5),
        min_size=2,
        max_size=4,
    ),
    st.sampled_from(",;\t"),
)
def test_what_pandas_writes_reads_back(columns, separator):
    table = {
        f"door {k}": tuple(cents / 100 for cents in column)
        for k, column in enumerate(columns)
    }
    wide = pd.DataFrame({door: pd.Series(cells) for door, cells in table.items()})
    long = wide.reset_index(names="step").melt("step").sample(frac=1, random_state=0)
    for frame in (wide, long):
        assert resolve(frame).table == table
        assert from_file(frame.to_csv(sep=separator)) == table
        assert from_file(frame.to_csv(sep=";", decimal=",", index=False)) == table


def test_the_two_door_table_equals_the_built_in_task(run):
    rows = [f"2;{reward}" for reward in (0, 0, 10, 0, 0, 0, 0, 0, 0, 6)]
    text = "\n".join(["steady;peak", *rows])
    Path("doors.csv").write_text(text, encoding="utf-8-sig")
    tp.record(task="doors.csv", episodes=200, out="a.h5")
    Path("doors.csv").unlink()
    assert_same_arrays(tp.load("a.h5"), run)
    steady = 2 * (1 - 0.95**10) / 0.05
    peak = 10 * 0.95**2 + 6 * 0.95**9
    assert run["true_value"][[0, 10]] == pytest.approx([steady, peak])


def test_a_column_of_totals_is_no_door():
    with pytest.raises(tp.BadInput, match="add up the doors"):
        tp.record(task=pd.DataFrame({"a": [5, 2], "b": [0, 4], "Total": [5, 6]}))
