"""A quick look at every block, for two habits that would make all its weights too small.

An observer may guess on some trials, or their bias may move between the sessions within a block. Both show in the
residuals of a plain logistic regression, for which ratings are split at their middle. They are weighed over the whole
study. Only an observer who seems to have one pays for it, with a fitted lapse rate or a term for each session.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from cuewise._analysis.excess import Excess
from cuewise._core.typing import Floats, Ints
from cuewise.learning._blocks.data import Block
from cuewise.learning._blocks.lapse_priors import beta_prior, rate_posteriors
from cuewise.learning._features.guessing import biases_in_study, seem_to_guess
from cuewise.learning._features.lapse_grid import Guessing
from cuewise.logistic._fitting.default_prior import foresee_n_widened
from cuewise.priors._learned import Evidence

FEWEST_TRIALS = 20  # in a typical session, for it to get a term
_MOST_SESSIONS = 30  # in a block
_NOTICEABLE_SD = 0.3  # of the bias between sessions, in log odds. It would shrink the weights by 2%
_DOUBT = 0.7  # the chance of a steady bias, under which sessions get terms. Needless ones cost next to nothing
_MOST_PREDICTORS = 300
_TRIALS_PER_PREDICTOR = 5  # with fewer, a plain fit says nothing of either habit
_PRIOR_SD = 2.5  # per SD of a predictor
_MOST_STEPS = 30


class _PlainFit(NamedTuple):
    X: Floats  # standardised, with a column for the intercept
    residuals: Floats
    variances: Floats  # of the responses
    covariance: Floats  # of the weights
    log_odds: Floats  # of the positive response
    weights: Floats

    def n_flat(self) -> float:
        """Give how many terms the default prior will leave as good as free. The intercept is always one."""
        precision = 1 / self.covariance.diagonal()[None, 1:]
        unshrunk = Evidence(precision, precision * self.weights[1:])
        return 1 + foresee_n_widened(unshrunk, len(self.X), self.log_odds.std())


def screen(
    blocks: list[Block], partitions: list[tuple[str, Ints]], *, seeks_guessing: bool, are_pooled: bool = False
) -> list[Block]:
    """Give the blocks with what they need. A partition is the name of some sessions, and each row's session."""
    if not (partitions or seeks_guessing):
        return blocks
    fits = {place: fit for place, block in enumerate(blocks) if (fit := _plain_fit(block)) is not None}
    places_by_observer = defaultdict(list)
    for place in fits:
        places_by_observer[blocks[place].observer].append(place)
    observers = list(places_by_observer.values())
    if not observers:
        return blocks

    blocks = list(blocks)
    if partitions:
        tested = [(*_moving_biases(blocks, fits, observers, codes), name, codes) for name, codes in partitions]
        excess, variances, name, codes = max(tested, key=lambda one: one[0].log_bayes_factor)
        may_move = excess.mass[:, 0].sum(axis=1) < _DOUBT
        for observer in np.flatnonzero(may_move & (variances > _NOTICEABLE_SD**2)):
            for place in observers[observer]:
                shifted = _with_session_terms(blocks[place], name, codes[blocks[place].rows])
                blocks[place], fits[place] = shifted, _plain_fit(shifted) or fits[place]
    return _with_lapse_priors(blocks, fits, places_by_observer, are_pooled) if seeks_guessing else blocks


