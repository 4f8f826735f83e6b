"""The columns that a learned prior is put on, so that no offset matters, and the way back to the user's terms.

With 500 added to x, the column x:c is mostly 500 c, and a prior on it would say more of c than of the interaction. So
each column is replaced by what is left of it after the terms that it contains. That changes the prior, never the model.

Likewise, a factor's dummies all measure from one level, and independent priors on them would say that this level is
typical. So it gets a column of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise.logistic._data import factors
from cuewise.logistic._data import products as _products
from cuewise.logistic._data.factors import References
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import dense_rows

_ROUNDING = 1e-13  # of a column's size: with less than this left of it, it is a copy of the terms that it contains


class Basis(NamedTuple):
    """The fit's columns are `(X − mean) @ mixing`, then the `references`. `X @ constant` is 1 in every row."""

    mixing: Floats | None = None
    mean: Floats | None = None
    constant: Floats | None = None
    references: References | None = None

    @property
    def is_users_own(self) -> bool:
        return all(part is None for part in self)

    def user_terms(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Take draws of the fit's own weights, [..., feature], and intercepts."""
        n_features = coef.shape[-1] - (0 if self.references is None else len(self.references.offsets))
        coef, of_references = coef[..., :n_features], coef[..., n_features:]
        if self.mixing is not None and self.mean is not None:
            coef = coef @ self.mixing.T
            intercept = intercept - coef @ self.mean
        if self.references is not None:
            coef = coef + of_references @ self.references.slopes.T
            intercept = intercept + of_references @ self.references.offsets
        if self.constant is not None:
            coef, intercept = coef + intercept[..., None] * self.constant, np.zeros_like(intercept)
        return coef, intercept

    def covariance(self, sds: Floats, intercept_sd: float, own_mean: Floats) -> Floats:
        """Give the prior of the user's weights. The intercept's SD is at the mean of the fit's own columns."""
        weights = np.vstack([np.diag(sds), np.zeros_like(sds)])
        intercepts = np.append(-sds * own_mean, intercept_sd)
        root, _ = self.user_terms(weights, intercepts)
        return root.T @ root


def find(features: Features, contained: Sequence[Sequence[int]], has_intercept: bool) -> tuple[Basis, Any]:
    """Give the basis, and the fit's columns in place of X, or None if those are X's own.

    `contained` is from a formula. Without one it is empty, and products are recognised by their values.
    """
    constant = None if has_intercept else _constant_among(features)
    contained = contained or _products.factors_of(features)
    unique_rows, is_centred = features.unique_rows, has_intercept or constant is not None
    basis, columns = Basis(constant=constant), None
    if any(contained):
        mean = features.mean * is_centred
        mixing, residuals = residualised(dense_rows(features.X, unique_rows.rows), unique_rows.weights, contained, mean)
        columns = (dense_rows(features.X, slice(None)) - mean) @ mixing
        columns[unique_rows.rows] = residuals  # whose rounding does not depend on the order of the rows
        basis = Basis(mixing, mean, constant)
    products = [column for column, parts in enumerate(contained) if parts]
    if is_centred and (found := factors.references(features, products)):
        references, indicators = found
        columns = np.hstack([dense_rows(features.X, slice(None)) if columns is None else columns, indicators])
        basis = basis._replace(references=references)
    return basis, columns


def residualised(
    rows: Floats, weights: Floats, contained: Sequence[Sequence[int]], mean: Floats
) -> tuple[Floats, Floats]:
    """Give `mixing`, and `(rows − mean) @ mixing`, which is formed step by step since it may be a small difference."""
    mixing, residuals, roots = np.eye(rows.shape[1]), rows - mean, np.sqrt(weights)
    # A term contains all that its parts contain, so the shorter lists come first.
    for column in sorted(range(len(contained)), key=lambda column: len(contained[column])):
        if not (parts := list(contained[column])):
            continue
        slopes = _least_squares(residuals[:, parts] * roots[:, None], residuals[:, column] * roots)
        left = residuals[:, column] - residuals[:, parts] @ slopes
        if np.linalg.norm(left * roots) > _ROUNDING * np.linalg.norm(rows[:, column] * roots):
            residuals[:, column] = left
            mixing[:, column] -= mixing[:, parts] @ slopes
    return mixing, residuals


def constant_among(rows: Floats) -> Floats | None:
    """Give weights under which the columns of one or two values add up to 1, as the conditions' intercepts do."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    is_indicator = ((rows == low) | (rows == high)).all(axis=0) & ((low == high) | (low == 0) | (high == 0))
    if not is_indicator.any():
        return None
    constant = np.zeros(rows.shape[1])
    constant[is_indicator] = _least_squares(rows[:, is_indicator], np.ones(len(rows)))
    return constant if np.abs(rows @ constant - 1).max() < 1e-9 else None


def _constant_among(features: Features) -> Floats | None:
    unique_rows, candidates = features.unique_rows, factors.two_valued(features)
    if (
        not candidates.size
        or (found := constant_among(dense_rows(features.X[:, candidates], unique_rows.rows))) is None
    ):
        return None
    constant = np.zeros(features.X.shape[1])
    constant[candidates] = found
    return constant


def _least_squares(columns: Floats, target: Floats) -> Floats:
    """Scale the columns first, so that their units do not decide which of them count as dependent."""
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1
    return np.linalg.lstsq(columns / sizes, target, rcond=1e-10)[0] / sizes
