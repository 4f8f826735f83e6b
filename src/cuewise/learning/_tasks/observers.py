"""Simulated observers of a classification task."""

from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from sklearn.linear_model import LogisticRegression

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Floats, RandomState
from cuewise.learning._tasks.tasks import Task

Strategy = Literal["ideal", "regularized", "exploring", "lapsing", "learning"]


def simulate_observer(
    task: Task,
    *,
    strategy: Strategy = "ideal",
    weights: ArrayLike | None = None,
    prior_scale: float = 0.03,
    temperature: float = 10.0,
    lapse: float = 0.05,
    learning_rate: float = 0.002,
    forgetting: float = 0.005,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Simulate responses. Every observer says "A" with probability ``expit(w @ x)``; they differ in w.

    Parameters
    ----------
    task : Task
        The stimuli.
    strategy : str, default "ideal"
        "ideal" uses each block's ideal weights. "exploring" divides them by `temperature`. "lapsing" uses them but
        guesses on a share `lapse` of trials. "regularized" uses the most probable weights given the block's
        feedback and a narrow prior. "learning" starts at zero and follows the feedback trial by trial.
    weights : array_like of shape (n_features,), optional
        A template that takes the place of the ideal weights in the first three strategies.
    prior_scale : float, default 0.03
        The SD of the regularized observer's prior.
    temperature : float, default 10
        The exploring observer's temperature.
    lapse : float, default 0.05
        The lapsing observer's rate.
    learning_rate, forgetting : float, default 0.002 and 0.005
        After each trial the learner shrinks w by the share `forgetting`, and adds ``learning_rate * error * x``.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    DataFrame
        The task's trials, with `observer` ("simulated ideal", and so on) and `response` (1 for A).
    """
    checks.one_of("strategy", strategy, get_args(Strategy))
    if not isinstance(task, Task):
        raise OptionError(
            named("task"), f" must come from two_feature_task or twenty_feature_task; got a {type(task).__name__}."
        )
    X = task.trials[task.features].to_numpy()
    category = task.trials["category"].to_numpy()
    block = task.trials["block"].to_numpy() - 1
    templates = np.array(list(task.ideal.values()))  # [block, feature]
    if weights is not None:
        templates[:] = _checked_weights(weights, task.features, strategy)

    if strategy == "regularized":
        prior_scale = checks.number("prior_scale", prior_scale, low=1e-6, high=1e6)
        for index in range(len(templates)):
            in_block = block == index
            templates[index] = _most_probable_weights(X[in_block], category[in_block], prior_scale)
    elif strategy == "exploring":
        templates /= checks.number("temperature", temperature, low=1e-12)

    if strategy == "learning":
        learning_rate = checks.number("learning_rate", learning_rate, low=0, high=1e6, ends="[)")
        forgetting = checks.number("forgetting", forgetting, low=0, high=1, ends="[]")
        p = _learn(X, category, learning_rate, forgetting)
    else:
        p = special.expit((X * templates[block]).sum(axis=1))
    if strategy == "lapsing":
        lapse = checks.number("lapse", lapse, low=0, high=1, ends="[]")
        p = EVEN_ODDS.probability(p, lapse)

    says_a = seeding.generator(random_state).random(len(p)) < p
    trials = task.trials.copy()
    trials.insert(0, "observer", f"simulated {strategy}")
    trials.insert(4, "response", says_a.astype(int))  # after the observer, block, trial and category
    return trials


def _checked_weights(weights: ArrayLike, features: list[str], strategy: Strategy) -> Floats:
    """Give the user's template in the order of the features, if the strategy can use one."""
    weights = _table.by_label("weights", weights, features)
    if strategy not in ("regularized", "learning"):
        template = _table.finite("weights", weights)
        if template.shape == (len(features),):
            return template
    raise OptionError(named("weights"), f" takes {len(features)} numbers, for an ideal, exploring or lapsing observer.")


def _most_probable_weights(X: Floats, category: Floats, prior_sd: float) -> Floats:
    """Give the posterior mode of a logistic regression, under a Gaussian prior about zero."""
    ridge = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    # Weighting the trials equals dividing the penalty, whose name depends on scikit-learn's version.
    ridge.fit(X, category, sample_weight=prior_sd**2)
    return ridge.coef_[0]


def _learn(X: Floats, category: Floats, rate: float, forgetting: float) -> Floats:
    """Follow the delta rule, and give the probability of saying A on each trial, before its feedback."""
    weights = np.zeros(X.shape[1])
    p = np.empty(len(X))
    for trial, x in enumerate(X):
        p[trial] = special.expit(weights @ x)
        error = category[trial] - p[trial]
        weights += rate * error * x - forgetting * weights
    return p
