"""Bayesian logistic regression as a scikit-learn classifier."""

from cuewise._sampling.loo import LooResult
from cuewise.logistic._classifier import BayesianLogisticClassifier

__all__ = ["BayesianLogisticClassifier", "LooResult"]
