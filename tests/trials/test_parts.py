"""Files that hold several people or tables: none is lost, pooled or counted twice. All data are made up."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from cuewise import psychometric, read_trials

TABLE = pd.DataFrame({"level": np.arange(12) / 4 + 0.25, "key": [0, 1, 1] * 4})
CSV, RECORDS = TABLE.to_csv(index=False, lineterminator="\n"), TABLE.to_dict("records")
OTHER = CSV.replace("0.25", "0.3")
VECTORS = {name: values.to_numpy() for name, values in TABLE.items()}


def test_joined_exports(write):
    with pytest.raises(ValueError, match="rows 1 and 74, with different separators"):
        read_trials(write(CSV + CSV.partition("\n")[2] * 5 + CSV.replace(",", ";")))
    assert len(read_trials(write((CSV + "\nextraInfo\nparticipant,p1\n") * 2))) == 24
    assert read_trials(write(f"ann\n{CSV}\nbo\n{OTHER}")).section.tolist() == ["ann"] * 12 + ["bo"] * 12
    assert read_trials(write(f"Tilt\n{CSV}\nTilt\n{OTHER}")).shape == (24, 3)


@pytest.mark.parametrize("row", [",0.5", "Mittelwert,0.5"])
def test_a_row_that_is_set_apart_below(row, write):
    with pytest.warns(UserWarning, match="set apart below the table, from row 15"):
        assert len(read_trials(write(f"{CSV}\n{row}\n"))) == 12
    assert len(read_trials(write(f"{CSV}\n4,\n"))) == 13


def test_a_compressed_copy(write):
    with pytest.raises(ValueError, match=r"a.csv.gz is a copy of .*a.csv"):
        read_trials([write(CSV, "a.csv"), write(gzip.compress(CSV.encode()), "a.csv.gz")])


def test_sheets(tmp_path):
    pytest.importorskip("python_calamine")

    def book(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "a.xlsx"

    path = book(ann=TABLE, notes=pd.DataFrame({"About": ["A pilot"]}), bo=TABLE[::-1], empty=pd.DataFrame())
    assert set(read_trials(path, sheet="*", columns=["key"]).sheet) == {"ann", "bo"}
    assert "key (2)" in read_trials(book(ann=TABLE[["level", "key", "key"]]), sheet="*")
    with pytest.raises(ValueError, match="'bo' is a copy of 'ann'"):
        read_trials(book(ann=TABLE, bo=TABLE), sheet="*")
    with pytest.warns(UserWarning, match="'bo' may hold trials too"):
        read_trials(book(ann=TABLE, bo=TABLE.rename(columns={"key": "answer"})), columns=["level", "key"])
    with pytest.raises(ValueError, match="2 columns called"):
        read_trials(book(ann=pd.concat([TABLE.assign(**{" ": None}), TABLE[:3]], axis=1)), columns=["level", "key"])


@pytest.mark.parametrize(
    "content",
    [json.dumps(TABLE.to_dict("list") | {"who": "a"}), TABLE.to_json(), json.dumps([RECORDS[:5], RECORDS[5:]])],
)
def test_json_tables(content, write):
    pd.testing.assert_frame_equal(read_trials(write(content, "a.json"))[list(TABLE)], TABLE)


def test_json_people(write):
    people = [{"id": who, "trials": [{"id": 0, "key": 1}] * n} for who, n in (("ann", 2), ("bo", 1), ("cy", 0))]
    with pytest.warns(UserWarning, match="1 record had no trials"):
        assert read_trials(write(json.dumps(people), "a.json"))["outer.id"].tolist() == ["ann", "ann", "bo"]
    line = json.dumps([{"trial_type": "keys", "key": 1}] * 2) + "\n"
    assert read_trials(write(line * 2, "a.txt")).result_index.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("suffix", ["mat", "json", "rda"])
def test_a_variable_for_each_observer(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    if suffix == "mat":
        savemat(path, {"s1": VECTORS, "s2": VECTORS})
    elif suffix == "json":
        path.write_text(json.dumps({"s1": RECORDS, "s2": RECORDS}))
    else:
        pytest.importorskip("rdata").write_rda(path, {"s1": TABLE, "s2": TABLE})
    assert read_trials(path, variable="s*").variable.tolist() == ["s1"] * 12 + ["s2"] * 12
    with pytest.raises(ValueError, match="no variable 's3'"):
        read_trials(path, variable="s3")


def test_matlab_workspaces(tmp_path):
    def read(variables, **options):
        savemat(tmp_path / "a.mat", variables)
        return read_trials(tmp_path / "a.mat", **options)

    colours = {name: np.zeros(3) for name in ("white", "black", "grey")}
    assert len(read(colours | {"key": np.ones(200), "rt": np.ones(200)})) == 200
    assert set(read({"p": {"subject": "ann"}, "data": VECTORS}, columns=["subject", "key"]).subject) == {"ann"}
    for arrange in (lambda x: x.reshape(3, 4), lambda x: x.reshape(3, 4).T):
        table = read({name: arrange(values) for name, values in VECTORS.items()}, columns=list(TABLE))
        pd.testing.assert_frame_equal(table.drop(columns="file"), TABLE.assign(block_index=np.repeat([1, 2, 3], 4)))

    trials = np.array([(level, 1) for level in range(20)], [("level", object), ("key", object)])
    trials["key"][3] = np.array([37, 39])
    assert len(read({"trial": trials}, columns=["level"])) == 20
    with pytest.raises(ValueError, match="no column 'key'"):
        read({"trial": trials}, columns=["level", "key"])


def test_sheets_and_folders_are_not_pooled_unasked():
    trials = pd.concat([TABLE, TABLE], ignore_index=True)
    for columns, message in (
        ({"sheet": list("ab"), "file": list("ff")}, '"sheet"'),
        ({"folder": list("ab"), "file": list("fg")}, '"folder"'),
    ):
        table = trials.assign(**{name: np.repeat(values, 12) for name, values in columns.items()})
        with pytest.raises(ValueError, match=f"observer={message}"):
            psychometric.fit_curves(table, response="key", stimulus="level")
