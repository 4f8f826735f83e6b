"""The order of responses on a scale, such as buttons or ratings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.text import label_text
from cuewise._table.columns import as_pandas
from cuewise._table.spellings import lookalikes
from cuewise._table.wording import listing

Ordered = bool | Sequence[Any] | None
MOST_RESPONSES = 100
_FAR = 3  # usual steps of a scale. A number that lies so far beyond the others is a code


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


def is_asked_for(ordered: Ordered, values: Any) -> bool:
    return declared_order(ordered, values) is not None or bool(ordered)


def refuse_with_order(**options: Any) -> None:
    """Refuse the first of these options that is not None."""
    for name, value in options.items():
        if value is not None:
            raise OptionError(
                Option(name, value), " does not apply to ordered responses, or to a window. Leave it out."
            )


def order_among(given: list[Any], declared: list[Any] | None, column: str) -> list[Any]:
    """Give the responses from low to high. Each of those that were `given` in the `column` must be among them."""
    if declared is not None:
        if strays := [response for response in given if place_among(declared, response) < 0]:
            raise OptionError(
                f"{column} has {listing(strays, 8)}, but the ordered responses are {listing(declared, 12)}. ",
                "List the codes of missed trials in ",
                Option("missed"),
                ".",
            )
        return declared
    if slip := lookalikes(column, given):
        raise ValueError(slip)
    if not 2 <= len(given) <= MOST_RESPONSES:
        raise OptionError(
            named("ordered"), f" takes 2 to {MOST_RESPONSES} different responses, and {column} has {len(given):,}."
        )
    responses = sorted_responses(given)
    if (code := code_at_an_end(responses)) is not None:
        raise OptionError(
            f"{column} has {listing([code])}, far from its other responses. If that is the code of a missed trial, ",
            Message("list it in ", Option("missed"), ". If not, list all the responses in ", named("ordered"), "."),
        )
    return _with_unused(responses)


def place_among(responses: list[Any], response: Any) -> int:
    """Find a response, whatever its letter case if that is not ambiguous. Give −1 if it is not there."""
    if response in responses:
        return responses.index(response)
    text = label_text(response).strip().casefold()
    alike = [place for place, other in enumerate(responses) if label_text(other).strip().casefold() == text]
    return alike[0] if len(alike) == 1 else -1


def code_at_an_end(responses: list[Any]) -> Any:
    """Give any number, such as 99, that lies far beyond a scale and would pass for its most extreme response."""
    if len(responses) < 4 or not all(isinstance(response, int | float) for response in responses):
        return None
    steps = np.diff(responses)
    for end, others in ((0, steps[1:]), (-1, steps[:-1])):
        if steps[end] >= _FAR * others.max():
            return responses[end]
    return None


def _with_unused(responses: list[Any]) -> list[Any]:
    """Add the few whole numbers that a scale evidently has, though nobody chose them. They place its middle."""
    if len(responses) < 4 or not all(isinstance(one, int | float) and one % 1 == 0 for one in responses):
        return responses
    lowest, highest = int(responses[0]), int(responses[-1])
    if highest - lowest > 2 * len(responses):
        return responses
    scale = list(range(lowest, highest + 1))
    if lowest < 0 < highest and 0 not in responses:  # a choice's sign, times its confidence
        reach = max(-lowest, highest)
        scale = [number for number in range(-reach, reach + 1) if number]
    return scale if 0 < len(scale) - len(responses) <= len(responses) / 3 else responses


def sorted_responses(responses: Sequence[Any], *, sorts_words: bool = False) -> list[Any]:
    """Sort numbers, even if they are text, and single letters.

    The alphabet says nothing of the order of words, so they are refused. scikit-learn's checks need a classifier to
    take them, and with `sorts_words` they only bring a warning.
    """
    numbers = pd.to_numeric(pd.Series(responses, dtype=object), errors="coerce").to_numpy(float)
    if not np.isnan(numbers).any():
        return [responses[place] for place in np.argsort(numbers, kind="stable")]
    if len(responses) <= 2 or all(isinstance(one, str) and len(one) == 1 for one in responses):
        return sorted(responses, key=str)
    in_alphabet = sorted(responses, key=str)
    problem = Message(Option("ordered", True), f" would put words in the alphabet's order: {listing(in_alphabet, 10)}.")
    advice = Message(" List them from low to high in ", named("ordered"), ".")
    if not sorts_words:
        raise OptionError(problem, advice)
    warn(Option("ordered", True), f" put the words in the alphabet's order: {listing(in_alphabet, 10)}.", advice)
    return in_alphabet
