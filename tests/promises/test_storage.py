"""What users stored with a released version opens in this one. Never remake a fixture: add another folder."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, reliability
from cuewise.cli import main

RELEASES = sorted(Path(__file__).with_name("fixtures").iterdir())
PUBLIC = {"cuewise", *(f"cuewise.{name}" for name in ("cues", "learning", "logistic", "priors", "reliability"))}
X = pd.DataFrame({"a": np.arange(30) % 7 - 3.0, "b": np.arange(30) % 4 - 1.5})
Y = np.where(X.a + np.arange(30) % 5 > 2, "yes", "no")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def one_of_each():
    """Every class that a user can pickle, from simulated data."""
    prior = priors.Smooth(1, columns=["a"], others=priors.StudentT())
    model = BayesianLogisticClassifier(prior, lapse="fit", n_draws=30, random_state=0).fit(X, Y)
    task = learning.two_feature_task(n_trials=30, random_state=0)
    settings = cues.simulate_settings({"A": 1, "V": 2}, n_trials=20, n_observers=2, random_state=0)
    return {
        "classifier": model,
        "combiner": CueCombiner(prior=priors.Normal(3)).fit(X, X.a / 3 + 0.5),
        "loo": model.loo(X, Y),
        "bootstrap": reliability.bootstrap(X.a, n_resamples=20, random_state=0),
        "task": task,
        "stimuli": learning.make_stimuli(2, size=4, random_state=0),
        "blocks": learning.analyze_blocks(
            task.trials,
            features=task.features,
            response="category",
            model=BayesianLogisticClassifier(n_draws=20),
            random_state=0,
        ),
        "cues": cues.analyze_settings(
            settings, response="response", condition="condition", observer="observer", random_state=0
        ),
        "power": cues.power({"A": 1, "V": 1}, n_trials=20, n_experiments=3, random_state=0),
    }


def readings(stored):
    """Numbers that each object gives through its public face."""
    found = {
        "classifier": stored["classifier"].predict_proba(X),
        "classifier loo": stored["classifier"].loo(X, Y).pointwise.weight,
        "combiner": stored["combiner"].predict(X),
        "loo": stored["loo"].pointwise,
        "bootstrap": stored["bootstrap"].distribution,
        "task": stored["task"].trials,
        "stimuli": stored["stimuli"].to_images([1, 2]),
        "blocks draws": stored["blocks"].draws(),
    }
    for name in ("blocks", "cues", "power"):
        assert "Methods." in stored[name].summary()
        for title, table in stored[name].tables().items():
            found |= {f"{name} {title} {column}": values for column, values in table.select_dtypes("number").items()}
    return {name: np.asarray(values, dtype=float) for name, values in found.items()}


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC or module.partition(".")[0] in ("numpy", "builtins"), f"{module}.{name}"
        assert not (module in PUBLIC and name.startswith("_"))
        return super().find_class(module, name)


def test_pickles_name_only_public_paths_and_come_back_whole():
    made = one_of_each()
    restored = PublicOnly(io.BytesIO(pickle.dumps(made))).load()
    np.testing.assert_equal(readings(restored), readings(made))
    for name in ("blocks", "cues", "power"):
        for title, table in made[name].tables().items():
            pd.testing.assert_frame_equal(restored[name].tables()[title], table)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_pickles_open(release):
    found = readings(pickle.loads((release / "objects.pickle").read_bytes()))
    for name, expected in np.load(release / "readings.npz").items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_records_repeat(release, tmp_path):
    assert main(["repeat", str(release / "record.json"), "--out", str(tmp_path)]) == 0
    found, expected = (pd.read_csv(folder / "conditions.csv") for folder in (tmp_path, release))
    np.testing.assert_allclose(found.sigma, expected.sigma, rtol=1e-3)


def test_methods_name_the_release_that_ran_the_analysis():
    stored = pickle.loads((RELEASES[0] / "objects.pickle").read_bytes())
    for name in ("blocks", "cues", "power"):
        stored[name].options["version"] = "0.0.1"
        assert "cuewise 0.0.1" in stored[name].methods()
