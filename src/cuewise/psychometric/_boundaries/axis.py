"""The axis on which one curve is fitted, and its measures in the stimulus's units."""

from typing import NamedTuple, Self

import numpy as np

from cuewise._analysis.measures import Measure
from cuewise._core.typing import Floats
from cuewise.psychometric._ordered.estimates import Estimate
from cuewise.psychometric._ordered.posterior import Draws
from cuewise.psychometric._ordered.scales import Boundaries, middle_of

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


def estimates_of(
    model: Boundaries, draws: Draws, of_choice: Draws | None, axis: Axis
) -> tuple[dict[Measure, Estimate], list[Estimate]]:
    """Give the measures, and each boundary's level. An even number of responses has draws `of_choice` too."""
    log_span = np.log(abs(axis.span))
    finest = np.log(_FINEST_SCALE * np.median(np.diff(np.unique(model.x))))

    def log_scale_of(own: Draws) -> Estimate:
        in_spans = own.theta[:, model.LOG_SCALE]
        return Estimate(in_spans + log_span, _opened(in_spans, finest, np.log(_WIDEST_SCALE)) + log_span)

    places = model.cutpoints(draws.theta)
    typical_scale = np.exp(np.median(draws.theta[:, model.LOG_SCALE]))
    reach = 0.5 + np.clip(_REACH_IN_SCALES * typical_scale, _LEAST_REACH, _MOST_REACH)
    closed, opened = axis.level_at(places), axis.level_at(_opened(places, -reach, reach))

    log_scale = log_scale_of(draws)
    log_height = np.log((1 - draws.lapse) * model.density(np.zeros(1)))
    with np.errstate(invalid="ignore", divide="ignore"):  # two open boundaries have no centre, and no width
        centre = Estimate(middle_of(closed), middle_of(opened))
        if of_choice is None:
            sizes = [Estimate(_log_width(closed), _log_width(opened)), log_scale]
        else:
            sizes = [log_scale, log_scale_of(of_choice)]
    estimates = [centre, *sizes, Estimate(log_height - log_scale.draws, log_height - log_scale.opened)]
    measures = measures_of(is_log=axis.is_log, has_width=of_choice is None)
    boundaries = [Estimate(*pair) for pair in zip(closed.T, opened.T, strict=True)]
    return dict(zip(measures, estimates, strict=True)), boundaries


def _opened(values: Floats, lowest: float, highest: float) -> Floats:
    return np.where(values < lowest, -np.inf, np.where(values > highest, np.inf, values))


def _log_width(boundaries: Floats) -> Floats:
    """Give that of the middle response."""
    above = boundaries.shape[1] // 2
    return np.log(np.abs(boundaries[:, above] - boundaries[:, above - 1]))
