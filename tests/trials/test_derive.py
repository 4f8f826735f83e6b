"""Columns that are made from others."""

import numpy as np
import pytest

from cuewise import read_trials

TEXT = "Test,standard,the key,answer\n350,10,Left,left\n4,1,right,left\n,2,,left\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "trials.csv").write_text(TEXT)
    return tmp_path / "trials.csv"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("test - standard", [340, 3, np.nan]),
        ("-standard^2 / 2", [-50, -0.5, -2]),
        ("wrap(test - standard)", [-20, 3, np.nan]),
        ("sign(log(standard / 2))", [1, -1, 0]),
        ("where(test > 5, standard, 0)", [10, 0, np.nan]),
        ("1 if standard > 1 and not standard > 5 else -1", [-1, -1, 1]),
        ("`the key` == answer", [1, 0, np.nan]),
        ("`the key` != 'LEFT'", [0, 1, np.nan]),
        ("standard / 10 + 0.2 == 0.3", [0, 1, 0]),
    ],
)
def test_values(path, expression, expected):
    np.testing.assert_allclose(read_trials(path, derive={"new": expression})["new"], expected)


def test_columns_are_made_in_order_and_can_be_filtered_on(path):
    table = read_trials(
        path, derive={"twice": "2 * standard", "large": "twice > 3"}, where={"large": 1}, columns=["twice"]
    )
    assert table["twice"].tolist() == [20, 4]
    assert table.columns[-1] == "file"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os').getcwd()", "cannot have"),
        ("(standard + 1).real", "cannot have"),
        ("[standard][0]", "cannot have"),
        ("9 ** 9 ** 9 ** 9", "no finite value"),
        ("log(standard - 1)", "no finite value on 1 rows, as where standard is 1"),
        ("standrad + 1", "Did you mean 'standard'"),
        ("the key", "cannot be read"),
        ("answer + 1", "'answer'"),
        ("1" + "+1" * 600, "up to 1,000 characters"),
        ("-" * 500 + "1", "nested more than 30|cannot be read"),
    ],
)
def test_refusals(path, expression, message):
    with pytest.raises(ValueError, match=message):
        read_trials(path, derive={"new": expression})


def test_no_column_is_replaced(path):
    with pytest.raises(ValueError, match="would replace the column 'test'"):
        read_trials(path, derive={"test": "standard"})


@pytest.mark.parametrize("test", ["key == answer", "run == 1 and key != 'space'", "ok == 'TRUE'", "key == '1'"])
def test_numbers_among_labels_are_compared_as_numbers(test, write):
    path = write("key,answer,run,ok\n1,1,01,True\nspace,1,01,False\n2,3,02,False\n")
    assert read_trials(path, derive={"new": test}).new.tolist() == [1, 0, 0]


def test_a_label_that_no_row_has_is_named(path):
    with pytest.warns(UserWarning, match="no row has the 'L'"):
        read_trials(path, derive={"new": "answer == 'L'"})


def test_a_name_with_dots_is_one_column(write):
    assert read_trials(write("key_resp.rt,x\n0.5,1\n"), derive={"ms": "1e3 * key_resp.rt + 0.5"}).ms[0] == 500.5
