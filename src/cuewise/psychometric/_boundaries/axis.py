"""The axis on which one curve is fitted, and its measures in the stimulus's units."""

from typing import NamedTuple, Self

import numpy as np

from cuewise._analysis.measures import Measure
from cuewise._core.typing import Floats
from cuewise.psychometric._ordered.estimates import Estimate
from cuewise.psychometric._ordered.scales import LOG_SD_OF_SIZES, Boundaries, middle_of
from cuewise.psychometric._ordered.series import Series

# The data say where a boundary is only within a few scales of the stimuli. These are in spans of the stimuli.
_REACH_IN_SCALES = 2.5
_LEAST_REACH, _MOST_REACH = 0.1, 1.0
_WIDEST_SCALE = 2.0
_FINEST_SCALE = 0.1  # in steps between the stimuli


class Axis(NamedTuple):
    """The stimuli, or their logarithms, run from −0.5 to 0.5 on it, in the direction in which the responses rise."""

    middle: float
    span: float  # negative if the responses fall as the stimulus rises
    is_log: bool

    @classmethod
    def of(cls, levels: Floats, sign: int, *, is_log: bool) -> Self:
        return cls(float(levels.min() + levels.max()) / 2, sign * float(np.ptp(levels)), is_log)

    def place_of(self, levels: Floats) -> Floats:
        return (levels - self.middle) / self.span

    def level_at(self, places: Floats) -> Floats:
        return self.middle + self.span * places

    def stimuli(self, levels: Floats) -> Floats:
        return np.exp(levels) if self.is_log else levels


def measures_of(*, is_log: bool, has_width: bool) -> list[Measure]:
    centre = Measure("centre", "log" if is_log else "linear", has_units=True)
    scale, slope = Measure("scale", "log", has_units=not is_log), Measure("slope", "log")
    if has_width:
        return [centre, scale._replace(name="width"), scale, slope]
    return [centre, scale, scale._replace(name="scale_choice", title="scale of the choice"), slope]


def estimates_of(series: Series, axis: Axis) -> tuple[dict[Measure, Estimate], list[Estimate]]:
    """Give the measures, and each boundary's level."""
    model, draws = series.model, series.draws
    assert isinstance(model, Boundaries)
    places = model.cutpoints(draws.theta)
    typical_scale = np.exp(np.median(draws.theta[:, model.LOG_SCALE]))
    reach = 0.5 + np.clip(_REACH_IN_SCALES * typical_scale, _LEAST_REACH, _MOST_REACH)
    closed, opened = axis.level_at(places), axis.level_at(_opened(places, -reach, reach))

    log_scale = _log_scale(series, axis)
    with np.errstate(invalid="ignore", divide="ignore"):  # two open boundaries have no centre, and no width
        centre = Estimate(middle_of(closed), middle_of(opened), (axis.middle, abs(axis.span)))
        if series.of_choice is None:
            sizes = [_log_width(series, axis, closed, opened), log_scale]
        else:
            sizes = [log_scale, _log_scale(series.of_choice, axis)]
    log_peak = np.log(model.density(np.zeros(1))[0])
    log_height = log_peak + np.log1p(-draws.lapse)
    slope_prior = (log_peak - log_scale.prior[0], LOG_SD_OF_SIZES)
    slope = Estimate(log_height - log_scale.draws, log_height - log_scale.opened, slope_prior)

    measures = measures_of(is_log=axis.is_log, has_width=series.of_choice is None)
    boundaries = [Estimate(*pair) for pair in zip(closed.T, opened.T, strict=True)]
    return dict(zip(measures, [centre, *sizes, slope], strict=True)), boundaries


def _log_scale(series: Series, axis: Axis) -> Estimate:
    log_span, in_spans = np.log(abs(axis.span)), series.draws.theta[:, Boundaries.LOG_SCALE]
    finest = _FINEST_SCALE * np.median(np.diff(np.unique(series.model.x)))
    opened = _opened(in_spans, np.log(finest), np.log(_WIDEST_SCALE))
    return Estimate(
        in_spans + log_span, opened + log_span, (np.log(Boundaries.USUAL_SCALE) + log_span, LOG_SD_OF_SIZES)
    )


def _opened(values: Floats, lowest: float, highest: float) -> Floats:
    return np.where(values < lowest, -np.inf, np.where(values > highest, np.inf, values))


def _log_width(series: Series, axis: Axis, closed: Floats, opened: Floats) -> Estimate:
    """Give that of the middle response, from draws of the boundaries."""
    above = closed.shape[1] // 2
    draws, open_draws = (np.log(np.abs(own[:, above] - own[:, above - 1])) for own in (closed, opened))
    if not series.counts[:, series.n_responses // 2].any():  # so it could be any narrower
        open_draws = np.where(draws < np.quantile(draws, 0.75), -np.inf, open_draws)
    return Estimate(draws, open_draws, (series.model.prior_mean[-1] + np.log(abs(axis.span)), LOG_SD_OF_SIZES))
