"""What users stored with a released version opens in this one. Never remake a fixture: add another folder."""

import inspect
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_expectation
from release import RUNS, WARNINGS_OF_SHORT_FITS, X, Y, one_of_each, public_objects, readings, renamed, rows_for
from sklearn.base import BaseEstimator, clone

import cuewise
from cuewise import BayesianLogisticClassifier, priors
from cuewise._core.storage import Stored
from cuewise._core.threads import Workers
from cuewise.cli import _record, main
from cuewise.logistic._data import unique_rows

FIXTURES = Path(__file__).parents[1] / "fixtures"
PICKLES, RECORDS = sorted(FIXTURES.glob("*/objects.pickle")), sorted(FIXTURES.rglob("record.json"))
FIRST = FIXTURES / "9d0cb4c/objects.pickle"
MODULES = "cues", "learning", "logistic", "priors", "psychometric", "reliability"
PUBLIC = {"cuewise", *(f"cuewise.{name}" for name in MODULES)}
CLASSES = {value for _, value in public_objects() if isinstance(value, type)}

pytestmark = pytest.mark.filterwarnings(*WARNINGS_OF_SHORT_FITS)


def folder_name(path):
    return path.parent.name


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC or module.partition(".")[0] in ("numpy", "builtins"), f"{module}.{name}"
        assert not (module in PUBLIC and name.startswith("_"))
        return super().find_class(module, name)


def opened(path):
    return PublicOnly(io.BytesIO(path.read_bytes())).load()


def test_pickles_name_only_public_paths_and_come_back_whole():
    made = one_of_each()
    stored = {one for one in CLASSES if one.__name__ != "Model"}  # which holds a user's function, and is in no result
    assert {type(one) for one in made.values()} == stored
    restored = PublicOnly(io.BytesIO(pickle.dumps(made))).load()
    np.testing.assert_equal(readings(restored), readings(made))
    for name in ("blocks", "cues", "choices", "curves", "power", "models", "drift", "window", "ratings"):
        for title, table in made[name].tables().items():
            pd.testing.assert_frame_equal(restored[name].tables()[title], table)


@pytest.mark.parametrize("path", PICKLES, ids=folder_name)
def test_stored_objects_open_predict_and_print(path):
    stored = opened(path)
    found = readings(stored)
    for name, expected in np.load(path.with_name("readings.npz")).items():
        *owner, column = name.split()
        today = " ".join([*owner, *renamed(owner[-1] if owner else "", [column])])
        np.testing.assert_allclose(found[today], expected, rtol=1e-10, err_msg=name)
    for one in stored.values():
        assert type(one).__name__ in repr(one)
        assert not hasattr(one, "methods") or "Methods." in one.summary()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/methods.json")), ids=folder_name)
def test_stored_results_still_describe_the_priors_that_they_had(path):
    stored = opened(path.with_name("objects.pickle"))
    for name, text in json.loads(path.read_text()).items():
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", text):
            assert "prior" not in sentence or sentence in stored[name].methods(), name


