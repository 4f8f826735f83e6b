"""No result depends on a table's row order, column order, dtypes, index or library. All data are simulated."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning

FEW = settings(max_examples=12)
LIBRARIES = ["pandas", "dict", *(name for name in ("polars", "pyarrow") if importlib.util.find_spec(name))]
DTYPES = {
    "f": ["float32", "float64", "Float64", object],
    "i": ["int16", "float64", "Int64", object, "category"],
    "O": [object, "string", "category"],
}
SIGMAS, COMBINED = {"V": 1.0, "A": 1.5, "T": 2.0}, {"V+A": ("V", "A"), "A+T": ("A", "T")}
DESIGN = {"combined": COMBINED, "n_observers": 3, "conflicts": [-2, 0, 2], "random_state": 0}
COLUMNS = {name: name for name in ("response", "condition", "observer")} | {"n_simulations": 100, "random_state": 0}


def exact_in_single(table):
    return table.apply(lambda x: x.astype("float32").astype(float) if x.dtype.kind == "f" else x)


@st.composite
def forms(draw, table, *, shuffle_columns=True):
    rng, library = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.sampled_from(LIBRARIES))
    table = table.iloc[rng.permutation(len(table))]
    table = table.iloc[:, rng.permutation(table.shape[1])] if shuffle_columns else table
    if library == "pandas":
        table = table.astype({name: draw(st.sampled_from(DTYPES[values.dtype.kind])) for name, values in table.items()})
        return table.set_axis(draw(st.sampled_from([table.index, ["same"] * len(table), range(len(table), 0, -1)])))
    lists = {name: [None if pd.isna(x) else x for x in values] for name, values in table.items()}
    module = importlib.import_module(library) if library != "dict" else None
    return lists if module is None else module.DataFrame(lists) if library == "polars" else module.table(lists)


def assert_same_tables(found, expected):
    """Tables list labels as they first appear, so their rows are compared in a sorted order."""
    assert found.keys() == expected.keys()
    for name, table in expected.items():
        keys = [key for key in ("observer", "condition", "block", "cue", "reason", "test", "feature") if key in table]
        one, other = (t.sort_values(keys, kind="stable", ignore_index=True) for t in (found[name], table))
        pd.testing.assert_frame_equal(one, other, check_dtype=False, rtol=1e-7, obj=name)


SETTINGS = exact_in_single(cues.simulate_settings(SIGMAS, n_trials=24, targets=[-8, 0, 8], noise="outliers", **DESIGN))
CHOICES = exact_in_single(cues.simulate_choices(SIGMAS, intervals=1, n_trials=90, **DESIGN))
TASK = learning.simulate_observer(learning.two_feature_task(n_trials=160, random_state=0), random_state=0)
TASK = exact_in_single(TASK.assign(observer=np.where(TASK.trial % 2, "p", "q"), block=TASK.trial // 81))


@pytest.mark.slow
@FEW
@given(forms(SETTINGS), st.sampled_from(["calibrated", "published"]))
def test_settings(table, protocol):
    options = COLUMNS | {"target": {cue: f"target_{cue}" for cue in SIGMAS}, "block": "block", "protocol": protocol}
    with pytest.warns(UserWarning, match="wild settings"):
        results = [cues.analyze_settings(t, **options, practice_blocks=2) for t in (table, SETTINGS)]
    assert_same_tables(*(result.tables() for result in results))


@pytest.mark.slow
@FEW
@given(forms(CHOICES), st.sampled_from(["shared", "separate"]))
def test_choices(table, lapse):
    options = COLUMNS | {"stimulus": {cue: f"stimulus_{cue}" for cue in SIGMAS}, "intervals": 1, "lapse": lapse}
    assert_same_tables(*(cues.analyze_choices(t, **options).tables() for t in (table, CHOICES)))


@pytest.mark.slow
@FEW
@given(forms(TASK))
def test_blocks(table):
    options = {name: name for name in ("response", "observer", "block", "category")} | {"features": ["x1", "x2"]}
    options |= {"ideal": [-2, 2], "n_references": 1, "model": BayesianLogisticClassifier(), "random_state": 0}
    assert_same_tables(*(learning.analyze_blocks(t, **options).tables() for t in (table, TASK)))


TWICE = TASK.assign(pair=(TASK.trial - 1) % 80)


@FEW
@given(forms(TWICE))
def test_the_double_pass(table):
    options = {"response": "response", "stimulus": "pair", "observer": "observer"}
    assert_same_tables(*({"noise": learning.double_pass(t, **options)} for t in (table, TWICE)))


@FEW
@given(st.permutations(["A", "V", "T", "A+V", "T+V"]), st.permutations(["p", "q"]))
def test_reliabilities(conditions, observers):
    table = pd.DataFrame([[1, 2, 3, 2.5, 4], [2, 1, 1, 3, 1.5]], ["p", "q"], ["A", "V", "T", "A+V", "T+V"])
    options = {"n_trials": 40, "n_simulations": 100, "random_state": 0}
    assert_same_tables(
        *(cues.analyze_reliabilities(t, **options).tables() for t in (table.loc[observers, conditions], table))
    )


@FEW
@given(forms(TASK[["x1", "x2"]], shuffle_columns=False).filter(lambda table: not isinstance(table, dict)))
def test_estimators(X):
    def results(X):
        first = np.array([float(x.as_py() if hasattr(x, "as_py") else x) for x in X["x1"]])
        model = BayesianLogisticClassifier(random_state=0).fit(X, np.sin(9 * first) < first)
        intervals = CueCombiner().bootstrap(X, first / 2, n_resamples=20, random_state=0)
        return np.r_[model.coef_[0], model.predict_proba(X).mean(axis=0), intervals.low], list(model.feature_names_in_)

    (found, names), (expected, _) = results(X), results(TASK[["x1", "x2"]])
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert names == ["x1", "x2"]


def test_a_polars_enum_keeps_its_order():
    polars = pytest.importorskip("polars")
    table = polars.DataFrame(SETTINGS[["observer", "condition", "response"]].to_dict("list"))
    table = table.cast({"condition": polars.Enum(order := ["A+T", "T", "unused", "V+A", "A", "V"])})
    found = cues.analyze_settings(table.lazy(), **COLUMNS).conditions.condition
    assert found[:5].tolist() == [name for name in order if name != "unused"]
