"""A fitted curve's rows in the result's tables."""

import numpy as np

from cuewise._analysis.tables import Row, with_interval
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.draws import MEASURES, CurveDraws, quantiles
from cuewise.psychometric._engine.model import RATE_PRIORS, CurveModel

UNBRACKETED = "the stimuli do not bracket the curve, so its estimates rest on the prior"
OFF_CENTRE = "the stimuli do not bracket the midpoint, so it rests in part on the prior"
SEPARATED = "a step would fit every trial, so the steepest slope rests on the prior"
BELOW_CHANCE = "performance is well below the guess rate; check `guess` and `positive`"
NO_BLOCKS = "no block has two trials at one stimulus, so the overdispersion rests on the prior"
UNRESOLVED = "the posterior was too narrow in places for the grid, so the intervals are rough"

COLUMNS = {
    "parameters": "observer condition n "
    + " ".join(f"{name} {name}_low {name}_high" for name in (*MEASURES[1:], *RATE_PRIORS))
    + " deviance fit_p_value bracketed note",
    "proportions": "observer condition stimulus n proportion",
    "variation": "condition parameter sd low high",
    "exclusions": "observer condition reason n",
}


def estimates(curve: CurveDraws, rates: dict[str, Floats], levels: Floats, *, is_bracketed: bool) -> Row:
    """`levels` are those of the median and the interval's ends, at which `rates` has the fitted rates' quantiles."""
    model = curve.model
    found = dict(zip(MEASURES[1:], quantiles(np.array(list(map(curve.measure, MEASURES[1:]))), levels), strict=True))
    if not is_bracketed:
        found = {name: curve.opened(name, values) for name, values in found.items()}
    found |= {name: rates.get(name, [getattr(model, name)] * 3) for name in RATE_PRIORS}
    if model.log and model.shape == "gumbel":
        with np.errstate(over="ignore"):
            found |= {"weibull_alpha": np.exp(found["location"]), "weibull_beta": 1 / found["scale"][[0, 2, 1]]}
    row: Row = {"bracketed": is_bracketed}
    for name, values in found.items():
        row |= with_interval(name, values)
    return row


def cautions(counts: Counts, model: CurveModel, row: Row) -> list[str]:
    found = [UNBRACKETED] if not row["bracketed"] else [SEPARATED] if counts.separated else []
    first, last = np.exp(counts.levels[[0, -1]]) if model.log else counts.levels[[0, -1]]
    found += [OFF_CENTRE] * (row["bracketed"] and not first < row["midpoint"] < last)
    if not isinstance(model.guess, str) and model.guess:
        n, k = np.cumsum([counts.trials, counts.successes], axis=1)
        found += [BELOW_CHANCE] * bool(np.any(k - n * model.guess < -4 * np.sqrt(n * model.guess * (1 - model.guess))))
    return found