@pytest.mark.slow
@pytest.mark.parametrize("path", PICKLES, ids=folder_name)
def test_stored_estimators_and_priors_clone_and_refit(path):
    stored = opened(path)
    for name, one in stored.items():
        if isinstance(one, BaseEstimator):
            # An object that is built today from the stored options is the same model.
            fresh = type(one)(**one.get_params(deep=False))
            assert repr(clone(one)) == repr(fresh)
        if hasattr(one, "fit") and name in ("classifier", "probit", "multilevel", "gibbs", "combiner"):
            y, rows = X.a / 3 + 0.5 if name == "combiner" else Y, rows_for(name)
            found, expected = (model.fit(rows, y) for model in (one, fresh))
            predictions = (getattr(model, "predict_proba", model.predict)(rows) for model in (found, expected))
            np.testing.assert_array_equal(*predictions)
    assert clone(stored["blocks"].model).fit(X, Y).coef_.shape == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("record", RECORDS, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_stored_records_repeat_and_say_that_another_release_wrote_them(record, tmp_path, capsys):
    if folder_name(record) == "demo":  # which takes long, and has no option to misread
        with pytest.warns(UserWarning, match="written by cuewise 0.1.0"):
            assert _record.load(record) == ("demo", {"random_state": 0})
        return
    assert main(["repeat", str(record), "--out", str(tmp_path)]) == 0
    assert f"written by cuewise 0.1.0, and this is {cuewise.__version__}" in capsys.readouterr().err
    for name, column in {"conditions": "sigma", "thresholds": "threshold", "fits": "log_likelihood"}.items():
        if (stored := record.with_name(f"{name}.csv")).exists():
            found, expected = pd.read_csv(tmp_path / stored.name), pd.read_csv(stored)
            np.testing.assert_allclose(found[column], expected[column], rtol=1e-3)
    if json.loads(record.read_text())["command"] == "weights":
        # The default prior has changed, as the message allows, but the same data are fitted to the same model.
        found, expected = pd.read_csv(tmp_path / "weights.csv"), pd.read_csv(record.with_name("weights.csv"))
        np.testing.assert_allclose(found["classic"], expected["classic"])
        assert ((expected["low"] < found["high"]) & (found["low"] < expected["high"])).all()


def test_a_record_of_this_release_repeats_without_a_word(tmp_path, capsys):
    assert main([*RUNS["power"].split(), "--out", str(tmp_path)]) == 0
    assert main(["repeat", str(tmp_path)]) == 0
    assert capsys.readouterr().err == ""


def test_stored_priors_keep_the_scales_that_were_their_defaults():
    stored = opened(FIXTURES / "8f4d5bd/objects.pickle")
    assert repr(stored["varying"]) == repr(priors.Varying("g", slopes=["a"], scale=1.0, autoscale=False))
    assert repr(stored["multilevel"].prior) == repr(priors.Ridge(1.0, autoscale=False))
    assert repr(stored["horseshoe"]) == repr(priors.Horseshoe(1, slab_scale=2.0, autoscale=False))
    assert stored["combiner"].covariance == "empirical"


def test_a_stored_fit_is_refitted_for_loo_under_the_priors_that_it_had():
    stored = opened(FIXTURES / "8f4d5bd/objects.pickle")
    rows = X.assign(g=X.index % 3)
    for name, table in (("multilevel", rows), ("probit", X), ("default", X)):
        model = stored[name]
        refitter = model._refitter(model._read(table), model._responses(table, Y, None), Workers(1))
        refitter = refitter._replace(run=refitter.run._replace(n_chains=4, n_draws=1000))
        again = refitter._fit(refitter._unique_rows_without(np.empty(0, int))).posterior.coef
        prior = model.prior or priors.Normal(autoscale=True)
        fresh = clone(model).set_params(prior=prior, n_chains=4, n_draws=1000).fit(table, Y).coef_draws_
        assert_expectation(again[..., 0] - fresh[..., 0], 0)


def test_labelled_priors_are_stored_without_pandas():
    scales = pd.Series({"b": 2.0, "a": 1.0})
    options = [
        {"prior": priors.Normal(scales, mean=pd.Series([0.0, 1.0]))},
        {"prior": priors.Normal(covariance=X.cov().iloc[::-1])},
        {"prior": priors.Smooth(2, columns=X.columns, scale=1, length=1)},
        {"varying": [priors.Varying("g", slopes=X.columns, scale=pd.Series({"intercept": 1.0} | dict(scales)))]},
    ]
    for own in options:
        rows = X.assign(g=X.index % 3) if "varying" in own else X
        model = BayesianLogisticClassifier(n_draws=30, random_state=0, **own).fit(rows, Y)
        restored = PublicOnly(io.BytesIO(pickle.dumps(model))).load()
        np.testing.assert_array_equal(restored.fit(rows, Y).coef_, model.coef_)


def test_methods_name_the_release_that_ran_the_analysis():
    stored = opened(FIRST)
    for name in ("blocks", "cues", "power"):
        stored[name].options["version"] = "0.0.1"
        assert "cuewise 0.0.1" in stored[name].methods()


def test_an_option_that_a_pickle_lacks_takes_its_default(monkeypatch):
    for cls in (cls for cls in CLASSES if issubclass(cls, BaseEstimator)):

        def init(self, *, novelty=7, _released=cls.__init__, **options):
            _released(self, **options)
            self.novelty = novelty

        signature = inspect.signature(cls.__init__)
        added = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default=7)
        init.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
        if cls is not cuewise.priors.Normal:  # which the library itself calls by position
            monkeypatch.setattr(cls, "__init__", init)
    stored = opened(FIRST)
    for name in ("classifier", "combiner", "student", "smooth"):
        assert clone(stored[name]).novelty == 7
        assert "novelty" not in repr(stored[name])
    assert stored["classifier"].fit(X, Y).prior_.others.novelty == 7


def test_migrations_run_in_order_from_the_stored_format(monkeypatch):
    steps = [lambda values, n=n: values.update(history=[*values.get("history", []), n]) for n in (2, 3)]
    monkeypatch.setattr(BayesianLogisticClassifier, "_migrations", steps[:1])
    second = pickle.dumps(BayesianLogisticClassifier())
    monkeypatch.setattr(BayesianLogisticClassifier, "_migrations", steps)
    assert opened(FIRST)["classifier"].history == [2, 3]
    assert pickle.loads(second).history == [3]


def test_a_newer_format_is_refused_with_both_versions(monkeypatch, tmp_path, capsys):
    for one in opened(FIRST).values():
        known = one._format()
        with monkeypatch.context() as later:
            later.setattr(type(one), "_migrations", [None] * known)
            later.setattr("cuewise._core.storage.version", lambda: "9.9")
            stored = pickle.dumps(one)
        with pytest.raises(ValueError, match=f"format {known + 1} by cuewise 9.9.*{cuewise.__version__}.*to {known}"):
            pickle.loads(stored)
    (tmp_path / "record.json").write_text(json.dumps({"format": 99, "cuewise": "9.9"}))
    assert main(["repeat", str(tmp_path)]) == 1
    assert f"format 99 by cuewise 9.9, and cuewise {cuewise.__version__} reads" in capsys.readouterr().err


def test_a_class_is_found_wherever_its_private_module_moves():
    for cls in CLASSES:
        assert issubclass(cls, Stored)
        assert cls.__module__ in PUBLIC
        assert pickle.loads(pickle.dumps(cls)) is cls


def test_the_digest_that_fitted_classifiers_hold_never_changes():
    rows, labels = np.array([[0.0, 1.5], [-0.0, 1.5], [1e-300, -2.25], [3, 4e20]]), np.array([0, 0, 1, 1])
    keys = [10106297952979504355, 10106297952979504355, 9785834760891735992, 1525711432924179630]
    assert unique_rows._hash_rows(rows, labels).tolist() == keys
    assert unique_rows.unique_rows_of(rows, labels, np.array([1, 2, 0.5, 1])).digest == 7699681759009806779
