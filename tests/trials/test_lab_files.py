"""Files as labs have them. All data are made up."""

import json
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from cuewise import read_trials
from cuewise.cli import main

TABLE = pd.DataFrame({"cue": list("AVAVAV"), "level": [1, 2, 3, 1, 2, 3], "slant": [74.5, 75.25, 73, 76, 75.5, 74]})
CSV, RECORDS = TABLE.to_csv(index=False, lineterminator="\n"), TABLE.to_dict("records")
BODY = CSV.partition("\n")[2]
TEXTS = {
    "spaces": CSV.replace(",", " "),
    "aligned": TABLE.to_string(index=False),
    "spaces and decimal commas": CSV.replace(",", "  ").replace(".", ","),
    "gorilla": CSV + "END OF FILE,,\n",
    "brackets": TABLE.assign(slant="[" + TABLE.slant.astype(str) + "]").to_csv(index=False),
    "e-prime": "C:\\a.edat2\nSTRING\tINTEGER\tFLOAT\t\nEXPNAME\tLEVEL\tVARIABLE\t\n1\t1\t3\t\n"
    + CSV.replace(",", "\t"),
    "json": json.dumps(RECORDS, indent=1),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "jatos": json.dumps(RECORDS[:2]) + "\n" + json.dumps(RECORDS[2:]),
    "json with a wrapper": json.dumps({"trials": RECORDS}),
    "json of columns": json.dumps(TABLE.to_dict("list")),
}


def assert_read(path, expected=TABLE, **options):
    pd.testing.assert_frame_equal(read_trials(path, **options).drop(columns="file"), expected)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("columns", [None, ["level"]])
def test_text(name, columns, write):
    assert_read(write(TEXTS[name], "trials.txt"), columns=columns)


def test_row_names_from_r(write):
    rows = "".join(f'"{i}" "{r["cue"]}" {r["level"]} {r["slant"]}\n' for i, r in enumerate(RECORDS, 1))
    assert_read(write(f'"cue" "level" "slant"\n{rows}'), TABLE.set_axis(range(1, 7)).reset_index(names="row"))


@pytest.mark.parametrize("content", [BODY, BODY.replace(",", " "), "% pilot\nSlant\n" + BODY, CSV])
def test_names_for_a_file_with_no_header(content, write):
    assert_read(write(content), names=list(TABLE))


def test_names_reach_the_command_line(write, capsys):
    path = write("".join(f"A {i % 7}\nA late\n" for i in range(20)))
    assert main(f"settings {path} --names c r --response r --condition c --combined --missed late".split()) == 0
    assert "20 (missed" in capsys.readouterr().out


def test_rows_of_means_are_left_out_and_named(write):
    with pytest.warns(UserWarning, match=r"last 2 row.*'Mean', 'SD'"):
        assert_read(write(CSV + "\n,Mean,74.7\nSD,,1.1\n"))
    assert read_trials(write(CSV + "max,3,75\n")).cue.iloc[-1] == "max"


