"""Columns from paths, and the steps that prepare a table. All data are made up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuewise import read_trials


@pytest.fixture
def study(write, tmp_path):
    """Write a file of two trials under each name, and give a pattern for them all."""

    def study(*names):
        for number, name in enumerate(names):
            write(f"key,rt\nf,0.{number}1\nj,0.{number}2\n", name)
        return str(tmp_path / "**" / "*.csv")

    return study


def by_file(table):
    return table.drop(columns=["key", "rt", "file"])[::2].to_dict("list")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["sub-01/beh/sub-01_task-tilt_run-1_beh.csv", "sub-02/beh/sub-02_task-tilt_run-2_beh.csv"],
            {"sub": ["01", "02"], "task": ["tilt", "tilt"], "run": [1, 2]},
        ),
        (["sub-01/ses-a/data.csv", "sub-02/ses-a/data.csv"], {"sub": ["01", "02"], "ses": ["a", "a"]}),
        (["sub-01/data.csv"], {"sub": ["01"]}),
        (["subject-1.csv", "subject-2.csv"], {"subject": [1, 2]}),
        (["ann/data.csv", "bo/data.csv"], {"folder": ["ann", "bo"]}),
        (["old/ann/raw/a.csv", "young/bo/raw/a.csv"], {"folder_1": ["old", "young"], "folder_2": ["ann", "bo"]}),
        (["pilot-study_a.csv", "pilot-study_b.csv"], {}),
        (["rt-1.csv", "rt-2.csv"], {}),
    ],
)
def test_keys_and_folders_need_no_option(names, expected, study):
    assert by_file(read_trials(study(*names))) == expected


@pytest.mark.parametrize(
    "fields", ["{who}_day{day}.csv", "{who}_DAY{day}", "{who}_*{day:d}.csv", "lab/{who}_day{day}.*"]
)
def test_fields(fields, study):
    table = read_trials(study("lab/p_a_day1.csv", "lab/q_day12.csv"), fields=fields)
    who = ["p" if "*{" in fields else "p_a", "q"]
    assert by_file(table) == {"who": who, "day": [1, 12]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("{who}-{day}", "'a_day1.csv' does not fit"),
        ("{rt}_day1", "own column 'rt'"),
        ("a_day1", "needs a field"),
        ("{who", "not paired"),
        ("{who}{day}", "nothing between"),
        ("{who.__class__}", "cannot have"),
        ("{a}_" * 9, "8 fields"),
    ],
)
def test_bad_fields(fields, message, study):
    with pytest.raises(ValueError, match=message):
        read_trials(study("a_day1.csv"), fields=fields)


def test_a_copy_is_refused_by_name(write):
    paths = [write("x\n1\n", "s1.csv"), write("x\n2\n", "s2.csv"), write("x\n1\n", "s1 (1).csv")]
    with pytest.raises(ValueError, match=r"s1 \(1\).csv and .*s1.csv are the same"):
        read_trials(paths)


def test_bids_participants_are_joined_and_are_no_trials(study, write):
    pattern = study("sub-01_beh.csv", "sub-02_beh.csv")
    people = write("participant_id,age,group\nsub-02,n/a,b\nsub-03,9,b\nsub-01,31,a\n", "participants.csv")
    table = read_trials(pattern, join=people)
    np.testing.assert_array_equal(table.age, [31, 31, np.nan, np.nan])
    assert list(table) == ["key", "rt", "sub", "participant_id", "age", "group", "file"]
    assert read_trials(pattern, join=people, where={"Group": "b"})["sub"].tolist() == ["02", "02"]


def test_keys_match_as_numbers_and_labels_do(write):
    trials = write("Subject,cue,level\n01,Left,0.30\n2,left,1\n2,,1\n")
    people = pd.DataFrame({"age": [20, 10]}, pd.Index([2.0, 1.0], name="subject"))
    cues = write("CUE;level;code\nLEFT;1;b\nleft;0,3;a\n;1;c\n", "cues.csv")
    table = read_trials(trials, join=[people, cues], derive={"x": "age * level"}, recode={"code": {"a": "A"}})
    assert table[["Subject", "x", "code"]].to_numpy().tolist() == [["01", 3, "A"], ["2", 20, "b"], ["2", 20, "c"]]


@pytest.mark.parametrize(
    ("people", "message"),
    [
        ("who,age\nann,1\n", "no row for who 'bo'; who ''"),
        ("who,age\nann,1\nbo,2\nAnn,3\n", "row 4 has who 'Ann', as an earlier"),
        ("name,age\nann,1\n", "shares no column"),
    ],
)
def test_bad_joins(people, message, write):
    with pytest.raises(ValueError, match=message):
        read_trials(write("who,x\nann,1\nbo,2\n,3\n"), join=write(people, "people.csv"))


def test_rows_that_are_left_out_need_no_key(write):
    people = write("who,age\nann,1\n", "people.csv")
    assert read_trials(write("who,x\nann,1\nbo,2\n"), join=people, where={"x": 1}).age.tolist() == [1]


@pytest.mark.parametrize(
    ("cells", "codes", "expected"),
    [
        (["f", "j", "k"], {"f": "left", "j": "right"}, ["left", "right", "k"]),
        (["f", "j", "f"], {"f": 0, "j": True}, [0, 1, 0]),
        (["1", "2", "3"], {1: 2, "2": 1}, [2, 1, 3]),
        (["38,0", "40", "38"], {38: "0.5", 40: "1"}, [0.5, 1, 0.5]),
        (["Left", "LEFT", "right"], {"left": -1, "RIGHT": 1}, [-1, -1, 1]),
        (["A", "a", "A"], {"A": "strong"}, ["strong", "a", "strong"]),
        (["space", "", "space"], {"space": 1, None: 0}, [1, 0, 1]),
        (["['f']", "['j']", "['f']"], {"f": 0, "j": 1}, [0, 1, 0]),
        (["1", "-99", "2"], {-99: None}, [1, np.nan, 2]),
    ],
)
def test_recode(cells, codes, expected, write):
    path = write("n;key\n" + "".join(f"1;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(read_trials(path, recode={"KEY": codes}).KEY, expected)


def test_later_steps_see_the_new_values(write):
    recode = {"key": {"f": 0, "j": 1}, "side": {1: "right", -1: "left"}}
    path, derive = write("key,x\nf,1\nj,2\nj,-3\n"), {"side": "sign(x * key)"}
    assert read_trials(path, recode=recode, derive=derive, where={"key": 1, "side": "left"}).x.tolist() == [-3]
    with pytest.raises(ValueError, match=r"recode has 'k' for column 'key', but no row has that.*holds 'f'"):
        read_trials(path, recode={"key": {"f": 0, "k": 1}})
    with pytest.raises(ValueError, match="old and new values"):
        read_trials(path, recode={"f": 0})


@pytest.mark.parametrize(
    ("header", "stack", "levels"),
    [
        ("who;A;V", {"y": {"cue": ["A", "V"]}}, ["A", "V"]),
        ("who;y_A;Y_V", {"y": "y_{cue}"}, ["A", "V"]),
        ("who;-0,5;2", {"y": "{cue}"}, [-0.5, 2]),
    ],
)
def test_stack(header, stack, levels, write):
    table = read_trials(write(f"{header}\nann;1,5;2\nbo;3;\n"), stack=stack).drop(columns="file")
    expected = pd.DataFrame({"who": ["ann", "ann", "bo", "bo"], "cue": levels * 2, "y": [1.5, 2, 3, np.nan]})
    pd.testing.assert_frame_equal(table, expected)


def test_several_values_and_fields_are_stacked_as_in_pandas(write):
    rng = np.random.default_rng(0)
    names = [f"{value}_{cue}_{level}" for value in "kn" for cue in "AV" for level in (1, 2)]
    wide = pd.DataFrame(rng.integers(0, 99, (30, 8)), columns=rng.permutation(names)).assign(who=range(30))
    table = read_trials(write(wide.to_csv(index=False)), stack={name: name + "_{cue}_{level}" for name in "kn"})
    expected = pd.wide_to_long(wide, ["k", "n"], "who", "cell", sep="_", suffix=".+").sort_index()
    assert table.sort_values(["who", "cue", "level"])[["k", "n"]].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        ({"y": "z_{cue}"}, "no column of .* fits"),
        ({"y": {"cue": ["A", "B"]}}, "no column 'B' to stack"),
        ({"who": {"cue": ["A"]}}, "would replace the column 'who'"),
        ({"y": "y_{cue}", "z": "z_{level}"}, "the same fields"),
        (["A"], "which columns"),
    ],
)
def test_bad_stacks(stack, message, write):
    with pytest.raises(ValueError, match=message):
        read_trials(write("who,A,V\nann,1,2\n"), stack=stack)


ROWS = ["k,1,2.5", "l,007,3", "k,,NA", '"m,n",2,1', "k,3,4", "k,1,2.5", "", "k,1", 'k,"1,5",2', "Mean,,2", "a,b,x"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.lists(st.sampled_from(ROWS[:5] * 8 + ROWS), min_size=1, max_size=8), min_size=2, max_size=4))
def test_files_that_are_read_together_give_what_each_does_alone(tmp_path_factory, files):
    """Titles of different heights keep them from being read as one."""

    def outcome(n_titles):
        folder = tmp_path_factory.mktemp("files")
        for number, rows in enumerate(files):
            title = f"Observer{number}\n" * n_titles(number)
            (folder / f"s{number}.csv").write_text(f"{title}a,b,x\nk,1,{number}\n" + "\n".join(rows))
        try:
            return read_trials(str(folder / "*.csv"), columns=["a", "x"]).to_csv()
        except ValueError as error:
            return str(error).replace(str(folder), "").partition(", row")[0]

    assert outcome(lambda _: 0) == outcome(lambda _: 2) == outcome(lambda number: number)


@pytest.mark.parametrize("title", ["", "A title\n\n"])
def test_among_many_files_each_keeps_its_rows_and_its_decimal_mark(title, write):
    paths = [write(f"{title}n;x\n{number};1.5\n{number};1.250\n", f"s{number}.csv") for number in range(40)]
    write(title + "n;x\n7;1,5\n7;1.250\n", "s7.csv")
    table = read_trials(paths)
    assert table.file.tolist() == [f"s{number}" for number in table.n]
    assert table.x[1::2].tolist() == [1.25] * 7 + [1250] + [1.25] * 32
    write(title + "n;x\n31;1.5\n31;oops\n", "s31.csv")
    with pytest.raises(ValueError, match=rf"s31.csv, row {5 if title else 3}: column 'x' has 'oops'"):
        read_trials(paths)


def test_what_may_be_a_slip_is_named(write):
    paths = [write("subject,group,phase\n1,a,test\n", "s1.csv"), write("subject,group\n2,a\n", "s2.csv")]
    with pytest.warns(UserWarning, match=r"Every row of 's2.csv' was left out"):
        read_trials(paths, where={"phase": "test"})
    with pytest.raises(ValueError, match="If its 'id' is the trials' 'subject'"):
        read_trials(paths, join=write("id,group,age\n1,a,20\n"))


def test_levels_in_a_header(write):
    assert read_trials(write("who;0,125;0,5\nann;1;2\n"), stack={"k": "{level}"}).level.tolist() == [0.125, 0.5]
    with pytest.raises(ValueError, match="several columns called"):
        read_trials(write("who,1,1,2\nann,1,2,3\n"), stack={"k": "{level}"})


def test_hundreds_of_columns_give_no_warning(write):
    pixels = pd.DataFrame(np.arange(900).reshape(3, 300)).add_prefix("p")
    path, people = write(pixels.to_csv(index=False), "sub-01.csv"), pd.DataFrame({"sub": [1], "age": [20]})
    table = read_trials(path, recode={"p0": {0: 7}}, join=people, derive={"x": "p0 + age"})
    assert list(table) == [*pixels, "sub", "age", "x", "file"]
    assert table.x.tolist() == [27, 320, 620]
