import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from cuewise import read_trials

CLEAN = """observer,condition,x,response
001,Grün,1.5,2
001,A,-0.25,
NA,A,1234.5,4
NA,Grün,0.001,5
"""
EXPECTED = pd.DataFrame(
    {
        "observer": ["001", "001", "NA", "NA"],
        "condition": ["Grün", "A", "A", "Grün"],
        "x": [1.5, -0.25, 1234.5, 0.001],
        "response": [2, np.nan, 4, 5],
        "file": "trials",
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs and commas": SEMICOLONS.replace(";", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "titles": "Slant study, pilot\nExported 2024-01-02,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "minus sign": CLEAN.replace("-", "−"),
    "repeated header": CLEAN.replace("NA,A", "observer,condition,x,response\nNA,A"),
    **{blank: CLEAN.replace(",\n", f",{blank}\n") for blank in ("null", "NaN", "NA", "None")},
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("columns", [None, ["observer", "response"]])
def test_variants_read_as_the_clean_file(name, columns, write):
    pd.testing.assert_frame_equal(read_trials(write(VARIANTS[name]), columns=columns), EXPECTED)


def test_asked_columns_mark_the_header_and_keep_their_spelling(write):
    path = write("lab,room,day,time\n" + CLEAN.replace("response", " RESPONSE"))
    pd.testing.assert_frame_equal(read_trials(path, columns=["x", "response"]), EXPECTED)


def test_files_may_differ_in_columns_and_formats(write, tmp_path):
    write("Trial,x,extra\n1,0.5,a\n", "s1.csv"), write("x;trial\n1,5;2\n", "s2.csv"), write("junk", "~$s1.csv")
    expected = pd.DataFrame({"Trial": [1, 2], "x": [0.5, 1.5], "extra": ["a", None], "file": ["s1", "s2"]})
    pd.testing.assert_frame_equal(read_trials(str(tmp_path / "*.csv")), expected)
    paths = [write(f"x,file\n1,{folder}.png\n", f"{folder}/data.csv") for folder in "ab"]
    assert read_trials(paths).source_file.tolist() == ["a/data.csv", "b/data.csv"]


def test_labels_stay_labels(write):
    table = read_trials(write("subject,who,block,ok\n1,NA,01,True\nNA,NA,02,FALSE\n"))
    assert table.to_numpy().tolist() == [["1", "NA", "01", 1, "trials"], ["NA", "NA", "02", 0, "trials"]]
    assert read_trials(write("condition,x\nAV,1\nav,2\n"), columns=["condition"]).condition.tolist() == ["AV", "av"]


def test_rows_are_filtered_before_numbers_are_checked(write):
    path = write("kind,level,x\nintro,,press space\ntrial,1.0,3\ntrial,2,4\ntrial,3,5\n")
    assert read_trials(path, where={"Kind": "trial", "level": [1, "2"]}, numeric=["x"]).x.tolist() == [3, 4]
    with pytest.raises(ValueError, match="No row has 'Trial' in column 'kind', which holds 'intro', 'trial'"):
        read_trials(path, where={"kind": "Trial"})


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("title\n\na,x\n" + "k,1\n" * 5 + "k,1.5x\n", {}, r"trials.csv, row 9: column 'x' has '1.5x'"),
        ("a,x\nk,1\nk,oops\n", {"numeric": ["x"]}, "row 3: column 'x' has 'oops'"),
        ("a\tx\nk\t1,234\nk\t2,500\n", {}, "row 2.*decimal="),
        ("a;x\n" + "k;1,5\n" * 3 + "k;2,5\nk;0.5\n", {}, "row 6.*decimal mark"),
        ("a,x\nk,1\nk,1\nk,1\nk,1,5\n", {}, "row 5 has 3 cells"),
        ("a,x,y\nk,1,2\nk,1\nk,1,2\nk,1,2\n", {}, "row 3 has 2 cells"),
        ('a,x\nk,1\nk,"2\nk,3\n', {}, "never closed"),
        ("a,b,x\nk,l,1\nk,l,2\nTotal,,3\n", {}, "row 4 sums up"),
        ("1,2\n3,4\n", {}, "no row of column names"),
        ("a,x\n", {}, "no trials"),
        ("", {}, "empty"),
        (bytes(range(256)) * 3 + b"\0", {}, "not text"),
        ("a,x,x\nk,1,2\n", {"columns": ["x"]}, "2 columns called 'x'"),
        ("a,x\nk,1\n", {"columns": ["x", "y"]}, "no column 'y'.*'a', 'x'"),
    ],
)
def test_faults_name_their_cause(content, options, message, write):
    with pytest.raises(ValueError, match=message):
        read_trials(write(content), **options)


def test_an_unclear_decimal_mark_can_be_named(write):
    path = write("a\tx\nk\t1,234\n")
    assert [read_trials(path, decimal=mark).x[0] for mark in ",."] == [1.234, 1234]


