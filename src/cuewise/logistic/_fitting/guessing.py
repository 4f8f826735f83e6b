"""Deciding which of two labels means "correct", and so has the guess rate as its lower asymptote.

Sorted order will not do, since "correct" comes before "incorrect".
"""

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
    """Give the likelihood with `guessed` set to the class that means "correct".

    The labels' own words decide, and it is an error if the data contradict them. Where the labels say nothing, the data
    must clearly favour one class.
    """
    labels = classes.tolist()
    guess = likelihood.guess
    candidates = [replace(likelihood, guessed=guessed) for guessed in (0, 1)]
    evidence = np.array([log_evidence(candidate) for candidate in candidates])

    correct = _class_labelled_correct(labels)
    if correct is None:
        if np.ptp(evidence) < _CLEAR:
            raise OptionError(
                Option("guess", guess),
                f" is the chance of a correct response, and neither the labels {labels[0]!r} and {labels[1]!r} nor the "
                "data show which that is. Pass y as True for correct and False for wrong.",
            )
        return candidates[evidence.argmax()]

    evidence_for_other = evidence[1 - correct]
    other_has_asymptote = False
    if evidence_for_other > evidence[correct] + _CLEAR:
        # Data with no lower asymptote at all may favour either label, and say nothing against the user's.
        evidence_for_neither = log_evidence(replace(likelihood, guess=0.0))
        other_has_asymptote = evidence_for_other > evidence_for_neither + _CLEAR
    if other_has_asymptote or _is_below_chance(unique_rows, correct, guess):
        raise OptionError(
            Option("guess", guess),
            f" says that {labels[correct]!r} means correct, which is never rarer than that, but in these data it is. "
            "If the labels are the other way round, pass y as True for correct. Otherwise lower the rate.",
        )
    return candidates[correct]


def _is_below_chance(unique_rows: UniqueRows, correct: int, guess: float) -> bool:
    """Say whether class `correct` is rarer than guessing alone could make it."""
    trials_by_class = np.bincount(unique_rows.labels, unique_rows.weights, minlength=2)
    # Weights need not be whole numbers, and are rounded in the labels' favour.
    n_correct = np.ceil(trials_by_class[correct])
    n_trials = np.floor(trials_by_class.sum())
    return stats.binom.cdf(n_correct, n_trials, guess) < _IMPOSSIBLE


def _class_labelled_correct(labels: list) -> int | None:
    """Say which of two sorted labels means "correct", or give None if they do not show. Of numbers it is the larger."""
    if not isinstance(labels[0], str):
        return 1
    first, second = labels
    lead_of_second = _correctness(second) - _correctness(first)
    if lead_of_second == 0:
        return None
    return 1 if lead_of_second > 0 else 0


def _correctness(label: str) -> int:
    """Give 1 for a word that means "correct", −1 for one that means "wrong", and otherwise 0."""
    word = label.strip().casefold()
    if word in _RIGHT:
        return 1
    if word in _WRONG:
        return -1
    return 0
