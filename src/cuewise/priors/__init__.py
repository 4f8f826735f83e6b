"""Priors on the coefficients of `BayesianLogisticClassifier`.

Each has scikit-learn's `get_params` and `set_params`, so a grid search can vary `prior__scale` and the rest.
"""

from cuewise.priors._independent import Normal, StudentT
from cuewise.priors._shrinkage import Horseshoe, Ridge
from cuewise.priors._smooth import Smooth
from cuewise.priors._varying import Varying

__all__ = ["Horseshoe", "Normal", "Ridge", "Smooth", "StudentT", "Varying"]
