"""Models besides the binary logit, each as our options and as an energy for NumPyro. None has an intercept."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from problems.workloads import subject
from sklearn.datasets import load_digits

from cuewise import priors


class Variant(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    options: dict
    energy: Callable
    size: int
    coefficients: Callable = lambda draws: draws


def _binary(options, log_likelihood, log_prior=lambda w: -w @ w / 2):
    X, y, _ = subject()
    options = {"prior": priors.Normal(1.0)} | options
    return Variant(X, y, options, lambda X, w: -log_likelihood((2 * y - 1) * (X @ w)).sum() - log_prior(w), X.shape[1])


def _softmax(X, y):
    shape = (y.max() + 1, X.shape[1])

    def energy(X, w):
        return w @ w / 2 - jax.nn.log_softmax(X @ w.reshape(shape).T)[np.arange(len(y)), y].sum()

    def contrasts(draws):
        by_class = draws.reshape(*draws.shape[:2], *shape)
        return (by_class - by_class.mean(axis=2, keepdims=True)).reshape(draws.shape)

    return Variant(X, y, {"prior": priors.Normal(1.0)}, energy, np.prod(shape), contrasts)


def probit():
    """Probit"""
    return _binary({"link": "probit"}, jax.scipy.special.log_ndtr)


def lapses():
    """A fitted lapse rate"""
    X, y, _ = subject()

    def energy(X, theta):
        w, lapse = theta[:-1], jax.nn.sigmoid(theta[-1])
        p = lapse / 2 + (1 - lapse) * jax.nn.sigmoid((2 * y - 1) * (X @ w))
        return w @ w / 2 - jnp.log(p).sum() - jnp.log(lapse) - 10 * jnp.log1p(-lapse)

    options = {"prior": priors.Normal(1.0), "lapse": "fit"}
    return Variant(X, y, options, energy, X.shape[1] + 1, lambda draws: draws[..., :-1])


def student():
    """`StudentT`"""
    return _binary({"prior": priors.StudentT(1.0)}, jax.nn.log_sigmoid, lambda w: -2.5 * jnp.log1p(w**2 / 4).sum())


def softmax():
    """Three classes"""
    X, rng = subject().X, np.random.default_rng(0)
    return _softmax(X, np.argmax(X @ rng.normal(0, 0.05, (20, 3)) + rng.gumbel(size=(600, 3)), axis=1))


def digits():
    """Ten classes: scikit-learn's digits"""
    X, y = load_digits(return_X_y=True)
    return _softmax(X / 16, y)


VARIANTS = {make.__name__: make for make in (probit, lapses, student, softmax, digits)}
