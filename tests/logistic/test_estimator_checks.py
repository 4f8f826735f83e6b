import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from cuewise import BayesianLogisticClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        BayesianLogisticClassifier(),
        BayesianLogisticClassifier(sampler="laplace", n_draws=100),
        BayesianLogisticClassifier(link="probit", lapse="fit", n_draws=100),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
