"""The two classification tasks of Orhan, Michel & Jacobs (2010), and their ideal observer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, special

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.storage import Stored
from cuewise._core.typing import Floats, RandomState

RELIABLE_VARIANCE = 1.0
UNRELIABLE_VARIANCE = 25.0
TRUNCATION = 2.0  # in SDs of the noise


@dataclass(frozen=True, eq=False)
class Task(Stored, home="cuewise.learning"):
    """Simulated stimuli of two classes, A and B, whose prototypes are each other's negative.

    Attributes
    ----------
    trials : DataFrame
        `block`, `trial`, `category` (1 for A, 0 for B) and a column for each feature.
    features : list of str
        The features' columns.
    prototype : ndarray of shape (n_features,)
        The prototype of class A.
    variances : ndarray of shape (n_blocks, n_features)
        Each feature's noise variance in each block, before any truncation.
    """

    trials: pd.DataFrame = field(repr=False)
    features: list[str]
    prototype: Floats
    variances: Floats = field(repr=False)

    @property
    def ideal(self) -> dict[int, Floats]:
        """The ideal weights of each block, as `analyze_blocks` takes them."""
        return {
            block: ideal_weights(self.prototype, -self.prototype, variances)
            for block, variances in enumerate(self.variances, start=1)
        }


def ideal_weights(mean_a: ArrayLike, mean_b: ArrayLike, covariance: ArrayLike) -> Floats:
    """Give the weights w for which the log odds of class A are ``w @ (x - (mean_a + mean_b) / 2)``.

    Parameters
    ----------
    mean_a, mean_b : array_like of shape (n_features,)
        The prototypes of two equally likely Gaussian classes.
    covariance : float or array_like
        The covariance that they share: a matrix, one variance for each feature, or one for all.

    Returns
    -------
    ndarray of shape (n_features,)
        The inverse covariance times the difference of the means. Labelled arguments are matched to `mean_a`.
    """
    names = _table.labels_of(mean_a) or _table.labels_of(mean_b)
    a = _in_order("mean_a", mean_a, names)
    b = _in_order("mean_b", mean_b, names)
    noise = _in_order("covariance", covariance, names)
    are_like_vectors = a.ndim == 1 and a.size > 0 and b.shape == a.shape
    if not are_like_vectors or noise.shape not in ((), (a.size,), (a.size, a.size)):
        raise ValueError(
            f"The means have shapes {a.shape} and {b.shape}, and the covariance {noise.shape}. "
            "Give two vectors of one length, and a matrix or vector to match."
        )
    is_matrix = noise.ndim == 2
    variances = np.diag(noise) if is_matrix else noise
    if (variances <= 0).any():
        raise ValueError("Every variance must be positive.")
    if not is_matrix:
        return (a - b) / variances

    # Working with correlations keeps the features' units out of the check and the solution.
    sd = np.sqrt(variances)
    correlation = noise / np.outer(sd, sd)
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] < 1e-12:
        raise ValueError("The covariance must be symmetric and positive definite. Remove any duplicate feature.")
    return linalg.solve(correlation, (a - b) / sd, assume_a="pos") / sd


def _in_order(option: str, values: ArrayLike, names: Any) -> Floats:
    """Give an argument as finite numbers. If it has labels, they are put in the order of `names`."""
    return _table.finite(option, _table.by_label(option, values, names, square=True))


def log_likelihood(X: ArrayLike, y: ArrayLike, weights: ArrayLike) -> Floats:
    """Give the logistic log-likelihood of binary responses at many weight vectors, such as a grid.

    Parameters
    ----------
    X : array_like of shape (n_trials, n_features)
        The features.
    y : array_like of shape (n_trials,)
        The responses, as 1 and 0.
    weights : array_like of shape (..., n_features)
        The weight vectors.

    Returns
    -------
    ndarray of shape (...)
        The log-likelihood of each.
    """
    feature_names = _table.labels_of(_table.as_pandas(X))
    weights = _table.by_label("weights", weights, feature_names)
    features = _table.finite("X", X)
    responses = _table.finite("y", y)
    points = _table.finite("weights", weights)
    if features.ndim != 2 or responses.shape != features.shape[:1] or points.shape[-1:] != features.shape[1:]:
        raise ValueError(f"The shapes of X {features.shape}, y {responses.shape} and weights {points.shape} disagree.")
    if not np.isin(responses, (0, 1)).all():
        raise ValueError("y must hold only 1 and 0.")

    signs = 2 * responses - 1
    signed_features = features * signs[:, None]
    # Adding one trial at a time avoids an array of every trial at every point of the grid.
    total = np.zeros(points.shape[:-1])
    for trial in signed_features:
        total = total + special.log_expit(points @ trial)
    return total


def two_feature_task(variances: ArrayLike = (1, 1), *, n_trials: int = 600, random_state: RandomState = None) -> Task:
    """Simulate the two-feature task, with prototypes (−1, 1) and (1, −1).

    Parameters
    ----------
    variances : (float, float), default (1, 1)
        The features' noise variances. The paper's three versions are (1, 1), (25, 1) and (1, 25).
    n_trials : int, default 600
        The number of trials, all in one block.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    Task
        The simulated stimuli.
    """
    checked = _table.finite("variances", variances)
    if checked.shape != (2,) or (checked <= 0).any():
        raise OptionError(named("variances"), f" must be two positive numbers; got {variances!r}.")
    prototype = np.array([-1.0, 1.0])
    return _draw_task(prototype, checked[None], n_trials, truncation=np.inf, rng=seeding.generator(random_state))


def twenty_feature_task(*, n_blocks: int = 12, n_trials: int = 600, random_state: RandomState = None) -> Task:
    """Simulate the twenty-feature experiment, in which reliable and unreliable features swap half way.

    A random ten features have noise variance 1 and the others 25. Noise beyond two SDs is drawn again.

    Parameters
    ----------
    n_blocks : int, default 12
        The number of blocks. The swap follows block ``n_blocks // 2``.
    n_trials : int, default 600
        Trials in each block.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    Task
        The simulated stimuli, as coefficients. `make_stimuli` turns them into images.
    """
    rng = seeding.generator(random_state)
    n_blocks = checks.whole("n_blocks", n_blocks, low=2, high=10_000)
    is_reliable_first = rng.permutation(20) < 10
    is_first_half = np.arange(n_blocks) < n_blocks // 2
    is_reliable = is_reliable_first == is_first_half[:, None]  # [block, feature]
    variances = np.where(is_reliable, RELIABLE_VARIANCE, UNRELIABLE_VARIANCE)
    prototype = rng.choice([-1.0, 1.0], 20)
    return _draw_task(prototype, variances, n_trials, TRUNCATION, rng)


def _draw_task(
    prototype: Floats, variances: Floats, n_trials: int, truncation: float, rng: np.random.Generator
) -> Task:
    """Draw `n_trials` stimuli in each block. `variances` is [block, feature], and `truncation` is in SDs."""
    n_trials = checks.whole("n_trials", n_trials)
    n_blocks, n_features = variances.shape
    checks.fits_in_memory("The task", 4 * n_trials * variances.size, "Use fewer trials.")

    noise = rng.standard_normal((n_blocks * n_trials, n_features))
    while (is_far := np.abs(noise) > truncation).any():
        noise[is_far] = rng.standard_normal(is_far.sum())
    block, trial = np.divmod(np.arange(len(noise)), n_trials)
    category = rng.integers(2, size=len(noise))
    sign = 2 * category - 1
    X = np.outer(sign, prototype) + noise * np.sqrt(variances[block])

    features = [f"x{index + 1}" for index in range(n_features)]
    columns = {"block": block + 1, "trial": trial + 1, "category": category}
    columns |= dict(zip(features, X.T, strict=True))
    return Task(pd.DataFrame(columns), features, prototype, variances)
