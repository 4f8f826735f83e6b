"""The order of responses on a scale, such as buttons or ratings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError, named
from cuewise._table.columns import as_pandas
from cuewise._table.wording import listing

Ordered = bool | Sequence[Any] | None
MOST_RESPONSES = 100


def declared_order(ordered: Ordered, values: Any) -> list[Any] | None:
    """Give the responses from low to high, if the option lists them or `values` are an ordered Categorical."""
    if ordered is None or isinstance(ordered, bool | np.bool_):
        values = as_pandas(values)
        if isinstance(values, pd.DataFrame):
            values = values.squeeze(axis=1)
        dtype = getattr(values, "dtype", None)
        has_order = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        categories = values.dtype.categories.tolist() if has_order else []
        is_wanted = len(categories) > 2 if ordered is None else ordered and has_order
        responses = categories if is_wanted else None
    elif pd.api.types.is_list_like(ordered, allow_sets=False) and not isinstance(ordered, dict):
        responses = pd.Series(list(ordered), dtype=object).tolist()
    else:
        raise OptionError(
            named("ordered"), f" must be True, False, or the responses from low to high; got {ordered!r}."
        )
    if responses is None:
        return None
    are_distinct = all(map(pd.api.types.is_scalar, responses)) and len(set(responses)) == len(responses)
    if not (are_distinct and 2 <= len(responses) <= MOST_RESPONSES) or pd.isna(responses).any():
        raise OptionError(
            named("ordered"), f" needs 2 to {MOST_RESPONSES} different responses; got {listing(responses, 10)}."
        )
    return responses


def sorted_responses(responses: Sequence[Any]) -> list[Any]:
    """Sort numbers, even if they are text, and single letters. The alphabet says nothing of the order of words."""
    numbers = pd.to_numeric(pd.Series(responses, dtype=object), errors="coerce").to_numpy(float)
    if not np.isnan(numbers).any():
        return [responses[place] for place in np.argsort(numbers, kind="stable")]
    if len(responses) <= 2 or all(isinstance(one, str) and len(one) == 1 for one in responses):
        return sorted(responses, key=str)
    raise OptionError(
        Option("ordered", True),
        f" sorts numbers, but the responses are {listing(responses, 10)}. List them from low to high in ",
        named("ordered"),
        ".",
    )
