"""A classifier's `y`: labels or counts, with their weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.utils.multiclass import check_classification_targets

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.typing import Floats, Ints
from cuewise._table import listing, lookalikes
from cuewise._table.trial_table import MAX_COUNT
from cuewise.logistic._data.unique_rows import UniqueRows, unique_rows_of

MAX_CLASSES = 100  # the curvature costs their square on every row
_IF_COUNTS = Message("If y counts successes, pass each row's trials as ", Option("n_trials"), ".")


class Responses(NamedTuple):
    labels: Ints  # positions among the classes or, with `n_trials`, successes
    weights: Floats
    n_trials: Floats | None = None

    @classmethod
    def of_counts(cls, y: NDArray, weights: Floats, n_trials: Any) -> Self:
        n, k = _table.finite("n_trials", n_trials), _table.finite("With n_trials, y", y)
        if n.shape not in ((), k.shape):
            raise OptionError(
                named("n_trials"), f" has shape {n.shape}. Give one number, or one for each of {k.size} rows."
            )
        n = np.full(k.shape, n)
        if not (is_valid := (n % 1 == 0) & (k % 1 == 0) & (k >= 0) & (k <= n) & (n <= MAX_COUNT)).all():
            row = is_valid.argmin()
            found = f"Row {row} has {k[row]:g} of {n[row]:g} trials. With "
            raise OptionError(found, named("n_trials"), ", y is the whole number of successes, and not their share.")
        return cls(k.astype(np.intp), weights, n)

    @classmethod
    def of_labels(cls, y: NDArray, weights: Floats, classes: NDArray) -> Self:
        labels = pd.Index(classes).get_indexer(y)
        if (labels < 0).any():
            raise ValueError(f"y has {listing(y[labels < 0][:1])}, but the classes are {listing(classes)}.")
        return cls(labels, weights)

    @property
    def trials(self) -> Floats:
        return self.weights if self.n_trials is None else self.weights * self.n_trials

    def subset(self, rows: Ints) -> "Responses":
        return Responses(self.labels[rows], self.weights[rows], None if self.n_trials is None else self.n_trials[rows])

    def unique_rows(self, keys: Any) -> UniqueRows:
        if self.n_trials is None:
            return unique_rows_of(keys, self.labels, self.weights)
        n, weights = len(self.labels), self.weights * np.array([self.n_trials - self.labels, self.labels])
        found = unique_rows_of(keys[np.tile(np.arange(n), 2)], np.arange(2).repeat(n), weights.ravel())
        return found._replace(rows=found.rows % n)

    def log_likelihood(self, log_p: Floats, part: slice) -> Floats:
        """Turn some rows' [row, draw, class] into [row, draw]."""
        if self.n_trials is None:
            return log_p[np.arange(len(log_p)), :, self.labels[part]]
        k, n = self.labels[part, None], self.n_trials[part, None]
        return k * log_p[..., 1] + (n - k) * log_p[..., 0] - np.log1p(n) - special.betaln(k + 1, n - k + 1)


def read(y: NDArray, weights: Floats, n_trials: Any) -> tuple[Responses, NDArray]:
    """Give the responses of a fit, and their classes."""
    if n_trials is not None:
        counts = Responses.of_counts(y, weights, n_trials)
        if not counts.trials.any():
            raise OptionError(named("n_trials"), " is zero in every row, so there is nothing to fit.")
        return counts, np.arange(2)
    if y.dtype.kind not in "biu":
        try:
            check_classification_targets(y)
        except TypeError:
            raise ValueError("y mixes labels of different types, or has blanks. Remove or recode them.") from None
    classes, n = np.unique(y[weights > 0]), max(weights.sum(), len(weights))
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {listing(classes)}. A fit needs examples of at least two.")
    if len(classes) > min(MAX_CLASSES, max(20, n / 2)):
        raise OptionError(
            f"y has {len(classes):,} classes in {n:,.0f} trials. The limit is {MAX_CLASSES}, and beyond 20 one for "
            f"every two trials. Is y a column of identifiers or measurements? It starts {listing(classes, 4)}. ",
            _IF_COUNTS,
        )
    if len(classes) > 2 and (slip := lookalikes("y", classes)):
        warn(slip)
    return Responses(np.searchsorted(classes, y), weights), classes


def kind_of_counts(n_trials: Any) -> float | str | None:
    """Give what a fit keeps of `n_trials`: the one number for all rows, "by row", or None if `y` holds labels."""
    if n_trials is None:
        return None
    return "by row" if np.ndim(n_trials) else float(n_trials)


def warn_if_counts(X: Any, unique_rows: UniqueRows, classes: NDArray) -> None:
    """Counts have an order, so their classes' mean features lie along a line. Or else many of them are rare."""
    if len(classes) < 4 or classes.dtype.kind not in "iuf" or classes[0] < 0:
        return
    totals = np.bincount(unique_rows.labels, unique_rows.weights)
    averaging = sparse.csr_array(
        (unique_rows.weights / totals[unique_rows.labels], (unique_rows.labels, unique_rows.rows)),
        (totals.size, X.shape[0]),
    )
    means = (averaging @ X).toarray() if sparse.issparse(X) else averaging @ X
    means, order = means - totals @ means / totals.sum(), classes - totals @ classes / totals.sum()
    with np.errstate(all="ignore"):
        along = ((totals * order) @ means) ** 2 / (totals @ order**2) / (totals @ means**2)
    # By chance, a feature's share along the line is Beta(½, (classes − 2) / 2).
    bar = special.betaincinv(0.5, len(classes) / 2 - 1, 1 - 0.03 / max(along.size, 1))
    if (along > max(bar, 0.6)).any() or (len(classes) >= 8 and totals.min() <= 2):
        found = f"y has {len(classes)} classes that look like counts or ratings, and a softmax ignores their order. "
        warn(found, _IF_COUNTS)


def with_class_weights(unique_rows: UniqueRows, class_weight: Any, classes: NDArray) -> UniqueRows:
    if class_weight is None:
        return unique_rows
    if isinstance(class_weight, Mapping):
        if strangers := [label for label in class_weight if label not in classes.tolist()]:
            raise OptionError(
                named("class_weight"), f" has {listing(strangers)}, but the classes are {listing(classes)}."
            )
        given = (class_weight.get(label, 1) for label in classes.tolist())
        factors = np.array([checks.number("Each class_weight", factor, low=0, high=1e12) for factor in given])
    else:
        checks.one_of(checks.unless("class_weight", "a mapping"), class_weight, ("balanced", None))
        totals = np.bincount(unique_rows.labels, unique_rows.weights, len(classes))
        if not totals.all():
            raise OptionError("y has no successes, or no failures, so ", named("class_weight"), " cannot balance them.")
        factors = totals.mean() / totals
    return unique_rows._replace(weights=unique_rows.weights * factors[unique_rows.labels])
