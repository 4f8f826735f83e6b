import pytest
import sklearn
from sklearn.utils.estimator_checks import parametrize_with_checks

from cuewise import BayesianLogisticClassifier

ESTIMATORS = [
    BayesianLogisticClassifier(),
    BayesianLogisticClassifier(sampler="laplace", n_draws=100),
    BayesianLogisticClassifier(ordered=True, n_draws=100),
    BayesianLogisticClassifier(lapse="fit", n_draws=100),
]
# For two-class estimators, scikit-learn 1.6 recodes the weighted and the repeated labels differently.
if not sklearn.__version__.startswith("1.6."):
    ESTIMATORS[-1].set_params(link="probit")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:.*in the alphabet's order")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)
