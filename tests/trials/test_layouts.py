"""Notes, joined exports, compression and nested data. All data are made up."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from cuewise import BayesianLogisticClassifier, read_trials

TABLE = pd.DataFrame({"trial": range(1, 9), "key": list("fjfjjjff"), "level": np.arange(8) / 4 + 0.5})
CSV = TABLE.to_csv(index=False, lineterminator="\n")
LINES = CSV.splitlines()
HALVES = [TABLE[:4], TABLE[4:]]


def assert_read(path, expected=TABLE, **options):
    pd.testing.assert_frame_equal(read_trials(path, **options)[list(expected)], expected)


def beside(notes, padding=""):
    return "\n".join(line + notes.get(row, padding) for row, line in enumerate(LINES))


TEXTS = {
    "comments": "".join(f"# setting_{i} : {i}\n" for i in range(400)) + CSV,
    "comment as wide as the table": "# made by me, on Monday, in the lab\n" + CSV,
    "settings": "".join(f"setting {i}: {i}\n" for i in range(40)) + CSV,
    "units": CSV.replace("level\n", "level\n-,,[deg]\n"),
    "bare units": CSV.replace("level\n", "level\n,,ms\n"),
    "notes beyond a gap": beside({1: ",,sleepy", 2: ",,,mean,4"}),
    "notes with a heading": beside({0: ",,Summary,2024", 1: ",,level,1.2"}, ",,,"),
    "notes in the next column": beside({3: ",sneezed"}, ","),
    "psychopy's notes": CSV + "\nextraInfo\nparticipant,p1\nsession,1\n",
    "another order": HALVES[0].to_csv(index=False) + HALVES[1].iloc[:, ::-1].to_csv(index=False),
    "another case": HALVES[0].to_csv(index=False) + HALVES[1].rename(columns=str.upper).to_csv(index=False),
    "another column": HALVES[0].to_csv(index=False) + HALVES[1].assign(rt=1).iloc[:, [0, 3, 1, 2]].to_csv(index=False),
    "bare quotes": CSV.replace("key,", "prompt,key,").replace("f,", "plain,f,").replace("j,", '"press "j", or "k"",j,'),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("columns", [None, ["level"]])
def test_text(name, columns, write):
    assert_read(write(TEXTS[name]), columns=columns)


def test_a_header_in_a_comment(write):
    assert_read(write("# made by NumPy\n# " + CSV.replace(",", " ")))
    assert_read(write("# " + CSV), columns=["trial"])
    assert read_trials(write(CSV.replace("trial", "#"))).columns[0] == "#"


def test_a_note_below_is_named(write):
    with pytest.warns(UserWarning, match="below the table, from row 10"):
        assert_read(write(CSV + "Ended by the observer\n"))


def test_labels_that_are_also_names_make_no_header(write):
    assert len(read_trials(write("left,right,rt\n" + "a,b,1\n" * 5 + "right,left,\n" + "a,b,1\n"))) == 7


def test_a_survey_among_the_trials(write):
    table = read_trials(write('kind,response\nsurvey,"{""age"":""30""}"\n' + "keys,1\nkeys,2\n" * 10))
    assert table.response[:2].tolist() == ['{"age":"30"}', "1"]


@pytest.mark.parametrize(("separator", "version", "slant"), [(";", "1.2", "75,125"), ("\t", "1,25", "75.125")])
def test_a_version_makes_no_thousands(separator, version, slant, write):
    path = write(f"version{separator}slant\n0{version[1:]}{separator}{slant}\n")
    with pytest.raises(ValueError, match="decimal="):
        read_trials(path, columns=["slant"])
    assert read_trials(path, columns=["slant"], decimal=slant[2]).slant[0] == 75.125


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(suffix, module, write):
    assert_read(write(module.compress(CSV.encode()), f"s1.csv.{suffix}"), TABLE.assign(file="s1"))
    with pytest.raises(ValueError, match="not a readable compressed file"):
        read_trials(write(module.compress(CSV.encode())[:-9], f"s1.csv.{suffix}"))


def test_the_limit_holds_after_expansion(write):
    with pytest.raises(ValueError, match="expands to more than 100 MB"):
        read_trials(write(gzip.compress(b"1\n" * 10**6) * 5000, "s1.csv.gz"))


@pytest.mark.parametrize(("name", "kind"), [("a.dta", "a Stata file"), ("a.bin", "a binary"), ("a.zip", "an archive")])
def test_a_binary_file_is_refused_for_what_it_is(name, kind, write):
    TABLE.to_stata(data := io.BytesIO())
    with pytest.raises(ValueError, match=f"is {kind}"):
        read_trials(write(data.getvalue(), name))


PEOPLE = [{"context": {"worker": who}, "data": half.to_dict("records")} for who, half in enumerate(HALVES)]


@pytest.mark.parametrize(
    "content", ["\n".join(map(json.dumps, PEOPLE)), json.dumps(PEOPLE), json.dumps({"a": {"b": PEOPLE}})]
)
@pytest.mark.parametrize("columns", [None, ["level"]])
def test_json_keeps_who(content, columns, write):
    assert_read(
        write(content, "results.txt"), TABLE.assign(**{"context.worker": np.repeat([0, 1], 4)}), columns=columns
    )


def test_a_trials_own_list_stays_in_its_row(write):
    records = [trial | {"mouse": [{"x": 1}, {"x": 2}]} for trial in TABLE.to_dict("records")]
    assert_read(write(json.dumps(records), "a.json"))


def test_an_xls_that_holds_a_zip(write):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("data")
    for (row, column), value in np.ndenumerate(np.vstack([TABLE.columns, TABLE])):
        sheet.write(row, column, value)
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(theme := io.BytesIO(), "w") as archive:
        archive.writestr("theme.xml", "")
    path = write(data.getvalue() + theme.getvalue().ljust(512, b"\0"), "trials.xls")
    assert zipfile.is_zipfile(path)
    assert_read(path)


def test_several_sheets_with_notes(tmp_path):
    pytest.importorskip("python_calamine")
    with pd.ExcelWriter(path := tmp_path / "trials.xlsx", engine="openpyxl") as book:
        for name, half in zip(["Ann", "Bo"], HALVES, strict=True):
            half.to_excel(book, sheet_name=name, index=False)
        for place, value in {"D1": "extraInfo", "D2": "participant:", "F3": "p1", "D9": "session:"}.items():
            book.sheets["Ann"][place] = value
        book.sheets["Bo"]["D3"] = "sneezed"
    for sheet in ("*", ["ann", "Bo"]):
        assert_read(path, TABLE.assign(sheet=["Ann"] * 4 + ["Bo"] * 4), sheet=sheet)
    with pytest.raises(ValueError, match="no sheet 'Cy'"):
        read_trials(path, sheet=["Ann", "Cy"])
    with pytest.raises(ValueError, match="sheet 'Ann', row 2: column 'key' has 'f'"):
        read_trials(path, sheet="*", numeric=["key"])


def cell(*items):
    return np.fromiter(items, object, len(items))


def struct_array(*structs):
    array = np.empty(len(structs), [(name, object) for name in structs[0]])
    for place, struct in enumerate(structs):
        array[place] = tuple(struct.values())
    return array


def vectors(table):
    return {name: cell(*values) if name == "key" else values.to_numpy() for name, values in table.items()}


LAYOUTS = {
    "an empty cell": vectors(TABLE) | {"notes": np.empty((0, 0), object)},
    "parallel structs": {"design": vectors(TABLE[["trial", "level"]]), "answers": vectors(TABLE[["trial", "key"]])},
    "blocks of vectors": {"results": struct_array(*({"history": vectors(half), "time": "noon"} for half in HALVES))},
    "blocks of trials": {"block": struct_array(*({"each": struct_array(*half.to_dict("records"))} for half in HALVES))},
    "trials of structs": {
        "t": struct_array(*({"trial": n, "key": key, "shown": {"level": x}} for n, key, x in TABLE.to_numpy()))
    },
    "a cell with a header": {"results": np.vstack([TABLE.columns, TABLE]).astype(object)},
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("columns", [None, ["key", "level"]])
def test_matlab(name, columns, tmp_path):
    savemat(tmp_path / "trials.mat", LAYOUTS[name])
    assert_read(tmp_path / "trials.mat", columns=columns)


def test_practice_and_main_trials_are_not_put_side_by_side(tmp_path):
    savemat(tmp_path / "a.mat", {"practice": vectors(HALVES[0]), "main": vectors(HALVES[1]) | {"rt": np.ones(4)}})
    with pytest.raises(ValueError, match="variable="):
        read_trials(tmp_path / "a.mat")


def test_a_cell_of_matrices_is_stacked(tmp_path):
    matrix = np.arange(42).reshape(14, 3)
    savemat(tmp_path / "a.mat", {"data": cell(matrix[:8], matrix[8:])})
    expected = pd.DataFrame(matrix, columns=["data1", "data2", "data3"]).assign(data_index=[1] * 8 + [2] * 6)
    assert_read(tmp_path / "a.mat", expected)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_matlab_text_in_cells_and_durations(version, tmp_path):
    matio = pytest.importorskip("matio")
    rt = np.arange(8) * np.timedelta64(90, "s")
    table = TABLE.assign(key=cell(*(np.array([key]) for key in TABLE.key)), rt=rt)
    for variables in ({"trials": table}, {"trial": TABLE.trial.to_numpy()[:, None], "rt": rt[:, None]}):
        matio.save_to_mat(str(tmp_path / "a.mat"), variables, version=version)
        assert_read(
            tmp_path / "a.mat", (TABLE if "trials" in variables else TABLE[["trial"]]).assign(rt=np.arange(8) * 90)
        )


def r_file(write, column):
    """Write R's text format: a data frame whose one column, x, has these tokens."""
    pytest.importorskip("rdata")

    def attribute(name, value):
        return f"1026 1 262153 {len(name)} {name} {value}"

    def text(word):
        return f"16 1 262153 {len(word)} {word}"

    kind, values, attributes = column
    own = " ".join(attribute(name, text(value) if value[0].isalpha() else value) for name, value in attributes.items())
    frame = [
        attribute("names", text("x")),
        attribute("row.names", "13 2 NA -3"),
        attribute("class", text("data.frame")),
    ]
    tokens = f"A 2 263427 131840 787 1 {kind} {values} {own} 254 {' '.join(frame)} 254"
    return write("\n".join(tokens.split()) + "\n", "trials.rds")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ((526, "3 -1 0 1", {"dim": "13 2 3 1", "scaled:center": "14 1 2"}), {"x": [-1, 0, 1]}),
        ((526, "6 1 2 3 4 5 6", {"dim": "13 2 3 2"}), {"x1": [1, 2, 3], "x2": [4, 5, 6]}),
        ((782, "3 1 2 3", {"class": "difftime", "units": "mins"}), {"x": [60, 120, 180]}),
        ((782, "3 0 1 365", {"class": "Date"}), {"x": ["1970-01-01", "1970-01-02", "1971-01-01"]}),
    ],
)
def test_r_columns(column, expected, write):
    assert read_trials(r_file(write, column)).drop(columns="file").to_dict("list") == expected


def test_r_factors_keep_what_plain_values_would_lose(tmp_path):
    rdata = pytest.importorskip("rdata")
    dose = pd.Categorical(["low", "high"] * 100, ["none", "low", "high"])
    y = np.random.default_rng(0).integers(0, 2, 200) * 1.0
    rdata.write_rds(
        tmp_path / "a.rds", pd.DataFrame({"period": pd.Categorical(list("1234") * 50), "dose": dose, "y": y})
    )
    table = read_trials(tmp_path / "a.rds")
    assert table.dose.cat.categories.tolist() == ["low", "high"]
    assert len(BayesianLogisticClassifier(formula="y ~ period", random_state=0).fit(table).terms_) == 3
    assert read_trials(tmp_path / "a.rds", derive={"x": "2 * period"}, where={"period": 3}).x.unique() == [6]
