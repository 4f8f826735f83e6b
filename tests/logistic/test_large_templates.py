import numpy as np
import pytest

from cuewise import BayesianLogisticClassifier, priors
from cuewise.logistic._fitting import large_templates

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def chosen(template, monkeypatch, **options):
    """Give the exact choice, then the one for large templates. The last column is a covariate."""
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (1500, template.size + 1))
    y = (X - 2) @ np.append(1.5 * template / np.linalg.norm(template), 1) + rng.logistic(size=1500) > 0
    prior = priors.Smooth(template.shape, columns=slice(-1))
    model = BayesianLogisticClassifier(prior, sampler="laplace", n_draws=5, random_state=0, **options)
    exact = model.fit(X, y).prior_
    monkeypatch.setattr(large_templates, "_LEAST_WORK", 0)
    return exact, model.fit(X, y).prior_


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"link": "probit", "lapse": 0.02}])
@pytest.mark.parametrize("shape", [(80,), (8, 36)])
def test_the_quick_choice_is_near_the_exact_one(shape, options, monkeypatch):
    exact, quick = chosen(np.broadcast_to(np.sin(np.arange(shape[-1]) / 4), shape), monkeypatch, **options)
    assert quick.scale != exact.scale
    assert (quick.scale, quick.length) == pytest.approx((exact.scale, exact.length), rel=0.15)


@pytest.mark.slow
def test_a_fine_template_is_left_to_the_exact_search(monkeypatch):
    exact, quick = chosen(np.sin(np.arange(80) * 1.2), monkeypatch)
    assert (quick.scale, quick.length) == (exact.scale, exact.length)
