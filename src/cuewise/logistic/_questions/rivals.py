"""Which of several fitted regressions predicts best."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import tracked
from cuewise._core.threads import Workers, single_threaded_blas
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise.logistic._data.design import Inputs, as_frame, find_column, group_labels
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._inference.fitted import InferenceMixin

_FEW_NATS, _FEW_ERRORS = 4, 2  # within either of which a model has no clear loss
_MOST_FOLDS = 1000


class _Rival(NamedTuple):
    model: InferenceMixin
    X: Any
    design: Inputs
    responses: Responses


class _Fold(NamedTuple):
    """Each row's weight in the fit, and among what is predicted."""

    fitted: Floats
    held_out: Floats


def compare(
    models: Mapping[Hashable, Any],
    X: ArrayLike | Mapping[Hashable, ArrayLike],
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    n_trials: ArrayLike | None = None,
    cv: Any = "loo",
    groups: Any = None,
    max_refits: int = 100,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Compare fitted classifiers by how well each predicts rows that it was not fitted to.

    Parameters
    ----------
    models : mapping
        Fitted classifiers, by name. They must have been fitted to the same rows and responses.
    X : table, array_like or mapping
        The data given to `fit`. Each model takes its own columns from a table. For arrays, map each name to its own.
    y, sample_weight, n_trials
        As given to `fit`.
    cv : "loo", int or scikit-learn splitter, default "loo"
        "loo" leaves out one trial, or one row of counts, as the method `loo` does. A number is that of random folds.
    groups : str, list or array_like, optional
        Columns, or a label for each row. Whole groups are then left out, which asks how well new ones are predicted.
    max_refits : int, default 100
        The most fits of each model that "loo" may take.
    random_state : None, int, Generator or RandomState
        The source of the folds.

    Returns
    -------
    DataFrame
        Indexed by name, with the best first. `elpd` is the summed log probability of what was left out, and `behind`
        is the best model's less this one's. `se` and `behind_se` are their standard errors, over groups if there are
        any. The `verdict` is "no clear loss" under 4 nats behind, or within two errors.
    """
    rivals = _checked_rivals(models, X, y, sample_weight, n_trials)
    first = next(iter(rivals.values()))
    weights = first.responses.weights * (first.responses.trials > 0)
    group = None if groups is None else _group_of_rows(groups, first.X, X, weights)
    checks.whole("max_refits", max_refits, low=0)

    if isinstance(cv, str) and cv == "loo" and group is None:
        options: Any = {"n_trials": n_trials, "max_refits": max_refits}
        scores = [rival.model.loo(rival.X, y, sample_weight, **options).pointwise["elpd"] for rival in rivals.values()]
    else:
        folds = list(_folds(cv, first, group, max_refits, seeding.generator(random_state)))
        scores = [_held_out_scores(name, rival, folds) for name, rival in rivals.items()]
        weights = weights * np.any([fold.held_out for fold in folds], axis=0)
    return _ranked(list(rivals), np.array(scores), weights, group)


def _checked_rivals(models: Any, X: Any, y: Any, sample_weight: Any, n_trials: Any) -> dict[Hashable, _Rival]:
    if not (isinstance(models, Mapping) and models and all(isinstance(own, InferenceMixin) for own in models.values())):
        raise OptionError(named("models"), ' must map names to fitted classifiers, as in {"plain": a, "mixed": b}.')
    has_own_X = isinstance(X, Mapping) and all(name in X and np.ndim(X[name]) == 2 for name in models)
    rivals: dict[Hashable, _Rival] = {}
    for name, model in models.items():
        model._predictive()  # which refuses one that is not fitted
        own_X = model._own_columns(X[name] if has_own_X else X)
        design, responses = model._read(own_X), model._responses(own_X, y, sample_weight, n_trials)
        if model._fitted["has_class_weights"]:
            raise OptionError(
                f"Model {name!r} has ", named("class_weight"), ", so its probabilities are not the data's."
            )
        if not model._was_fitted_to(design, responses):
            raise ValueError(
                f"Model {name!r} was not fitted to these rows, responses, weights and counts. Scores on different rows "
                "cannot be compared, so fit every model to the same ones, and pass those."
            )
        rivals[name] = _Rival(model, own_X, design, responses)

    (first_name, first), *others = rivals.items()
    for name, rival in others:
        if not _have_same_responses(first, rival):
            raise ValueError(
                f"Models {first_name!r} and {name!r} predict different responses, so their scores differ in kind."
            )
    return rivals


def _have_same_responses(first: _Rival, second: _Rival) -> bool:
    """The classes may be in another order, or have other names."""
    a, b = first.responses, second.responses
    if a.labels.shape != b.labels.shape or (a.n_trials is None) != (b.n_trials is None):
        return False
    if a.n_trials is not None and b.n_trials is not None:
        is_same = np.array_equal(a.labels, b.labels) or np.array_equal(a.labels, b.n_trials - b.labels)
        return is_same and np.array_equal(a.n_trials, b.n_trials)
    pairs = np.unique([a.labels, b.labels], axis=1)
    return all(len(set(side)) == pairs.shape[1] for side in pairs.tolist())


def _group_of_rows(groups: Any, own_X: Any, X: Any, weights: Floats) -> Ints:
    if pd.api.types.is_list_like(groups) and len(groups) == weights.size:
        table, columns = pd.DataFrame({"groups": np.asarray(_table.per_row("groups", groups, own_X))}), ["groups"]
    else:
        table = as_frame(own_X if isinstance(X, Mapping) else X)
        columns = [find_column(table, name) for name in _table.as_list(groups)]
    codes, labels = group_labels(table, columns)
    rank = _table.fixed_order(labels).argsort()[codes]
    used = np.unique(rank[weights > 0])
    if used.size < 2:
        raise OptionError(named("groups"), " has only one group, and leaving it out would leave nothing to fit.")
    return np.minimum(used.searchsorted(rank), used.size - 1)


def _folds(cv: Any, rival: _Rival, group: Ints | None, max_refits: int, rng: np.random.Generator) -> Iterator[_Fold]:
    weights = rival.responses.weights
    if not isinstance(cv, str) and hasattr(cv, "split"):
        yield from _folds_of_splitter(cv, rival.responses, group)
        return

    n_units = int(np.count_nonzero(weights) if group is None else group.max() + 1)
    if isinstance(cv, str) and cv == "loo":
        if n_units > max_refits:
            raise OptionError(
                f"Leaving out each of {n_units:,} groups takes as many fits. Use ",
                Option("cv", 10),
                ", or raise ",
                named("max_refits"),
                ".",
            )
        cv = n_units
    if not isinstance(cv, Integral):
        raise OptionError(named("cv"), f' must be "loo", a number of folds, or a scikit-learn splitter; got {cv!r}.')
    n_trials = int(np.ceil(weights).sum())
    n_folds = checks.whole("cv", cv, low=2, high=min(n_trials if group is None else n_units, _MOST_FOLDS))

    turn_of_row = rng.permutation(weights.size) if group is None else rng.permutation(n_units)[group]
    # A weight is so many trials, which go their own ways. A whole row would take every such response with it.
    is_repeated = (weights > 1) & (weights % 1 == 0) & (group is None)
    left = np.where(is_repeated, weights, 0).astype(np.int64)
    for fold in range(n_folds):
        taken = rng.binomial(left, 1 / (n_folds - fold))
        left -= taken
        held_out = np.where(is_repeated, taken, weights * (turn_of_row % n_folds == fold))
        yield _Fold(weights - held_out, held_out)


def _folds_of_splitter(splitter: Any, responses: Responses, group: Ints | None) -> Iterator[_Fold]:
    """The splitter is shown a weighted row as so many trials, unless it has a fold for each row already."""
    weights = responses.weights
    rows, each = np.arange(weights.size), weights
    if group is None and not (np.any(weights % 1) or hasattr(splitter, "test_fold")):
        checks.fits_in_memory("A row for each trial", 5 * weights.sum(), "Give ", named("cv"), " as a number.")
        rows = rows.repeat(weights.astype(np.intp))
        each = np.ones(rows.size)
    for sides in splitter.split(np.zeros((rows.size, 1)), responses.labels[rows], group):
        yield _Fold(*(np.bincount(rows[side], each[side], weights.size).astype(float) for side in sides))


def _held_out_scores(name: Hashable, rival: _Rival, folds: list[_Fold]) -> Floats:
    """Give each row's log probability when it was left out, averaged over the times that it was."""
    totals, n_unreliable = np.zeros(rival.responses.weights.size), 0
    with single_threaded_blas(), Workers(rival.model.n_jobs) as workers:
        refitter = rival.model._refitter(rival.design, rival.responses, workers)
        for fitted, held_out in tracked(folds, f"Refitting {name}"):
            if (rows := np.flatnonzero(held_out)).size:
                scores, is_reliable = refitter.held_out_scores(fitted, rows)
                totals[rows] += held_out[rows] * scores
                n_unreliable += not is_reliable
    if n_unreliable:
        warn(
            f"{n_unreliable} of the {len(folds)} refits of {name!r} did not converge. Fit it with more ",
            named("n_draws"),
            ".",
            category=ConvergenceWarning,
        )
    return totals / np.maximum(sum(fold.held_out for fold in folds), 1e-300)


def _ranked(names: list[Hashable], scores: Floats, weights: Floats, group: Ints | None) -> pd.DataFrame:
    """`scores` is [model, row]. The rows of a group are not independent, so its total is the unit of the errors."""
    correction = 1.0
    if group is not None:
        scores = np.array([np.bincount(group, weights * own) for own in scores])
        weights = (np.bincount(group, weights) > 0).astype(float)
        correction = weights.sum() / max(weights.sum() - 1, 1)  # which matters only among few

    def total_and_error(values: Floats) -> tuple[Floats, Floats]:
        totals = values @ weights
        departures = values - totals[:, None] / weights.sum()
        return totals, np.sqrt(correction * departures**2 @ weights)

    elpd, se = total_and_error(scores)
    behind, behind_se = total_and_error(scores[elpd.argmax()] - scores)
    is_clear = behind >= np.maximum(_FEW_NATS, _FEW_ERRORS * behind_se)
    verdict = np.where(is_clear, "worse", "no clear loss").astype(object)
    verdict[elpd.argmax()] = "best"
    columns = {"elpd": elpd, "se": se, "behind": behind, "behind_se": behind_se, "verdict": verdict}
    table = pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))
    return table.sort_values("elpd", ascending=False, kind="stable")