def test_a_list_of_cues_is_no_decimal_comma(write):
    table = read_trials(write("cues\tslant\n1,2\t75.123\n1\t74.250\n2\t76.875\n"), columns=["slant"])
    assert (table.cues[0], table.slant[0]) == ("1,2", 75.123)
    assert read_trials(write("level;x\n1,5;2\n1;3\n5;4\n")).level[0] == 1.5


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (BODY, {}, "no header.*names="),
        (BODY, {"names": ["a", "b"]}, "rows of 3 cells, but names lists 2"),
        (CSV, {"names": ["a", "b", "c"]}, "row 1 looks like a header"),
        ("cues\tslant\n1,2\t75.123\n2,3\t74.250\n", {"columns": ["slant"]}, "decimal="),
        (CSV + "," * 10**6, {}, "1,000,001 cells, and the limit is 70,000"),
        (CSV + BODY * 1000 + "," * 60_000, {}, "the limit is 20,000,000 cells"),
        ("*** Header Start ***\nVersionPersist: 1\n", {}, "E-DataAid"),
        (json.dumps(RECORDS)[:-9], {}, "not JSON"),
        ('{"a":' * 5000 + "1" + "}" * 5000, {}, "the limit is 20 levels"),
        (json.dumps({"practice": RECORDS, "main": RECORDS}), {}, "variable="),
        (CSV, {"encoding": "klingon"}, "not text in klingon"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_says_why(content, options, message, write):
    with pytest.raises(ValueError, match=message):
        read_trials(write(content), **options)


def test_a_filter_that_misses_rows_warns(write):
    with pytest.warns(UserWarning, match="No row has 'X'"):
        assert len(read_trials(write(CSV), where={"cue": ["A", "X"]})) == 3
    with pytest.warns(UserWarning, match="Rows with 'a'"):
        read_trials(write(CSV + "a,1,2\n"), where={"cue": "A"})


@pytest.mark.parametrize("label", ["A×V", "ÄÖÜ", "5°", "é", "µs", "±½", "Zoë €"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_unicode_and_windows_1252_need_no_option(label, encoding, n_rows, write):
    text = "cue,level\r\n" + "".join(f"{label},{row}\r\n" for row in range(n_rows))
    assert set(read_trials(write(text.encode(encoding))).cue) == {label}


def test_big_endian_text_with_a_byte_order_mark(write):
    assert read_trials(write("\ufeffcue,x\nA×V,1\n".encode("utf-16-be"))).cue[0] == "A×V"


def test_files_far_apart_are_not_named_through_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home/login"))
    paths = [tmp_path / "home/login/pilot/trials.csv", tmp_path / "disk/main/trials.csv"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text(CSV + f"A,1,{len(str(path))}\n")
    assert set(read_trials(paths).file) == {"pilot/trials.csv", "main/trials.csv"}


def test_a_named_encoding(write):
    for encoding in ("utf-8-sig", "cp1251", "UTF-16"):
        assert read_trials(write("cue,x\nж,1\n".encode(encoding)), encoding=encoding).cue[0] == "ж"


@given(st.integers(0, 1000), st.sampled_from([",.", ";,", "\t.", " ."]), st.sampled_from(["", "NA", "late"]))
def test_long_files_come_back_exactly(tmp_path_factory, seed, marks, odd):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("long") / "trials.csv"
    table = pd.DataFrame(
        {
            "code": [f"{i:04d}" for i in range(300)],
            "n": range(300),
            "x": rng.normal(size=300) * 10.0 ** rng.integers(-9, 9, 300),
        }
    )
    path.write_text(
        table.to_csv(sep=marks[0], decimal=marks[1], index=False) + marks[0].join(["0300", odd or "NaN", "1"])
    )
    found = read_trials(path, missed="late")
    assert found.drop(columns="file")[:300].to_numpy().tolist() == table.to_numpy().tolist()
    assert found.n[300] == "late" if odd == "late" else np.isnan(found.n[300])


def test_a_decimal_mark_that_shows_late_holds_for_the_whole_file(write):
    rows = "".join(f"{1 + i / 1000:.3f};{'' if i < 250 else '0,5'}\n" for i in range(300))
    assert read_trials(write("ms;x\n" + rows)).ms.tolist() == list(range(1000, 1300))


def cell(*items):
    return np.fromiter(items, object, len(items))


@pytest.fixture
def matlab(tmp_path):
    def save(**variables):
        savemat(tmp_path / "trials.mat", variables, do_compression=True)
        return tmp_path / "trials.mat"

    return save


def test_matlab_layouts(matlab):
    numbers, halves = TABLE[["level", "slant"]], [TABLE[:3], TABLE[3:]]
    assert_read(matlab(cue="AVAVAV", **{name: x.to_numpy() for name, x in numbers.items()}))
    assert_read(matlab(data=cell(*RECORDS)))
    observers = cell(
        *({"cue": cell(*half.cue), "level": half.level.to_numpy(), "slant": half.slant.to_numpy()} for half in halves)
    )
    for columns in (None, ["slant"]):
        assert_read(matlab(data=observers), TABLE.assign(data_index=[1, 1, 1, 2, 2, 2]), columns=columns)
    matrices = cell(numbers[:3].to_numpy(), numbers[3:].to_numpy())
    assert_read(matlab(data=matrices), numbers.assign(data_index=[1, 1, 1, 2, 2, 2]), names=list(numbers))
    for data in (numbers.to_numpy(), numbers.to_numpy().T):
        assert_read(
            matlab(data=data, setup={"levels": [1, 2, 3], "distance": 57}) if len(data) == 6 else matlab(data=data),
            numbers,
            names=list(numbers),
        )
    assert read_trials(matlab(name="Smithe", x=np.arange(6))).name[0] == "Smithe"


@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: np.moveaxis(x, 0, -1), lambda x: cell(*x)])
def test_matlab_images_give_their_pixels_row_by_row(arrange, matlab):
    images = np.arange(60.0).reshape(10, 2, 3)
    table = read_trials(matlab(yes=np.arange(10) % 2, noise=arrange(images)))
    np.testing.assert_array_equal(table[[f"noise{i}" for i in range(1, 7)]], images.reshape(10, 6))


def test_matlab_vectors_of_unequal_length_leave_blanks(matlab):
    table = read_trials(matlab(yes=[0, 1, 1], llr=cell(np.array([1.0, 2]), np.array([3.0]), np.array([4.0, 5, 6]))))
    np.testing.assert_array_equal(table.filter(like="llr"), [[1, 2, np.nan], [3, np.nan, np.nan], [4, 5, 6]])


def test_matlab_doubts_and_limits(matlab):
    people = cell(*({"id": i, "x": np.arange(4), "y": np.ones(4)} for i in range(3)))
    with pytest.raises(ValueError, match=r"one trial or many. Name the columns"):
        read_trials(matlab(data=people))
    assert [len(read_trials(matlab(data=people), columns=[name])) for name in ("id", "x")] == [3, 12]
    nested = {"x": np.arange(5)}
    for _ in range(40):
        nested = {"inner": nested}
    with pytest.raises(ValueError, match="32 levels of nesting, which is the limit"):
        read_trials(matlab(data=nested))
    with pytest.raises(ValueError, match="20,000,000 values, which is the limit"):
        read_trials(matlab(data={"x": np.zeros(21_000_000, np.uint8)}))


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "xls"])
def test_workbooks_with_merged_cells(suffix, tmp_path):
    pytest.importorskip("python_calamine")
    path, ordered = tmp_path / f"trials.{suffix}", TABLE.sort_values("cue", kind="stable", ignore_index=True)
    if suffix == "xls":
        book = pytest.importorskip("xlwt").Workbook()
        sheet = book.add_sheet("data")
        for column, (name, values) in enumerate(ordered.items()):
            sheet.write(0, column, name)
            for row, value in enumerate(values, 1):
                if column or row % 3 == 1:
                    sheet.write_merge(row, row + 2 * (not column), column, column, value)
        book.save(path)
    else:
        engine = pytest.importorskip("odf" if suffix == "ods" else "openpyxl").__name__
        ordered.set_index(["cue", "level"]).to_excel(path, engine=engine)
    assert_read(path, ordered)


