"""What each group's own trials say of one of its weights, to set beside the pooled estimate.

A multilevel fit draws each group's weights toward the population's. The unpooled estimate shows how far: it is the mode
of the group's effects under a weak prior, with everything else held at its posterior mean.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._inference.fitted import InferenceMixin
from cuewise.logistic._prediction.predictive import Predictive

_PRIOR_SD = 2.5  # per SD of the term: a weak prior, which keeps the weights of a group with separable data finite
_N_STEPS = 30
_NUDGE = 1e-4


class _GroupedRows(NamedTuple):
    """The unique rows, as one grouping sees them."""

    level: Ints
    values: Floats  # of the terms that vary, [row, term]
    offset: Floats  # the rest of the linear predictor, at its posterior mean


def pooled_and_alone(
    model: InferenceMixin, X: Any, y: Any, sample_weight: Any, n_trials: Any, group: Any, term: str
) -> tuple[Floats, Floats, Floats]:
    """Give three estimates of the weight of a `term` that varies by `group`, in a model with one output.

    They are the population's draws, [draw], each level's draws, [draw, level], and each level's unpooled mode, [level].
    """
    design = model._read(X)
    unique_rows = model._responses(X, y, sample_weight, n_trials).unique_rows(design.keys())
    if unique_rows.digest != model._fitted["digest"]:
        raise ValueError("This figure needs the X, y, sample_weight and n_trials that were given to fit.")
    predictive = model._predictive()
    features = design.features[unique_rows.rows]

    mean_coef = predictive.coef.mean(axis=(0, 1))[0]
    offset = features @ mean_coef + predictive.intercept.mean()
    if design.offset is not None:
        offset += design.offset[unique_rows.rows]
    for effects, group_rows in zip(model._effects(), design.groups, strict=True):
        level = group_rows.level[unique_rows.rows]
        values = group_rows.values[unique_rows.rows]
        if effects.name == group:
            own_effects, own_level, own_values = effects, level, values
        else:
            mean_effects = effects.draws.mean(axis=(0, 1))
            offset += np.vecdot(mean_effects[level], values)
    rows = _GroupedRows(own_level, own_values, offset)
    unpooled_effects = _unpooled_modes(predictive, unique_rows, rows, start=own_effects.draws.mean(axis=(0, 1)))

    position = own_effects.terms.index(term)
    fixed_columns = np.column_stack([np.ones(len(features)), features])
    fixed_draws = np.column_stack([predictive.intercept.ravel(), predictive.coef.reshape(predictive.n_draws, -1)])
    population = fixed_draws @ _in_varying_terms(fixed_columns, rows.values)[position]
    pooled = population[:, None] + own_effects.draws[..., position].reshape(predictive.n_draws, -1)
    unpooled = population.mean() + unpooled_effects[:, position]
    return population, pooled, unpooled


def _unpooled_modes(predictive: Predictive, unique_rows: UniqueRows, rows: _GroupedRows, start: Floats) -> Floats:
    """Maximise every level's own posterior at once, by Fisher's scoring. `start` and the result are [level, term]."""
    labels, weights = unique_rows.labels, unique_rows.weights
    term_sds = rows.values.std(axis=0)
    prior_precision = np.diag((np.where(term_sds > 0, term_sds, 1) / _PRIOR_SD) ** 2)

    def sum_of_terms_by_level(multipliers: Floats) -> Floats:
        """Multiply each row's terms by a number, and add up each level's rows, to give [level, term]."""
        totals = np.zeros(start.shape)
        np.add.at(totals, rows.level, rows.values * multipliers[:, None])
        return totals

    effects = start
    for _ in range(_N_STEPS):
        eta = (rows.offset + np.vecdot(effects[rows.level], rows.values))[:, None]
        slope, curvature = weights * _score_and_information(predictive, eta, labels)
        gradient = sum_of_terms_by_level(slope) - effects @ prior_precision
        information_by_term = [sum_of_terms_by_level(curvature * values) for values in rows.values.T]
        information = np.stack(information_by_term, axis=1) + prior_precision  # [level, term, term]
        full_step = np.linalg.solve(information, gradient[..., None])[..., 0]
        effects = effects + full_step / 2
    return effects


def _score_and_information(predictive: Predictive, eta: Floats, labels: Ints) -> Floats:
    """Give each row's slope of the log likelihood by η, and Fisher's information in η, by central differences."""
    edges = predictive.edges
    typical_edges = None if edges is None else edges.mean(axis=0)
    nudged = eta + np.array([-_NUDGE, 0, _NUDGE])[:, None, None]
    below, log_p, above = predictive.likelihood.log_probabilities(nudged, predictive.lapse.mean(), typical_edges)
    scores = (above - below) / (2 * _NUDGE)  # [row, class]
    return np.array([scores[np.arange(labels.size), labels], np.vecdot(np.exp(log_p), scores**2)])


def _in_varying_terms(fixed: Floats, varying: Floats) -> Floats:
    """Give the weight of each varying term in each of the population's columns, as [term, column].

    A formula may have coded one variable in different ways in the two, so they cannot be matched by name. Instead each
    `fixed` column is regressed on the `varying` ones, together with those fixed ones that add a direction to them.
    """
    n_terms = varying.shape[1]
    both = np.hstack([varying, fixed])
    sizes = np.maximum(np.linalg.norm(both, axis=0), 1e-300)
    scaled = both / sizes

    # The diagonal of R says how much of each column lies outside the span of the columns before it.
    outside_span = np.abs(np.diagonal(np.linalg.qr(scaled, mode="r")))
    is_predictor = np.zeros(sizes.size, bool)
    is_predictor[: outside_span.size] = outside_span > 1e-9
    is_predictor[:n_terms] = True

    slopes = np.linalg.lstsq(scaled[:, is_predictor], fixed)[0]
    return slopes[:n_terms] / sizes[:n_terms, None]
