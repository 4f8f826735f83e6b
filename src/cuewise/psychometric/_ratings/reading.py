"""Reading the two categories of stimulus, and the ratings as one scale that rises toward the signal."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from cuewise import _table
from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise._table import TrialTable
from cuewise._table.answers import read_answers
from cuewise._table.order import Ordered, place_among
from cuewise._table.trial_table import Ranks
from cuewise.psychometric._ordered.counts import CLEAR_TREND, refuse_codes_that_do_not_follow, trend

_NAME_OF_CONFIDENCE = re.compile(r"(?i)conf|certain|sure")
_FAR_BELOW_CHANCE = 4  # standard errors
_FAINT = 0.1  # a correlation between the responses and the category
SHARED_NOISE = "If conditions share their trials of noise, repeat those rows in each condition."


def read_category(rows: TrialTable, category: Hashable, positive: Any) -> tuple[Floats, Any]:
    """Give 1 on the signal's rows and 0 on the others, and the signal's label."""
    codes, labels = read_answers(rows.table, category, rows.kept)
    rows.exclude(codes < 0, "blank category")
    shown = sorted((labels[code] for code in np.unique(codes[rows.kept])), key=str)
    found = f"Column {category!r} holds {_table.listing(shown, 8)} in the rows that are analysed"
    if len(shown) != 2:
        raise OptionError(
            f"{found}, but ", named("category"), " must hold two: the signal, and the noise. ", SHARED_NOISE
        )
    if positive is None and not any(isinstance(label, str) for label in shown):
        positive = max(shown)
    if positive is None or place_among(shown, positive) < 0:
        raise OptionError(f"{found}. Say with ", Option("positive"), " which of those is the signal.")
    signal = shown[place_among(shown, positive)]
    return np.array([*(label == signal for label in labels), False], float)[codes], signal


def choices_with_ratings(
    rows: TrialTable, response: Hashable, rating: Hashable, signal: Any, ordered: Ordered, missed: Any, n_trials: Any
) -> Ranks:
    """Join a choice and its confidence into one scale, from sure of the noise to sure of the signal."""
    choices = rows.read_choices(response, positive=signal, missed=missed)
    if len(choices.answers) < 2:
        raise ValueError(f"Column {response!r} holds only {_table.listing(choices.answers)}, and a choice needs two.")
    sureness, ratings, _ = rows.read_ordered(rating, ordered=ordered, missed=missed, n_trials=n_trials)
    of_row = np.where(choices.successes == 1, len(ratings) + sureness, len(ratings) - 1 - sureness)
    for_signal, for_noise = (
        [f"{label_text(answer)} rated {label_text(level)}" for level in ratings] for answer in choices.answers
    )
    return Ranks(of_row, [*for_noise[::-1], *for_signal])


def toward_signal(rows: TrialTable, ranks: Ranks, has_signal: Floats, response: Hashable, category: Hashable) -> Ranks:
    """Reverse numbers that run from the signal to the noise, as in "1, sure it is old", unless they were listed."""
    cells = [cell for own in rows.cells() for cell in own.values()]
    z = sum(trend(has_signal[cell], ranks.of_row[cell], rows.counts[cell]) for cell in cells) / np.sqrt(len(cells))
    correlation = z / np.sqrt(rows.counts[rows.kept].sum())
    if _NAME_OF_CONFIDENCE.search(str(response)) and abs(correlation) < _FAINT:
        raise OptionError(
            f"Column {response!r} hardly follows the category, and looks like confidence alone. Name the choice in ",
            Message(named("response"), " and this column in ", Option("rating"), ". "),
            "If it is one scale from noise to signal, give it another name.",
        )
    refuse_codes_that_do_not_follow(rows, ranks, has_signal)
    if (
        z > -CLEAR_TREND
        or ranks.is_declared
        or set(ranks.responses) == set(_table.column(rows.table, category)[rows.kept])
    ):
        return ranks
    warn(
        f"Low numbers in column {response!r} go with the signal, so the scale was read from high to low. If the ",
        Message("observers are below chance, list the responses from noise to signal in ", named("ordered"), "."),
    )
    return ranks.mirrored()


def reversed_cells(rows: TrialTable, ranks: Ranks, has_signal: Floats) -> set[tuple[int, int]]:
    """Give each observer and condition, by place, that is far below chance where most observers are above it."""
    trends: dict[int, dict[int, float]] = defaultdict(dict)
    for observer, cells in enumerate(rows.cells()):
        for condition, cell in cells.items():
            trends[condition][observer] = trend(has_signal[cell], ranks.of_row[cell], rows.counts[cell])
    return {
        (observer, condition)
        for condition, by_observer in trends.items()
        for observer, z in by_observer.items()
        if z < -_FAR_BELOW_CHANCE and np.median(list(by_observer.values())) > CLEAR_TREND
    }