def _with_lapse_priors(
    blocks: list[Block], fits: dict[int, _PlainFit], places_by_observer: dict[Any, list[int]], are_pooled: bool
) -> list[Block]:
    evidence = {place: Guessing.of(fit.log_odds, blocks[place].choices) for place, fit in fits.items()}
    if blocks[0].n_responses > 2:  # a guess among ratings is as likely to be any of them
        evidence = {place: own.with_bias(0.5) for place, own in evidence.items()}

    def of_observers(labels: Iterable[Any]) -> list[list[Guessing]]:
        return [[evidence[place] for place in places_by_observer[label]] for label in labels]

    is_guesser = seem_to_guess(of_observers(places_by_observer), are_pooled=are_pooled)
    guessers = list(compress(places_by_observer, is_guesser))
    if not guessers:
        return blocks
    biases = dict.fromkeys(guessers, 0.5)
    if blocks[0].n_responses == 2:
        biases = dict(zip(guessers, biases_in_study(of_observers(guessers)).tolist(), strict=True))
        for label, bias in biases.items():
            evidence |= {place: evidence[place].with_bias(bias) for place in places_by_observer[label]}

    rates = dict(zip(places_by_observer, rate_posteriors(of_observers(places_by_observer)), strict=True))

    def as_guesser(place: int, block: Block) -> Block:
        own_evidence = (evidence[place], fits[place].n_flat()) if place in fits else ()
        prior = beta_prior(rates[block.observer], *own_evidence)
        return block._replace(lapse_prior=prior, lapse_bias=biases[block.observer])

    return [as_guesser(place, block) if block.observer in biases else block for place, block in enumerate(blocks)]


def _plain_fit(block: Block) -> _PlainFit | None:
    """Find the mode under a weak prior, by Newton's method."""
    predictors = block.predictors
    n_trials, n_predictors = predictors.shape
    if n_predictors > _MOST_PREDICTORS or n_trials < _TRIALS_PER_PREDICTOR * (n_predictors + 1):
        return None
    if np.all(block.choices == block.choices[0]):  # a stuck key would pass for easy trials without one error
        return None
    sd = predictors.std(axis=0)
    X = np.column_stack([np.ones(n_trials), (predictors - predictors.mean(axis=0)) / np.where(sd > 0, sd, 1)])
    weights = np.zeros(n_predictors + 1)
    for _ in range(_MOST_STEPS):
        log_odds = X @ weights
        p = expit(log_odds)
        residuals, variances = block.choices - p, p * (1 - p)
        covariance = np.linalg.inv((X.T * variances) @ X + np.eye(weights.size) / _PRIOR_SD**2)
        step = covariance @ (X.T @ residuals - weights / _PRIOR_SD**2)
        if np.abs(step).max() < 1e-4:
            break
        weights += step / max(1, np.abs(step).max())

    return _PlainFit(X, residuals, variances, covariance, log_odds, weights)


def _moving_biases(
    blocks: list[Block], fits: dict[int, _PlainFit], observers: list[list[int]], codes: Ints
) -> tuple[Excess, Floats]:
    """Give the evidence that biases move, and an estimate of each observer's variance between sessions."""
    totals = [sum(_score_test(fits[place], codes[blocks[place].rows]) for place in places) for places in observers]
    chi_square, df, information = np.array(totals).T
    return Excess.of_chi_squares(chi_square, df), (chi_square - df) / np.maximum(information, 1e-9)


def _score_test(fit: _PlainFit, session: Ints) -> Floats:
    """Give the χ² for a bias in each session, its degrees of freedom, and the information on those biases."""
    terms = _session_terms(session)
    if not terms.size:
        return np.zeros(3)
    weighted = terms.T * fit.variances
    coupling = weighted @ fit.X
    values, vectors = np.linalg.eigh(weighted @ terms - coupling @ fit.covariance @ coupling.T)
    is_free = values > 0.1  # a session that the predictors already mark adds nothing
    scores = fit.residuals @ terms @ vectors[:, is_free]
    return np.array([np.sum(scores**2 / values[is_free]), is_free.sum(), values.sum()])


def _session_terms(session: Ints) -> Floats:
    """Give a centred column for each session but the first, so that the intercept stays the mean bias."""
    sessions = np.unique(session)
    if sessions.size > _MOST_SESSIONS:
        return np.empty((session.size, 0))
    indicators = session[:, None] == sessions[1:]
    return indicators - indicators.mean(axis=0)


def _with_session_terms(block: Block, name: str, session: Ints) -> Block:
    terms = _session_terms(session)
    names = tuple(f"bias in {name} no. {number + 2}" for number in range(terms.shape[1]))
    return block._replace(covariates=np.column_stack([block.covariates, terms]), session_terms=names)
