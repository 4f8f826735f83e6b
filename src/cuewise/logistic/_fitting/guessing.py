"""Which label a guess rate belongs under. Sorted order will not do, since "correct" comes before "incorrect"."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from cuewise._core.errors import Option, OptionError
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._model.likelihood import Likelihood

_RIGHT = {"correct", "corr", "right", "hit", "success", "pass", "true", "t", "yes", "y", "seen", "detected", "1"}
_WRONG = {"incorrect", "wrong", "error", "miss", "failure", "fail", "false", "f", "no", "n", "unseen", "0"}
_CLEAR = 5.0  # a difference in log evidence
_IMPOSSIBLE = 1e-6  # the chance of so few correct responses, from an observer who only guesses


def with_guessed_class(
    likelihood: Likelihood, classes: NDArray, unique_rows: UniqueRows, log_evidence: Callable[[Likelihood], float]
) -> Likelihood:
    """Go by what the labels say, unless the data contradict it. Where they say nothing, the data must be clear."""
    labels, guess = classes.tolist(), likelihood.guess
    options = [replace(likelihood, guessed=guessed) for guessed in (0, 1)]
    evidence = np.array([log_evidence(option) for option in options])
    said = _said_to_be_correct(labels)
    if said is None:
        if np.ptp(evidence) < _CLEAR:
            raise OptionError(
                Option("guess", guess),
                f" is the chance of a correct response, and neither the labels {labels[0]!r} and {labels[1]!r} nor the "
                "data show which that is. Pass y as True for correct and False for wrong.",
            )
        return options[evidence.argmax()]

    totals = np.bincount(unique_rows.labels, unique_rows.weights, 2)
    is_under_chance = stats.binom.cdf(np.ceil(totals[said]), np.floor(totals.sum()), guess) < _IMPOSSIBLE
    has_other_floor = evidence[1 - said] > evidence[said] + _CLEAR
    # Data with no floor at all may favour either label, and say nothing against the user's.
    has_other_floor = has_other_floor and evidence[1 - said] > log_evidence(replace(likelihood, guess=0.0)) + _CLEAR
    if is_under_chance or has_other_floor:
        raise OptionError(
            Option("guess", guess),
            f" says that {labels[said]!r} means correct, which is never rarer than that, but in these data it is. "
            "If the labels are the other way round, pass y as True for correct. Otherwise lower the rate.",
        )
    return options[said]


def _said_to_be_correct(labels: list) -> int | None:
    """Of two numbers it is the larger."""
    if not isinstance(labels[0], str):
        return 1
    first, second = (label.strip().casefold() for label in labels)
    votes = (second in _RIGHT) + (first in _WRONG) - (first in _RIGHT) - (second in _WRONG)
    return None if votes == 0 else int(votes > 0)
