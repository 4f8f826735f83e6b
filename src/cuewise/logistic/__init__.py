"""Bayesian logistic regression as a scikit-learn classifier."""

from cuewise._sampling.loo import LooResult
from cuewise.logistic._classifier import BayesianLogisticClassifier
from cuewise.logistic._questions.rivals import compare

__all__ = ["BayesianLogisticClassifier", "LooResult", "compare"]
