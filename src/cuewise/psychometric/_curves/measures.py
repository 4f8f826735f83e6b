"""What each curve says of each measure, for effects across observers."""

import numpy as np

from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.measures import Cell, Draws, Gaussian, Measure
from cuewise._core.typing import Floats
from cuewise.psychometric._curves.tables import CurveTables
from cuewise.psychometric._engine.draws import CurveDraws
from cuewise.psychometric._engine.model import log_midpoint_prior, log_width_prior

_THINNING = 4  # which leaves 512 draws, still evenly spread
_OF_WIDTH = ("scale", "slope", "jnd")


def measures(result: CurveTables) -> list[Measure]:
    is_log = result.options["log"]
    place = Measure("", "log" if is_log else "linear", has_units=True)
    size_of = "size of the " * bool(np.any(result.parameters["scale"] < 0))  # which is negative if a curve falls
    return [
        place._replace(name="threshold"),
        place._replace(name="midpoint"),
        Measure("location", has_units=not is_log),
        Measure("scale", "log", f"{size_of}scale", has_units=not is_log),
        Measure("slope", "log", f"{size_of}slope"),
        Measure("jnd", "log", "JND", has_units=True),
        place._replace(name="pse", title="PSE"),
    ]


def measure_named(result: CurveTables, name: str) -> Measure:
    return next(measure for measure in measures(result) if measure.name == name)


def usual_measures(result: CurveTables) -> list[str]:
    """A signed task's threshold would mix a bias with a precision."""
    return ["pse", "jnd"] if result.options["is_signed"] else ["threshold"]


def has_own_draws(result: CurveTables) -> bool:
    """Say whether each observer's curves are known apart from the others'. A stored, pooled result may lack that."""
    return not result.options["pool"] or result._unpooled_draws is not None


def cells(result: CurveTables, name: str, level: float | None = None) -> list[Cell]:
    """Pooling has already tied the observers together, so it is their own draws that count."""
    if not has_own_draws(result):
        raise ValueError("This pooled result was stored by a release that had no effects. Analyse its trials again.")
    all_draws = result._draws if result._unpooled_draws is None else result._unpooled_draws
    model, level, in_logs = result._model, result._level(level), measure_named(result, name).scale == "log"
    found = []
    for (observer, condition, *_), ends, step, draws in zip(
        result._index, result._ends, result._steps, all_draws, strict=False
    ):
        if not np.isfinite(step):
            found.append(Cell(observer, condition, Gaussian(np.nan, np.nan)))
            continue
        midpoint, scale, *_ = thinned = draws[:, ::_THINNING].astype(float)
        log_prior = log_midpoint_prior(midpoint) + log_width_prior(np.abs(scale) * model.function.width, step)
        curve = CurveDraws.of(model, ends, thinned)
        log_prior = log_prior - _log_weights_of_typical_rates(curve)
        with np.errstate(divide="ignore", invalid="ignore"):
            measured = curve.measure(name, level)
            other = curve.midpoint if name in _OF_WIDTH else np.log(np.abs(curve.scale))
            values = np.array([np.log(np.abs(measured)) if in_logs else measured, other])
        is_bracketed = CurveDraws.of(model, ends, draws).is_bracketed()
        found.append(Cell(observer, condition, Draws(values, log_prior, is_bracketed)))
    return found


def _log_weights_of_typical_rates(curve: CurveDraws) -> Floats:
    """Give the weights, [alternative, draw], that turn the study's prior into that of each of its typical rates."""
    log_weights = np.zeros((1, curve.lapse.size))
    for name in curve.model.typical_rates or {}:
        prior, rate = curve.model.rate_priors[name], np.clip(getattr(curve, name), 1e-12, 1 - 1e-7)
        log_weights = log_weights + prior.log_densities(rate) - prior.log_density(rate)
    return log_weights


def across_observers(result: CurveTables, name: str, level: float | None = None) -> Conditions | None:
    """Give the population's conditions, unless there is only one observer, or no draws of the observers' own."""
    if len(result._observer_labels()) < 2 or not has_own_draws(result):
        return None
    measure = measure_named(result, name)
    return Conditions(cells(result, name, level), result._names(), measure, result.options["confidence"])