def test_missing_repeated_and_large_files_are_refused(write, tmp_path):
    with pytest.raises(FileNotFoundError, match="No file matches"):
        read_trials(tmp_path / "*.csv")
    path = write(CLEAN)
    with pytest.raises(ValueError, match="listed twice"):
        read_trials([path, str(tmp_path / "*.csv")])
    with path.open("ab") as file:
        file.truncate(101 * 10**6)
    with pytest.raises(ValueError, match="101 MB, and the limit is 100 MB"):
        read_trials(path)


def test_excel(tmp_path, write):
    pytest.importorskip("python_calamine")
    path, trials = tmp_path / "trials.xlsx", EXPECTED.drop(columns="file")
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"setting": ["distance"], "value": [57]}).to_excel(book, sheet_name="notes", index=False)
        trials.to_excel(book, sheet_name="data", index=False, startrow=3, startcol=1)
        book.sheets["data"]["A1"] = "A title"
    pd.testing.assert_frame_equal(read_trials(path, columns=["x"]), EXPECTED)
    pd.testing.assert_frame_equal(read_trials(path, sheet="data"), EXPECTED)
    with pytest.raises(ValueError, match=r"'notes', 'data'.*sheet="):
        read_trials(path)
    with pytest.raises(ValueError, match="not a readable Excel"):
        read_trials(write(CLEAN, "text.xlsx"))


@pytest.mark.parametrize("layout", ["vectors", "struct", "struct array", "table v7", "table v7.3"])
def test_matlab(layout, tmp_path):
    matio = pytest.importorskip("matio")
    path, trials = tmp_path / "trials.mat", EXPECTED.drop(columns="file")
    fields = {
        name: values.to_numpy() if name in ("x", "response") else values.to_numpy(object)
        for name, values in trials.items()
    }
    if layout.startswith("table"):
        matio.save_to_mat(
            str(path), {"T": trials.astype({"observer": "string", "condition": "string"})}, version=layout[6:]
        )
    elif layout == "struct array":
        savemat(
            path, {"trial": np.array(list(zip(*fields.values(), strict=True)), [(name, object) for name in fields])}
        )
    else:
        fields["levels"] = np.arange(9.0)
        savemat(path, fields if layout == "vectors" else {"exp": {"data": fields, "seed": 3}})
    pd.testing.assert_frame_equal(read_trials(path), EXPECTED)


def test_matlab_scalars_matrices_and_faults(tmp_path, write):
    pytest.importorskip("matio")
    path = tmp_path / "s.mat"
    savemat(path, {"who": "JK", "yes": [1, 0, 1], "rt": [0.5, 0.25, 1], "noise": np.arange(6.0).reshape(3, 2)})
    assert read_trials(path).iloc[1].to_dict() == {
        "who": "JK",
        "yes": 0,
        "rt": 0.25,
        "noise1": 2,
        "noise2": 3,
        "file": "s",
    }
    savemat(path, {"x": np.arange(100), "rt": np.arange(100), "yes": np.arange(99)})
    with pytest.raises(ValueError, match="different lengths"):
        read_trials(path)
    savemat(path, {"practice": {"x": [1, 2]}, "main": {"x": [3, 4]}})
    with pytest.raises(ValueError, match="variable="):
        read_trials(path)
    assert read_trials(path, variable="main").x.tolist() == [3, 4]
    with pytest.raises(ValueError, match="not a readable MATLAB"):
        read_trials(write(CLEAN, "text.mat"))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.sampled_from([",.", ";,", "\t."]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("numbers") / "trials.csv"
    pd.DataFrame({"label": "k", "x": values}).to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert read_trials(path, numeric=["x"]).x.tolist() == values


@given(st.text(st.sampled_from('a1,;."\n\r\t -'), max_size=40))
def test_any_text_gives_a_table_or_an_error_that_names_the_file(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("noise") / "trials.csv"
    path.write_text(content)
    try:
        outcome = read_trials(path).file[0]
    except ValueError as error:
        outcome = str(error)
    assert "trials" in outcome


def test_files_from_psychopy_and_jspsych(data_folder):
    psychopy = read_trials(data_folder / "raw" / "psychopy.csv")
    assert (len(psychopy), psychopy.columns[0], psychopy.participant[0]) == (178, "delay", "p12_base_02_cont")
    assert len(read_trials(data_folder / "raw" / "psychopy.csv", where={"isTrial": "trial"})) == 150
    assert len(read_trials(data_folder / "raw" / "jspsych.csv")) == 500
    responses = read_trials(data_folder / "raw" / "jspsych.csv", where={"event": "response"})
    assert responses.key_press.value_counts().to_dict() == {38: 124, 40: 116}


@pytest.mark.parametrize("name", ["saccades", "heading-conflicts", "pulses", "electricity"])
def test_clean_public_files_read_as_in_pandas(name, data, data_folder):
    table = read_trials(data_folder / f"{name}.csv").drop(columns="file")
    pd.testing.assert_frame_equal(table, data(name), check_dtype=False)
