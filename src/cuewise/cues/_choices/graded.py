"""Choices that are graded by confidence, from "sure it is the first" to "sure it is the second".

All the grades together measure an SD more precisely than the choice alone. But confidence criteria wander from trial
to trial, and a fit to the grades counts that as noise. So both are fitted. If the grades are the noisier, the study is
analysed as the choices alone.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from cuewise._analysis.fitting import Unit
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats
from cuewise._table.trial_table import Ranks
from cuewise.cues._ordered.observer import Fitted, OrderedAnalysis
from cuewise.cues._ordered.study import fit_everyone
from cuewise.cues._result.assembly import Study
from cuewise.cues._result.observer_rows import Observer

_LEVEL = 0.05  # of the one-sided test that the grades are noisier
_SHARE_FOR_ANY = 0.2  # of that level, for a test of each observer alone
_LEAST_LOSS = 0.1  # the least share of the choice's variance that is taken to be its own


def choice_of(ranks: Ranks) -> Ranks:
    """Divide an even number of grades at their middle boundary. Of an odd number, the middle one stays apart."""
    n_grades = len(ranks.responses)
    last_below, first_above = n_grades // 2 - 1, (n_grades + 1) // 2
    of_row = np.clip(ranks.of_row, last_below, first_above) - last_below
    return Ranks(np.where(ranks.of_row < 0, -1, of_row), ranks.responses[last_below : first_above + 1])


class Comparison(NamedTuple):
    """Each array is [observer, condition], with NaN where there is no fit."""

    by_grades: Floats  # sigma
    by_choice: Floats
    p_value: float

    @classmethod
    def of(cls, analysis: OrderedAnalysis, observers: list[Unit], of_grades: list[Fitted], verbose: Verbose) -> Self:
        of_choice = fit_everyone(replace(analysis, ranks=choice_of(analysis.ranks)), observers, verbose)
        (grades, grades_variance), (choice, choice_variance) = _log_sds(of_grades), _log_sds(of_choice)

        # Hausman's test: if the fit to the grades is right it is efficient, so the variances subtract.
        variance = np.maximum(choice_variance - grades_variance, _LEAST_LOSS * choice_variance)
        z, n_curves = np.nansum((grades - choice) / np.sqrt(variance), axis=1), np.isfinite(variance).sum(axis=1)
        p_of_all = ndtr(-z.sum() / np.sqrt(max(n_curves.sum(), 1)))
        p_of_any = z.size * ndtr(-z / np.sqrt(np.maximum(n_curves, 1))).min()
        p_value = p_of_all if z.size == 1 else min(p_of_all / (1 - _SHARE_FOR_ANY), p_of_any / _SHARE_FOR_ANY, 1)
        per_interval = analysis.intervals**-0.5
        return cls(per_interval * np.exp(grades), per_interval * np.exp(choice), float(p_value))

    @property
    def confidence_adds_noise(self) -> bool:
        return self.p_value < _LEVEL

    def added_to(self, study: Study, observers: list[Unit]) -> tuple[Study, list[Unit]]:
        """Make the study give both sigmas in its table of conditions."""
        measure: Callable[[Any, np.random.SeedSequence], Observer] = study.measure

        def measure_with_both(numbered: tuple[int, Any], seed: np.random.SeedSequence) -> Observer:
            place, data = numbered
            observer = measure(data, seed)
            by_choice = observer.measurement.reliability**-0.5 if self.confidence_adds_noise else self.by_choice[place]
            for row, of_grades, of_choice in zip(observer.details, self.by_grades[place], by_choice, strict=True):
                row |= {"sigma_ratings": of_grades, "sigma_choice": of_choice}
            return observer

        numbered = [unit._replace(data=(place, unit.data)) for place, unit in enumerate(observers)]
        return study._replace(measure=measure_with_both), numbered


def _log_sds(fits: list[Fitted]) -> Floats:
    """Give [estimate or variance, observer, condition]."""
    found = np.full((2, len(fits), len(fits[0].cells)), np.nan)
    for place, fitted in enumerate(fits):
        for condition, curve in fitted.curves.items():
            found[:, place, condition] = np.log(curve.sd), curve.log_sd_variance
    return found
