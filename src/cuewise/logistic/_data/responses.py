"""A classifier's `y`: labels or counts, with their weights."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.utils.multiclass import check_classification_targets

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise._table import listing, lookalikes
from cuewise._table.order import code_at_an_end, sorted_responses
from cuewise._table.trial_table import MAX_COUNT
from cuewise.logistic._data.unique_rows import UniqueRows, unique_rows_of

MAX_CLASSES = 100  # the curvature costs the square of their number on every row
_FALSE_ALARM_RATE = 0.03  # of the test for ordered classes, over all the features
_IF_COUNTS = Message("If y counts successes, pass each row's trials as ", Option("n_trials"), ".")


class Responses(NamedTuple):
    """Each row's response. That is a label, or a count of successes if there is `n_trials`. Each array is [row]."""

    labels: Ints  # positions among the classes or, with `n_trials`, successes
    weights: Floats  # how many times each row occurred
    n_trials: Floats | None = None

    @classmethod
    def of_counts(cls, y: NDArray, weights: Floats, n_trials: Any) -> Self:
        """Check counts of successes. `n_trials` is one number, or one for each row."""
        trials = _table.finite("n_trials", n_trials)
        successes = _table.finite("With n_trials, y", y)
        if trials.shape not in ((), successes.shape):
            raise OptionError(
                named("n_trials"),
                f" has shape {trials.shape}. Give one number, or one for each of {successes.size} rows.",
            )
        trials = np.full(successes.shape, trials)

        is_whole = (trials % 1 == 0) & (successes % 1 == 0)
        is_in_range = (successes >= 0) & (successes <= trials) & (trials <= MAX_COUNT)
        is_valid = is_whole & is_in_range
        if not is_valid.all():
            row = is_valid.argmin()
            raise OptionError(
                f"Row {row} has {successes[row]:g} of {trials[row]:g} trials. With ",
                named("n_trials"),
                ", y is the whole number of successes, and not their share.",
            )
        return cls(successes.astype(np.intp), weights, trials)

    @classmethod
    def of_labels(cls, y: NDArray, weights: Floats, classes: NDArray) -> Self:
        """Look up labels among the classes of a fit."""
        labels = pd.Index(classes).get_indexer(y)
        is_unknown = labels < 0
        if is_unknown.any():
            raise ValueError(f"y has {listing(y[is_unknown][:1])}, but the classes are {listing(classes)}.")
        return cls(labels, weights)

    @property
    def trials(self) -> Floats:
        """The number of trials that each row stands for."""
        return self.weights if self.n_trials is None else self.weights * self.n_trials

    def subset(self, rows: Ints) -> "Responses":
        n_trials = None if self.n_trials is None else self.n_trials[rows]
        return Responses(self.labels[rows], self.weights[rows], n_trials)

    def unique_rows(self, keys: Any) -> UniqueRows:
        """Merge the trials that have the same label, and the same row of the matrix `keys`."""
        if self.n_trials is None:
            return unique_rows_of(keys, self.labels, self.weights)

        # A row of counts is two weighted rows: one of class 0 for its failures, and one of class 1 for its successes.
        n_rows = len(self.labels)
        weights_by_class = self.weights * np.array([self.n_trials - self.labels, self.labels])
        keys_twice = keys[np.tile(np.arange(n_rows), 2)]
        merged = unique_rows_of(keys_twice, np.arange(2).repeat(n_rows), weights_by_class.ravel())
        return merged._replace(rows=merged.rows % n_rows)

    def log_likelihood(self, log_p: Floats, part: slice) -> Floats:
        """Give the log probability of the responses in a range of rows, as [row, draw].

        `log_p` has those rows' log probabilities of every class, as [row, draw, class].
        """
        if self.n_trials is None:
            return log_p[np.arange(len(log_p)), :, self.labels[part]]
        # For k successes in n trials, the binomial coefficient is 1 / ((n + 1) B(k + 1, n − k + 1)).
        k = self.labels[part, None]
        n = self.n_trials[part, None]
        return k * log_p[..., 1] + (n - k) * log_p[..., 0] - np.log1p(n) - special.betaln(k + 1, n - k + 1)


def read_responses(y: NDArray, weights: Floats, n_trials: Any) -> tuple[Responses, NDArray]:
    """Check the responses that were given to `fit`, and give them with their sorted classes."""
    if n_trials is not None:
        counts = Responses.of_counts(y, weights, n_trials)
        if not counts.trials.any():
            raise OptionError(named("n_trials"), " is zero in every row, so there is nothing to fit.")
        return counts, np.arange(2)

    if y.dtype.kind not in "biu":  # booleans and integers are always valid labels
        try:
            check_classification_targets(y)
        except TypeError:
            raise ValueError("y mixes labels of different types, or has blanks. Remove or recode them.") from None
    classes = np.unique(y[weights > 0])
    _check_classes(classes, n_trials=max(weights.sum(), len(weights)))
    return Responses(np.searchsorted(classes, y), weights), classes


def read_ordered_responses(
    y: NDArray, weights: Floats, n_trials: Any, order: list[Any] | None
) -> tuple[Responses, NDArray]:
    """Check ordered responses, and give them with their classes from low to high.

    A class in the given `order` is kept though nobody chose it, since the prior keeps its cutpoints apart.
    """
    if n_trials is not None:
        raise OptionError(
            named("n_trials"),
            " is for counts of two classes. For ordered classes, give each its own row, with its count in ",
            Message(named("sample_weight"), "."),
        )
    if order is None:
        order = _sorted_classes(y, weights)
    elif len(pd.unique(y[weights > 0])) < 2:
        raise ValueError("y has only one class. A fit needs examples of at least two.")
    has_one_type = len({isinstance(label, str) for label in order}) == 1
    classes = np.array(order, dtype=None if has_one_type else object)
    return Responses.of_labels(np.where(weights > 0, y, y[weights.argmax()]), weights, classes), classes


