"""Bayesian logistic regression as a scikit-learn classifier."""

from cuewise.logistic._classifier import BayesianLogisticClassifier
from cuewise.logistic._loo import LooResult

__all__ = ["BayesianLogisticClassifier", "LooResult"]
