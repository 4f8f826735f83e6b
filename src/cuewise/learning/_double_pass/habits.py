"""Choose the model of an observer's two passes.

A bias or a sensitivity that moves between sessions, and guessing, would all pass for internal noise. Each is fitted too
where a likelihood-ratio test calls for that.
"""

import numpy as np
import pandas as pd
from scipy import special

from cuewise._core.typing import Floats
from cuewise.learning._double_pass.likelihood import EVEN_GUESSES, UNEVEN_GUESSES, Pairs

_LEVEL = 0.05  # of those tests
_LEVELS_FOR_LAPSES = 3  # of the signal. Guessing shows only where easy levels can be compared with hard ones
_EASY = 0.9  # the share of one response at an easy level. Guessing on a tenth of trials caps it at 0.95
_LOWEST_PLATEAU = 0.75  # that share at the other end of the signal, from which its errors may be guesses too
_STRICT_LEVEL = 0.01  # for uneven guesses without such a plateau, which trade against the noise
_FARTHEST_MEAN = 3  # in SDs. A level with only one kind of response says nothing of how much further it lies


def likeliest_model(pairs: pd.DataFrame, lapse: str | float) -> Pairs:
    counts, at_level, in_session = _cells(pairs)
    n_levels = at_level.shape[-1]
    model = Pairs.plain(counts, at_level, 0 if lapse == "auto" else float(lapse))

    if in_session.size:
        model = _with_terms_if_needed(model, in_session)
    if in_session.size and n_levels > 1:
        # A session's sensitivity multiplies each level's distance from the middle, for which the fit so far will do.
        level_means = np.clip(model.parameters[:n_levels], -_FARTHEST_MEAN, _FARTHEST_MEAN)
        distance = at_level @ (level_means - level_means.mean())
        model = _with_terms_if_needed(model, distance[..., None] * in_session)
    if lapse == "auto" and n_levels >= _LEVELS_FOR_LAPSES:
        model = _with_guesses_if_needed(model, pairs)
    return model


def _cells(pairs: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    """Count the outcomes at each level in each pair of sessions, as [cell, outcome].

    Also give the indicators of the levels and of all sessions but the first, each as [pass, cell, term].
    """
    cells, cell = np.unique(pairs[["level", "first", "second"]].to_numpy(), axis=0, return_inverse=True)
    counts = np.zeros((len(cells), 4))
    np.add.at(counts, (cell.ravel(), pairs["outcome"]), 1)
    level, session = cells.T[[0, 0]], cells.T[1:]  # [pass, cell]
    at_level = level[..., None] == np.unique(level)
    in_session = session[..., None] == np.unique(session)[1:]
    return counts, at_level.astype(float), in_session.astype(float)


def _with_terms_if_needed(model: Pairs, terms: Floats) -> Pairs:
    larger = model.with_terms(terms)
    return larger if _p_value(model, larger, df=terms.shape[-1]) < _LEVEL else model


def _with_guesses_if_needed(model: Pairs, pairs: pd.DataFrame) -> Pairs:
    """An easy level bounds a share of guesses, so that allowing for it costs little. Others must be significant."""
    n_positive = pairs["outcome"].map({0: 0, 1: 1, 2: 1, 3: 2})
    shares = n_positive.groupby(pairs["level"]).mean() / 2
    at_harder_end, at_easier_end = sorted([shares.max(), 1 - shares.min()])
    has_easy_level = at_easier_end >= _EASY

    even = model.with_guesses(EVEN_GUESSES)
    uneven = even.with_guesses(UNEVEN_GUESSES)
    has_two_plateaus = has_easy_level and at_harder_end >= _LOWEST_PLATEAU
    if has_two_plateaus or _p_value(even, uneven, df=1) < _STRICT_LEVEL:
        return uneven
    is_significant = _p_value(model, even, df=1) / 2 < _LEVEL  # halved, since a share cannot be negative
    return even if has_easy_level or is_significant else model


def _p_value(smaller: Pairs, larger: Pairs, df: int) -> float:
    return special.chdtrc(df, max(2 * (smaller.loss - larger.loss), 0))