def _sorted_classes(y: NDArray, weights: Floats) -> list[Any]:
    given = y[weights > 0]
    has_half_points = y.dtype.kind == "f" and not np.any(2 * y % 1)  # which scikit-learn would take for measurements
    read_responses(2 * y if has_half_points else y, weights, None)  # for its checks
    order = sorted_responses(np.unique(given).tolist(), sorts_words=True)
    if (code := code_at_an_end(order)) is not None:
        warn(f"y has {listing([code])}, far from its other classes. If it codes a missing response, remove those rows.")
    return order


def cutpoint_names(classes: NDArray) -> list[str]:
    return [f"{label_text(below)}|{label_text(above)}" for below, above in pairwise(classes.tolist())]


def _check_classes(classes: NDArray, n_trials: float) -> None:
    """Refuse too few classes or too many, and warn of any that look like two spellings of one."""
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {listing(classes)}. A fit needs examples of at least two.")
    most_classes = min(MAX_CLASSES, max(20, n_trials / 2))
    if len(classes) > most_classes:
        raise OptionError(
            f"y has {len(classes):,} classes in {n_trials:,.0f} trials. The limit is {MAX_CLASSES}, and beyond 20 one "
            f"for every two trials. Is y a column of identifiers or measurements? It starts {listing(classes, 4)}. ",
            _IF_COUNTS,
        )
    if len(classes) > 2 and (caution := lookalikes("y", classes)):
        warn(caution)


def kind_of_counts(n_trials: Any) -> float | str | None:
    """Give what a fit keeps of `n_trials`: the one number for all rows, "by row", or None if `y` holds labels."""
    if n_trials is None:
        return None
    return "by row" if np.ndim(n_trials) else float(n_trials)


def warn_if_counts(X: Any, unique_rows: UniqueRows, classes: NDArray) -> None:
    """Warn if numeric classes look like counts or ratings.

    There are two signs. Counts have an order, so a feature's mean in each class may lie along a line. Or else there
    are many classes, and some are rare.
    """
    n_classes = len(classes)
    if n_classes < 4 or classes.dtype.kind not in "iuf" or classes[0] < 0:
        return
    class_totals = np.bincount(unique_rows.labels, unique_rows.weights)
    r_squared = _linear_trends(X, unique_rows, classes, class_totals)

    # By chance, each feature's R² is Beta(½, (classes − 2) / 2).
    rate_per_feature = _FALSE_ALARM_RATE / max(r_squared.size, 1)
    critical_r_squared = special.betaincinv(0.5, n_classes / 2 - 1, 1 - rate_per_feature)
    has_trend = (r_squared > max(critical_r_squared, 0.6)).any()
    has_rare_classes = n_classes >= 8 and class_totals.min() <= 2
    if has_trend or has_rare_classes:
        warn(
            f"y has {n_classes} classes that look like counts or ratings, and a softmax ignores their order. ",
            Message("For ratings, pass ", Option("ordered", True), ". "),
            _IF_COUNTS,
        )


def _linear_trends(X: Any, unique_rows: UniqueRows, classes: NDArray, class_totals: NDArray) -> Floats:
    """Give each feature's R² for a line through its mean in each class, with the classes weighted by their trials."""
    share_of_class = unique_rows.weights / class_totals[unique_rows.labels]
    averaging = sparse.csr_array(
        (share_of_class, (unique_rows.labels, unique_rows.rows)), shape=(class_totals.size, X.shape[0])
    )
    means = averaging @ X  # [class, feature]
    if sparse.issparse(X):
        means = means.toarray()

    centred_means = means - class_totals @ means / class_totals.sum()
    centred_classes = classes - class_totals @ classes / class_totals.sum()
    with np.errstate(all="ignore"):
        cross_products = (class_totals * centred_classes) @ centred_means
        class_squares = class_totals @ centred_classes**2
        feature_squares = class_totals @ centred_means**2
        return cross_products**2 / class_squares / feature_squares


def with_class_weights(unique_rows: UniqueRows, class_weight: Any, classes: NDArray) -> UniqueRows:
    """Multiply each row's weight by that of its class, as the option `class_weight` asks."""
    if class_weight is None:
        return unique_rows
    if isinstance(class_weight, Mapping):
        factors = _given_class_weights(class_weight, classes)
    else:
        checks.one_of(checks.unless("class_weight", "a mapping"), class_weight, ("balanced", None))
        factors = _balancing_class_weights(unique_rows, len(classes))
    return unique_rows._replace(weights=unique_rows.weights * factors[unique_rows.labels])


def _given_class_weights(class_weight: Mapping[Any, float], classes: NDArray) -> Floats:
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown:
        raise OptionError(named("class_weight"), f" has {listing(unknown)}, but the classes are {listing(classes)}.")
    given = [class_weight.get(label, 1) for label in labels]
    return np.array([checks.number("Each class_weight", factor, low=0, high=1e12) for factor in given])


def _balancing_class_weights(unique_rows: UniqueRows, n_classes: int) -> Floats:
    class_totals = np.bincount(unique_rows.labels, unique_rows.weights, n_classes)
    is_chosen = class_totals > 0
    if is_chosen.sum() < 2:
        raise OptionError("y has no successes, or no failures, so ", named("class_weight"), " cannot balance them.")
    return class_totals[is_chosen].mean() / np.where(is_chosen, class_totals, np.inf)
