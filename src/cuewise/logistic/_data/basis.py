"""The columns that a learned prior is put on, chosen so that no offset matters, and the way back to the user's terms.

With 500 added to x, the interaction x:c is mostly 500 c, and a prior on its weight would say more of c than of the
interaction. So each column is replaced by its residual from a regression on the terms that it contains, as x:c contains
x and c. That changes the prior, but never the model.

Likewise, a factor's dummies all measure from its reference level, and independent priors on them would say that this
level is typical. So the reference level gets a column of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise.logistic._data.factors import References, find_references, two_valued_columns
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.products import factors_of
from cuewise.logistic._data.unique_rows import dense_rows

_ROUNDING = 1e-13  # of a column's size: with a smaller residual, the column is a copy of the terms that it contains
_ALL_ROWS = slice(None)


class Basis(NamedTuple):
    """The fitted columns are `(X − mean) @ mixing`, followed by those of the `references`.

    A model without an intercept may have columns that add up to one: `X @ constant` is then 1 in every row. Any part
    that is not needed is None.
    """

    mixing: Floats | None = None  # [feature, feature]
    mean: Floats | None = None  # [feature]
    constant: Floats | None = None  # [feature]
    references: References | None = None

    @property
    def is_users_own(self) -> bool:
        """Whether the fitted columns are simply those of X."""
        return all(part is None for part in self)

    def user_terms(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Turn weights of the fitted columns, [..., column], and intercepts, [...], into those of the columns of X."""
        n_references = 0 if self.references is None else len(self.references.offsets)
        n_features = coef.shape[-1] - n_references
        reference_coef = coef[..., n_features:]
        coef = coef[..., :n_features]

        if self.mixing is not None and self.mean is not None:
            coef = coef @ self.mixing.T
            intercept = intercept - coef @ self.mean
        if self.references is not None:
            coef = coef + reference_coef @ self.references.slopes.T
            intercept = intercept + reference_coef @ self.references.offsets
        if self.constant is not None:  # the user's model has no intercept, so these columns take it up
            coef = coef + intercept[..., None] * self.constant
            intercept = np.zeros_like(intercept)
        return coef, intercept

    def covariance(self, sds: Floats, intercept_sd: float, own_mean: Floats) -> Floats:
        """Give the prior covariance of the user's weights, [feature, feature].

        The weights of the fitted columns are independent, with SDs `sds`. `intercept_sd` is the SD of the linear
        predictor at `own_mean`, which is the mean of the fitted columns.
        """
        # Each row is a step of one SD in one independent parameter: in each weight, and last in the intercept.
        weight_steps = np.vstack([np.diag(sds), np.zeros_like(sds)])
        intercept_steps = np.append(-sds * own_mean, intercept_sd)
        user_steps, _ = self.user_terms(weight_steps, intercept_steps)
        return user_steps.T @ user_steps


def find(features: Features, contained: Sequence[Sequence[int]], has_intercept: bool) -> tuple[Basis, Any]:
    """Give the basis, and the columns to fit in place of X, [row, column]. Those are None if X itself serves.

    `contained` lists for each feature the features that it contains, and comes from a formula. Without a formula it is
    empty, and products are recognised by their values.
    """
    constant = None if has_intercept else _constant_among_features(features)
    is_centred = has_intercept or constant is not None
    contained = contained or factors_of(features)
    basis = Basis(constant=constant)
    columns = None

    if any(contained):
        mean = features.mean if is_centred else 0 * features.mean
        rows, weights = features.unique_rows.rows, features.unique_rows.weights
        mixing, residuals = residualised(dense_rows(features.X, rows), weights, contained, mean)
        columns = (dense_rows(features.X, _ALL_ROWS) - mean) @ mixing
        columns[rows] = residuals  # whose rounding does not depend on the order of the rows
        basis = Basis(mixing, mean, constant)

    products = [column for column, parts in enumerate(contained) if parts]
    found = find_references(features, excluded=products) if is_centred else None
    if found is not None:
        references, indicators = found
        if columns is None:
            columns = dense_rows(features.X, _ALL_ROWS)
        columns = np.hstack([columns, indicators])
        basis = basis._replace(references=references)
    return basis, columns


def residualised(
    rows: Floats, weights: Floats, contained: Sequence[Sequence[int]], mean: Floats
) -> tuple[Floats, Floats]:
    """Replace each column of `rows − mean` by its residual from a weighted regression on the columns that it contains.

    Give `mixing`, [column, column], and the residuals, [row, column]. Those equal `(rows − mean) @ mixing`, but they
    are formed step by step, since they may be small differences of large numbers.
    """
    mixing = np.eye(rows.shape[1])
    residuals = rows - mean
    root_weights = np.sqrt(weights)

    # A term contains all that its parts contain, so taking the shorter lists first puts the parts before the term.
    simplest_first = sorted(range(len(contained)), key=lambda column: len(contained[column]))
    for column in simplest_first:
        parts = list(contained[column])
        if not parts:
            continue
        slopes = _least_squares(residuals[:, parts] * root_weights[:, None], residuals[:, column] * root_weights)
        residual = residuals[:, column] - residuals[:, parts] @ slopes
        residual_size = np.linalg.norm(residual * root_weights)
        column_size = np.linalg.norm(rows[:, column] * root_weights)
        if residual_size > _ROUNDING * column_size:
            residuals[:, column] = residual
            mixing[:, column] -= mixing[:, parts] @ slopes
    return mixing, residuals


def constant_among(rows: Floats) -> Floats | None:
    """Give weights, [column], under which the columns add up to 1 in every row, or None if there are none.

    Only indicators count, such as an intercept for each condition: columns of one value, or of zero and one other.
    """
    low, high = rows.min(axis=0), rows.max(axis=0)
    has_at_most_two_values = ((rows == low) | (rows == high)).all(axis=0)
    is_indicator = has_at_most_two_values & ((low == high) | (low == 0) | (high == 0))
    if not is_indicator.any():
        return None

    constant = np.zeros(rows.shape[1])
    constant[is_indicator] = _least_squares(rows[:, is_indicator], np.ones(len(rows)))
    largest_error = np.abs(rows @ constant - 1).max()
    return constant if largest_error < 1e-9 else None


def _constant_among_features(features: Features) -> Floats | None:
    """Apply `constant_among` to X, of which only the columns that could be indicators are copied."""
    candidates = two_valued_columns(features)
    if not candidates.size:
        return None
    candidate_weights = constant_among(dense_rows(features.X[:, candidates], features.unique_rows.rows))
    if candidate_weights is None:
        return None
    constant = np.zeros(features.X.shape[1])
    constant[candidates] = candidate_weights
    return constant


def _least_squares(columns: Floats, target: Floats) -> Floats:
    """Give the slopes of `target` on the columns."""
    # The columns are scaled first, so that their units do not decide which of them count as dependent.
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1
    scaled_slopes = np.linalg.lstsq(columns / sizes, target, rcond=1e-10)[0]
    return scaled_slopes / sizes
