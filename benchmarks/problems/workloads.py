"""The benchmark problems: y ~ Bernoulli(sigmoid(X @ w)), w ~ N(0, prior_scale**2 I), no added intercept."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer


class Workload(NamedTuple):
    X: NDArray[np.float64]
    y: NDArray[np.int64]
    prior_scale: float


def _labels(rng: np.random.Generator, X: NDArray[np.float64], w: NDArray[np.float64]) -> NDArray[np.int64]:
    return (rng.random(len(X)) < 0.5 * (1 + np.tanh(0.5 * (X @ w)))).astype(np.int64)


def _block() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One block of the twenty-feature task, and its ideal weights."""
    rng = np.random.default_rng(2)
    prototype, variance = rng.choice([-1.0, 1.0], 20), np.repeat([1.0, 25.0], 10)
    noise = rng.standard_normal((600, 20))
    while (far := np.abs(noise) > 2).any():
        noise[far] = rng.standard_normal(far.sum())
    X = np.repeat([-1.0, 1.0], 300)[:, None] * prototype + noise * np.sqrt(variance)
    return X, 2 * prototype / variance


def two_feature() -> Workload:
    """One unreliable and one reliable feature."""
    rng = np.random.default_rng(1)
    prototype, variance = np.array([1.0, -1.0]), np.array([25.0, 1.0])
    X = np.repeat([-1.0, 1.0], 300)[:, None] * prototype + rng.standard_normal((600, 2)) * np.sqrt(variance)
    return Workload(X, _labels(rng, X, 2 * prototype / variance), 100.0)


def ideal_observer() -> Workload:
    """Separable classes: a skewed posterior that the prior bounds."""
    X, w = _block()
    return Workload(X, _labels(np.random.default_rng(20), X, w), float(np.sqrt(2.0)))


def subject() -> Workload:
    """The same stimuli with noisy, human-like responses."""
    X, w = _block()
    return Workload(X, _labels(np.random.default_rng(3), X, 0.08 * w), 100.0)


def breast_cancer() -> Workload:
    """Real, nearly separable, strongly collinear."""
    X, y = load_breast_cancer(return_X_y=True)
    return Workload(np.column_stack([np.ones(len(X)), (X - X.mean(0)) / X.std(0)]), y.astype(np.int64), 2.5)


def tall() -> Workload:
    """Many rows of correlated features."""
    rng = np.random.default_rng(5)
    Z = rng.standard_normal((20000, 49))
    for j in range(1, 49):
        Z[:, j] = 0.5 * Z[:, j - 1] + np.sqrt(0.75) * Z[:, j]
    X, w = np.column_stack([np.ones(20000), Z]), 0.3 * rng.standard_normal(50)
    return Workload(X, _labels(rng, X, w), 2.5)


def image_template() -> NDArray[np.float64]:
    u, v = np.meshgrid(*[np.arange(16) - 7.5] * 2)
    w = (np.exp(-(u**2 + v**2) / (2 * 3.5**2)) * np.cos(2 * np.pi * u / 10)).ravel()
    return w * (1.5 / np.linalg.norm(w))


def image() -> Workload:
    """A 16 x 16 classification image."""
    rng = np.random.default_rng(6)
    X = rng.standard_normal((5000, 256))
    return Workload(X, _labels(rng, X, image_template()), 1.0)


def rare() -> Workload:
    """About 0.5% positives."""
    rng = np.random.default_rng(7)
    X = np.column_stack([np.ones(10000), rng.standard_normal((10000, 9))])
    return Workload(X, _labels(rng, X, np.r_[-6.0, 0.4 * rng.choice([-1.0, 1.0], 9)]), 10.0)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    make.__name__: make for make in (two_feature, ideal_observer, subject, breast_cancer, tall, image, rare)
}


def target_of(workload: Workload) -> Any:
    """The compiled posterior of a workload, for timing its kernels alone."""
    from cuewise import priors
    from cuewise._core.threads import Workers
    from cuewise.logistic._coordinates.sparse_rows import SparseCoordinates
    from cuewise.logistic._coordinates.whitened import Coordinates
    from cuewise.logistic._data.features import Features
    from cuewise.logistic._data.unique_rows import unique_rows_of
    from cuewise.logistic._model.likelihood import Likelihood
    from cuewise.logistic._model.regression import Regression
    from cuewise.priors._prior import Terms

    unique_rows, workers = unique_rows_of(*workload[:2], np.ones(len(workload.y))), Workers(1)
    features = Features(workload.X, unique_rows, workers)
    prior = priors.Normal(workload.prior_scale)._standardise(Terms(features.spread))
    kind = SparseCoordinates if features.is_thin else Coordinates
    coordinates = kind(features, prior, None, 1, workers)
    return Regression(coordinates, Likelihood(2), workers)
