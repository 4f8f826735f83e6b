"""Take arrays and matrices of any library: turn their blanks into NaN, and match their entries by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.checks import subject
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.typing import Floats
from cuewise._table.columns import as_pandas, numeric, to_floats
from cuewise._table.wording import listing

_MAX_ROW_WEIGHT = 1e12


def with_nan(data: Any) -> Any:
    """Turn masked values, `NaT` and `pd.NA` into NaN and durations into seconds, keeping a table's column names.

    Text in a table is an error. An array or a series that holds text is passed through, for the caller to refuse.
    """
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame):
        if all(_is_plain_number(dtype) for dtype in set(data.dtypes)):
            return data
        return pd.DataFrame({name: numeric(data, name) for name in data}, data.index)
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, with_nan(data.data))

    if isinstance(data, pd.Series):
        values = data
    elif isinstance(data, np.ndarray) and data.dtype.kind in "mMO":  # durations, dates or Python objects
        values = pd.Series(data.ravel())
    else:
        return data
    numbers, is_text = to_floats(values, "The array")
    return data if is_text.any() else numbers.reshape(data.shape)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def finite(name: str, values: Any) -> Floats:
    """Convert the option called `name` to an array of floats. A blank or an infinity is an error."""
    try:
        array = np.asarray(with_nan(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise OptionError(subject(name), f" must hold numbers: {error}") from None
    if not np.isfinite(array).all():
        count = array.size - np.isfinite(array).sum()
        kind = "masked" if np.ma.is_masked(values) else "NaN"
        raise OptionError(
            subject(name), f" must be finite, but holds {count:,} {kind} or infinite value(s). Remove or replace them."
        )
    return array


def features(X: Any) -> Any:
    """Prepare a matrix for an estimator that takes no blanks."""
    if np.ma.is_masked(X):
        raise ValueError(
            f"X has {np.ma.count_masked(X):,} masked value(s), which are missing. Fill them or drop their rows."
        )
    return with_nan(X)


def per_row(name: str, values: Any, X: Any) -> Any:
    """Check labels or weights that go with the rows of X, with which scikit-learn pairs them by position."""
    if _is_shuffled(values, X):
        raise ValueError(
            f"{name} has the index of X in another order, so its rows could be paired in two ways. To pair them by "
            f"label, pass {name}.loc[X.index]. To pair them by position, pass {name}.to_numpy()."
        )
    values = as_pandas(values)
    has_nan = isinstance(values, pd.Series) and values.isna().any()
    if has_nan or np.ma.is_masked(values):
        raise ValueError(f"{name} has blanks (masked or NaN values). Remove those rows.")
    return values


def row_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Give a weight for each row from an estimator's `sample_weight`, which counts how often each row occurred."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = finite("sample_weight", sample_weight)
    if weights.shape not in ((), (n_rows,)):
        raise OptionError(
            named("sample_weight"), f" has shape {weights.shape}, but X has {n_rows} rows. Give one weight for each."
        )
    if weights.min() < 0 or weights.max() > _MAX_ROW_WEIGHT:
        raise OptionError(named("sample_weight"), " counts rows, so each weight must be from 0 to 1e12.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Some must be above zero.")
    return np.full(n_rows, weights)


def _is_shuffled(values: Any, X: Any) -> bool:
    """Say whether both have the same pandas index, but in different orders."""
    if not (isinstance(values, pd.Series | pd.DataFrame) and isinstance(X, pd.Series | pd.DataFrame)):
        return False
    if len(values) != len(X) or values.index.equals(X.index):
        return False
    return bool(values.index.isin(X.index).all() and X.index.isin(values.index).all())


def labels_of(values: Any) -> list[Any] | None:
    """Give the labels of a mapping's or series' entries, or of a table's columns, unless they only count from 0."""
    if isinstance(values, Mapping):
        return list(values)
    if isinstance(values, pd.DataFrame):
        index = values.columns
    elif isinstance(values, pd.Series):
        index = values.index
    else:
        return None
    counts_from_zero = index.equals(pd.RangeIndex(len(index)))
    return None if counts_from_zero else list(index)


def by_label(name: str, values: Any, wanted: Sequence[Any] | None, *, square: bool = False) -> Any:
    """Put the labelled entries of the option called `name` in the order `wanted`. Unlabelled ones are passed through.

    A table's columns are its entries, and so are its rows if it is `square`, as a covariance matrix is. `wanted` is
    None if what the values go with has no labels.
    """
    values = as_pandas(values)
    if square and isinstance(values, Mapping):  # of columns
        values = pd.DataFrame(values)
    labels = labels_of(values)
    if labels is None:
        return values

    order = _positions(name, labels, wanted)
    if isinstance(values, Mapping):
        entries = list(values.values())
        return [entries[position] for position in order]
    if isinstance(values, pd.Series):
        return values.iloc[order]
    if not square:
        return values.iloc[:, order]

    row_labels = labels_of(values.T)
    if row_labels is not None:
        ordered_labels = [labels[position] for position in order]
        return values.iloc[_positions(name, row_labels, ordered_labels), order]
    if len(values) == len(order):  # unlabelled rows are taken to be in the order of the columns
        return values.iloc[order, order]
    return values.iloc[:, order]


def _positions(name: str, found: list[Any], wanted: Sequence[Any] | None) -> list[int]:
    """Give the position in `found` of each wanted label. Labels are compared as text, and by default count from 0."""
    position_of = {str(label): position for position, label in enumerate(found)}
    wanted_labels = range(len(found)) if wanted is None else wanted
    wanted_texts = [str(label) for label in wanted_labels]
    are_unique = len(position_of) == len(found)
    if are_unique and position_of.keys() == set(wanted_texts):
        return [position_of[text] for text in wanted_texts]

    if wanted is not None:
        raise OptionError(
            subject(name),
            f" has the labels {listing(found, 12)}, and needs one each of {listing(wanted, 12)}. Correct them, or pass "
            "a plain array to go by position.",
        )
    warn(
        subject(name),
        f" has the labels {listing(found, 6)}, but what it goes with has none, so it is taken in this order. Label "
        "both, or pass a plain array.",
    )
    return list(range(len(found)))