def test_formulas_errors_and_stray_cells(tmp_path):
    pytest.importorskip("python_calamine")
    path = tmp_path / "trials.xlsx"

    def with_cell(place, value):
        with pd.ExcelWriter(path, engine="openpyxl") as book:
            TABLE.to_excel(book, sheet_name="data", index=False)
            book.sheets["data"][place] = value
        return path

    with pytest.raises(ValueError, match="row 3: column 'slant' has a formula that was never computed"):
        read_trials(with_cell("C3", "=B3+74"))
    with pytest.warns(UserWarning, match="never computed"):
        read_trials(path, columns=["level"])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(computed := tmp_path / "computed.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v />", b"<v>75.25</v>").replace(b"<v></v>", b"<v>75.25</v>"))
    assert_read(computed)
    with pytest.raises(ValueError, match="row 3: column 'slant' has '#DIV/0!'"):
        read_trials(with_cell("C3", "#DIV/0!"))
    with pytest.raises(ValueError, match="the limit is 20,000,000 cells"):
        read_trials(with_cell("XFD100000", "note"))


def test_r_files(tmp_path):
    rdata = pytest.importorskip("rdata")
    table = TABLE.astype({"cue": "category"})
    rdata.write_rds(tmp_path / "trials.rds", table)
    rdata.write_rda(tmp_path / "trials.RData", {"main": table, "people": pd.DataFrame({"age": [20.0, 30.0]})})
    assert_read(tmp_path / "trials.rds")
    assert_read(tmp_path / "trials.RData", columns=["slant"])
    with pytest.raises(ValueError, match=r"'main', 'people'.*variable="):
        read_trials(tmp_path / "trials.RData")


def test_parquet_keeps_an_ordered_factor(tmp_path):
    pytest.importorskip("pyarrow")
    table = TABLE.assign(cue=pd.Categorical(TABLE.cue, ["V", "A"], ordered=True))
    table.astype({"slant": "float32"}).set_index("cue").to_parquet(tmp_path / "trials.parquet")
    assert_read(tmp_path / "trials.parquet", table)


@pytest.mark.parametrize(
    ("suffix", "module", "package"),
    [
        ("xls", "python_calamine", "python-calamine"),
        ("rds", "rdata", "rdata"),
        ("parquet", "pyarrow.parquet", "pyarrow"),
    ],
)
def test_a_missing_reader_is_named_and_a_damaged_file_refused(suffix, module, package, write, monkeypatch):
    pytest.importorskip(module)
    with pytest.raises(ValueError, match="not a readable"):
        read_trials(path := write(CSV, f"trials.{suffix}"))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {package}`"):
        read_trials(path)
