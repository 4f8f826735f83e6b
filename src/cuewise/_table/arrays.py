"""Arrays and matrices of any library, with their blanks as NaN, and their entries matched by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.checks import subject
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.typing import Floats
from cuewise._table.columns import as_pandas, numeric, to_floats
from cuewise._table.wording import listing


def with_nan(data: Any) -> Any:
    """Turn masked values, `NaT` and `pd.NA` into NaN and durations into seconds, keeping a table's column names."""
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(data.dtypes)):
            return data
        return pd.DataFrame({name: numeric(data, name) for name in data}, data.index)
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, with_nan(data.data))
    if isinstance(data, pd.Series) or (isinstance(data, np.ndarray) and data.dtype.kind in "mMO"):
        numbers, is_text = to_floats(data if isinstance(data, pd.Series) else pd.Series(data.ravel()), "The array")
        return data if is_text.any() else numbers.reshape(data.shape)
    return data


def finite(name: str, values: Any) -> Floats:
    """Convert to a float array with no blank or infinity."""
    try:
        array = np.asarray(with_nan(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise OptionError(subject(name), f" must hold numbers: {error}") from None
    if not np.isfinite(array).all():
        count, kind = array.size - np.isfinite(array).sum(), "masked" if np.ma.is_masked(values) else "NaN"
        raise OptionError(
            subject(name), f" must be finite, but holds {count:,} {kind} or infinite value(s). Remove or replace them."
        )
    return array


def features(X: Any) -> Any:
    """Ready a matrix for an estimator that takes no blanks."""
    if np.ma.is_masked(X):
        raise ValueError(
            f"X has {np.ma.count_masked(X):,} masked value(s), which are missing. Fill them or drop their rows."
        )
    return with_nan(X)


def per_row(name: str, values: Any, X: Any) -> Any:
    """Ready labels or weights that go with the rows of X, which scikit-learn pairs by position."""
    if _is_shuffled(values, X):
        raise ValueError(
            f"{name} has the index of X in another order, so its rows could be paired in two ways. To pair them by "
            f"label, pass {name}.loc[X.index]. To pair them by position, pass {name}.to_numpy()."
        )
    values = as_pandas(values)
    if np.ma.is_masked(values) or (isinstance(values, pd.Series) and values.isna().any()):
        raise ValueError(f"{name} has blanks (masked or NaN values). Remove those rows.")
    return values


def row_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Check an estimator's `sample_weight`, which counts how many times each row occurred."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = finite("sample_weight", sample_weight)
    if weights.shape not in ((), (n_rows,)):
        raise OptionError(
            named("sample_weight"), f" has shape {weights.shape}, but X has {n_rows} rows. Give one weight for each."
        )
    if weights.min() < 0 or weights.max() > 1e12:
        raise OptionError(named("sample_weight"), " counts rows, so each weight must be from 0 to 1e12.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Some must be above zero.")
    return np.full(n_rows, weights)


def _is_shuffled(values: Any, X: Any) -> bool:
    if not (isinstance(values, pd.Series | pd.DataFrame) and isinstance(X, pd.Series | pd.DataFrame)):
        return False
    if len(values) != len(X) or values.index.equals(X.index):
        return False
    return bool(values.index.isin(X.index).all() and X.index.isin(values.index).all())


def labels_of(values: Any) -> list[Any] | None:
    """Give the labels of a mapping's or series' entries, or of a table's columns, unless they only count from 0."""
    if isinstance(values, Mapping):
        return list(values)
    index = (
        values.columns if isinstance(values, pd.DataFrame) else values.index if isinstance(values, pd.Series) else None
    )
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else list(index)


def by_label(name: str, values: Any, wanted: Sequence[Any] | None, *, square: bool = False) -> Any:
    """Put labelled entries in the order `wanted`, and pass unlabelled ones through.

    A table's columns are its entries, and so are its rows if it is `square`.
    """
    values = as_pandas(values)
    if square and isinstance(values, Mapping):  # of columns
        values = pd.DataFrame(values)
    if isinstance(values, Mapping):
        order = _positions(name, list(values), wanted)
        return [list(values.values())[index] for index in order]
    if (columns := labels_of(values)) is None:
        return values
    if isinstance(values, pd.Series):
        return values.iloc[_positions(name, columns, wanted)]
    order = _positions(name, columns, wanted)
    rows = labels_of(values.T) if square else None
    if rows is not None:
        return values.iloc[_positions(name, rows, [columns[index] for index in order]), order]
    return values.iloc[order if square and len(values) == len(order) else slice(None), order]


def _positions(name: str, found: list[Any], wanted: Sequence[Any] | None) -> list[int]:
    place = {str(label): index for index, label in enumerate(found)}
    names = [str(label) for label in (range(len(found)) if wanted is None else wanted)]
    if len(place) == len(found) and place.keys() == set(names):
        return [place[label] for label in names]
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
