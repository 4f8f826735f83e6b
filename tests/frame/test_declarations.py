"""What the analyses declare, and how the frame treats it."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuewise import cues, learning, psychometric
from cuewise._analysis.notes import NoteKind, describe
from cuewise._analysis.tables import OBSERVER, Column, N, Table
from cuewise._table import TrialTable

RESULTS = [
    cues.CueResult,
    cues.ModelResult,
    cues.PowerResult,
    psychometric.CurveResult,
    psychometric.OrderedCurveResult,
    psychometric.RatingResult,
    learning.BlockResult,
    learning.DriftResult,
]
TABLES = {f"{result.__name__}.{table.name}": table for result in RESULTS for table in result._declared}

# The spellings that a new table avoids, and the released tables that keep them.
OTHER_SPELLINGS = {
    "n_trials": {"PowerResult.power", "PowerResult.rates", "PowerResult.verdicts"},  # which echo the option. Use n
    "lower|upper": {"CueResult.tests", "CueResult.group"},  # where a null is accepted. Use low and high
    "mean": {"BlockResult.weights", "BlockResult.covariates", "BlockResult.population", "DriftResult.weights"},
    "fitted": {"CueResult.curves"},  # use predicted
    r"(?!setting)\w+_error": {"PowerResult.power", "PowerResult.rates"},  # use se
    r"(\w+_)?t": {"CueResult.group", "CueResult.group_combinations", "CueResult.group_weights"},  # use statistic
    "ess": {"BlockResult.blocks", "DriftResult.observers"},  # use ess_bulk and ess_tail
}


@pytest.mark.parametrize("pattern", OTHER_SPELLINGS)
def test_one_spelling(pattern):
    using = {name for name, table in TABLES.items() if any(re.fullmatch(pattern, column) for column in table.columns)}
    assert using == OTHER_SPELLINGS[pattern]


@pytest.mark.parametrize("name", TABLES)
def test_every_column_is_explained(name):
    columns = TABLES[name].columns
    explained = {other for column in columns.values() for other in (*column.ends, column.error) if other}
    assert explained <= set(columns)
    assert [column.name for column in columns.values() if not column.doc and column.name not in explained] == []


def test_a_table_keeps_its_order_and_types_and_refuses_other_columns():
    table = Table("t", "", [OBSERVER, N, Column("x", "number", optional=True), Column("y", "number")])
    built = table.build([{"y": 1, "n": 2, "observer": 7}, {"n": 3, "observer": None}])
    assert built.dtypes.astype(str).to_dict() == {"observer": "object", "n": "int64", "y": "float64"}
    assert built.observer.tolist() == [7, None]
    assert list(table.build([{"x": 1}])) == ["observer", "n", "x", "y"]
    assert list(table.build()) == list(table.build(pd.DataFrame({"y": [1.0]}))) == ["observer", "n", "y"]
    with pytest.raises(KeyError, match="does not declare"):
        table.build([{"z": 1}])


def test_notes_name_their_places():
    note = NoteKind("k", "too few {what}", advice="Run more.").note(what="trials")
    assert describe([note.at(observer="all")]) == ["Too few trials. Run more."]
    assert describe([note.at(block=2).at(observer=None)]) == ["The population, block 2: too few trials. Run more."]
    (sentence,) = describe(note.at(observer=number) for number in range(11))
    assert sentence.endswith("observer 7; and 3 more: too few trials. Run more.")


@given(st.lists(st.tuples(st.sampled_from("pqr"), st.sampled_from(["a", "b", None]), st.integers(0, 4)), min_size=1))
def test_every_row_is_in_one_cell_or_one_exclusion(rows):
    table = pd.DataFrame(rows, columns=["who", "what", "x"])
    trials = TrialTable(table, observer="who", condition="what")
    trials.exclude(table.x.to_numpy() == 0, "zero")
    n_in_cells = 0
    for observer, cells in zip(trials.observers, trials.cells(sort_by=[table.x.to_numpy()]), strict=True):
        for place, own in cells.items():
            expected = table[(table.who == observer) & (table.what == trials.conditions[place]) & (table.x > 0)]
            np.testing.assert_array_equal(table.x[own], np.sort(expected.x))
            n_in_cells += own.size
    assert n_in_cells + sum(row["n"] for row in trials.exclusions()) == len(table)


def test_a_result_keeps_what_describes_observers_but_not_what_names_them():
    people = pd.DataFrame(
        {"who": [1, 2, 3], "age": [20, 31, None], "group": list("aab"), "name": list("xyz"), "lab": 1}
    )
    table = people.loc[people.index.repeat(8)].assign(trial=range(24), late=[0] * 20 + [1] * 4)
    found = TrialTable(table, observer="who").observer_columns()
    assert found == {"age": {1: 20, 2: 31, 3: None}, "group": {1: "a", 2: "a", 3: "b"}}
