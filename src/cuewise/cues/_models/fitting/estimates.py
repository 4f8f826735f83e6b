"""A fit's rows in the table of parameters: each estimate with its interval, or the reason why it has none.

An end of an interval is "open" if the profile likelihood was still high at the bound of the search.
"""

import numpy as np

from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.typing import Bools, Floats
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.notes import NARROW_PRIOR
from cuewise.cues._models.fitting.parameters import BIASES, OWN, Parameters
from cuewise.cues._models.fitting.search import SearchResult

_NARROW_PRIOR_SD = 0.25  # of the stimuli's SD
_SCALES = ("sigma", "prior_sd", "kappa")  # searched in plain logarithms, which never reach zero
_PROBABILITIES = ("p_common", "p_reported", "lapse", OWN)  # or, for a model of the user's own, they may be


def parameter_rows(likelihood: Likelihood, found: SearchResult, ends: Floats) -> tuple[list[Row], list[Note]]:
    """Give a row for each parameter that was fitted or that the user fixed, and any cautions about them.

    `ends` is [lower or upper end, free coordinate], from `profile`.
    """
    parameters, transform = likelihood.parameters, likelihood.transform
    free = likelihood.free.tolist()
    end_points = np.tile(found.point, (2, 1))
    end_points[:, free] = ends
    is_open = np.array([end_points[0] <= transform.low, end_points[1] >= transform.high])
    intervals = transform.user_values(end_points)  # like `is_open`, this is [lower or upper end, parameter]
    estimates = transform.user_values(found.point)

    rows: list[Row] = []
    cautions = []
    for index in likelihood.used.tolist():
        row: Row = {"parameter": parameters.names[index], "identified": True}
        if index not in free:
            if parameters.is_users[index]:
                rows.append(row | {"estimate": parameters.low[index], "note": "fixed"})
            continue
        if reason := _reason_unidentifiable(found, free.index(index)):
            rows.append(row | {"identified": False, "note": reason})
            continue

        is_bound_an_answer = _is_bound_an_answer(parameters, index)
        low, high, remarks = _interval(parameters, index, intervals[:, index], is_open[:, index], is_bound_an_answer)
        is_identified = not remarks

        has_upper_limit = not is_open[1, index]
        if parameters.kinds[index] == "prior_sd" and has_upper_limit and _is_narrow(estimates[index], likelihood):
            caution = NARROW_PRIOR.note()
            cautions.append(caution)
            remarks.append(caution.text)

        estimate = estimates[index]
        if found.point[index] <= transform.low[index] and is_bound_an_answer[0]:
            estimate = parameters.low[index]  # such as no lapses at all, though the search stops just short of that
        row |= {"estimate": estimate, "low": low, "high": high, "identified": is_identified, "note": "; ".join(remarks)}
        rows.append(row)
    return _with_tied(rows, parameters), cautions


def _with_tied(rows: list[Row], parameters: Parameters) -> list[Row]:
    """Repeat each row for the parameters that take its value."""
    row_of = {row["parameter"]: row for row in rows}
    repeated = []
    for name, leader in zip(parameters.names, np.array(parameters.names)[parameters.leader].tolist(), strict=True):
        if row := row_of.get(leader):
            remarks = [row["note"], f"tied to {leader}" * (name != leader and row["note"] != "fixed")]
            repeated.append(row | {"parameter": name, "note": "; ".join(filter(None, remarks))})
    return repeated


def _reason_unidentifiable(found: SearchResult, free_coordinate: int) -> str:
    """Say why no amount of data in this design could identify a parameter, or give "" if enough could."""
    if not found.identifiability.is_tied[free_coordinate]:
        return ""
    if found.identifiability.is_inert[free_coordinate]:
        return "it changes no prediction in this design"
    return "it trades off exactly against others in this design"


def _is_bound_an_answer(parameters: Parameters, index: int) -> Bools:
    """Say whether a parameter's lower and upper bounds are possible values, such as no lapses.

    An interval that ends at such a value is an answer. One that ends at a mere bound of the search is not.
    """
    kind = parameters.kinds[index]
    is_least_motor_noise = kind == "motor_sd" and not parameters.is_users[index]
    at_low = kind not in _SCALES and (parameters.low[index] == 0 or is_least_motor_noise)
    at_high = kind in _PROBABILITIES and parameters.high[index] == 1
    return np.array([at_low, at_high])


def _interval(
    parameters: Parameters, index: int, ends: Floats, is_open: Bools, is_bound_an_answer: Bools
) -> tuple[float, float, list[str]]:
    """Give the ends to report, and remarks on any that the data do not set. The arrays are [lower or upper end].

    An open end is reported as the user's bound, or else as the limit of what the parameter could be.
    """
    if is_open.all():
        return np.nan, np.nan, ["the data allow every value that was searched"]

    if parameters.is_users[index]:
        limits = parameters.low[index], parameters.high[index]
        where = " within the bounds"
    else:
        limits = _natural_limits(parameters.kinds[index])
        where = ""
    low, high = np.where(is_open, limits, ends)
    is_unset = is_open & ~is_bound_an_answer
    unset_sides = np.array(["lower", "upper"])[is_unset]
    return low, high, [f"the data set no {side} limit{where}" for side in unset_sides]


def _natural_limits(kind: str) -> tuple[float, float]:
    if kind in BIASES:
        return -np.inf, np.inf
    if kind in _PROBABILITIES:
        return 0, 1
    return 0, np.inf


def _is_narrow(prior_sd: float, likelihood: Likelihood) -> bool:
    assert isinstance(likelihood, CueLikelihood)
    return bool(prior_sd < _NARROW_PRIOR_SD * likelihood.cells.first_stimulus.std())
