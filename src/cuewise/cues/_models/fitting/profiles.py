"""Profile-likelihood intervals, and what to say of a parameter that has none."""

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.notes import NARROW_PRIOR
from cuewise.cues._models.fitting.parameters import SCALES
from cuewise.cues._models.fitting.search import SearchResult

_ROUNDS, _CLOSE = 10, 0.05  # the second is in standard errors, and the rest is interpolated
_NARROW_PRIOR = 0.25  # of the stimuli's SD


def profile(likelihood: ObserverLikelihood, found: SearchResult, confidence: float) -> tuple[Floats, Floats]:
    """Give each free coordinate's ends as [side, coordinate], and the best point that was met on the way."""
    free, transform, wanted = likelihood.free, likelihood.transform, ndtri((1 + confidence) / 2)
    bounds = np.array([transform.low[free], transform.high[free]])
    ends, centre = bounds.copy(), np.clip(found.point[free], *bounds)
    side, which = np.nonzero(~found.is_tied & (bounds != centre))
    if not side.size:
        return ends, found.point
    sign, room = 2 * side - 1, np.abs(bounds - centre)[side, which]
    peak = maximise(likelihood, found.point[None], max_steps=0)
    is_inside = (bounds != centre).all(axis=0)
    covariance = np.linalg.inv(peak.information[0] + np.diag(np.where(is_inside, 0.3, 30)))
    # For each end: the farthest distance known to be inside and the nearest outside, and the signed root at each.
    inner, inner_root, outer, outer_root = np.zeros(side.size), np.zeros(side.size), *np.full((2, side.size), np.inf)
    points, going = np.tile(found.point, (side.size, 1)), np.arange(side.size)
    points[np.arange(side.size), free[which]] = centre[which]
    drift = (
        sign[:, None]
        * covariance[which]
        / covariance[which, which][:, None]
        * (is_inside | np.eye(free.size, dtype=bool)[which])
    )
    distance = np.minimum(wanted * np.sqrt(covariance[which, which]), room)
    best, highest = found.point, peak.values[0]

    for _ in range(_ROUNDS):
        starts, here = points[going], points[going][:, free]
        moved = here + np.clip(drift[going] * (distance - inner)[going, None], -1, 1)
        starts[:, free] = np.where(np.isinf(here), here, np.clip(moved, *bounds))
        starts[np.arange(going.size), free[which[going]]] = (centre[which] + sign * distance)[going]
        tried = maximise(
            likelihood, starts, held=np.eye(free.size, dtype=bool)[which[going]], tolerance=0.003, max_steps=30
        )
        if tried.values.max() > highest:
            best, highest = tried.points[tried.values.argmax()], tried.values.max()
        root = np.sqrt(2 * np.maximum(found.log_likelihood - likelihood.at(tried.points), 0))
        is_out = root > wanted
        inside, outside = going[~is_out], going[is_out]
        with np.errstate(invalid="ignore"):
            drift[inside] = (
                np.nan_to_num((tried.points[~is_out] - points[inside])[:, free]) / (distance - inner)[inside, None]
            )
        points[inside], inner[inside], inner_root[inside] = tried.points[~is_out], distance[inside], root[~is_out]
        outer[outside], outer_root[outside] = distance[outside], root[is_out]

        is_close = np.abs(root - wanted) < _CLOSE
        for end, own, is_done in zip(going, root, is_close, strict=True):
            if is_done and (own > wanted or np.isinf(outer[end])):
                distance[end] *= wanted / own
            elif np.isinf(outer[end]):
                distance[end] *= min(1.05 * wanted / max(own, 1e-9), 4)
            else:
                share = (wanted - inner_root[end]) / (outer_root[end] - inner_root[end])
                distance[end] = inner[end] + (outer[end] - inner[end]) * (
                    share if is_done else np.clip(share, 0.2, 0.8)
                )
        distance = np.minimum(distance, room)
        if not (going := going[~is_close & (inner[going] < room[going])]).size:
            break
    distance[going[np.isinf(outer[going])]] = np.inf
    ends[side, which] = np.where(distance < room, centre[which] + sign * distance, bounds[side, which])

    # Another peak that is nearly as high belongs to the interval too, and so does a ridge that another profile found.
    rivals = found.rivals[likelihood.at(found.rivals, exact=False) > peak.values[0] - wanted**2 / 2]
    met = np.vstack([ends, np.clip(np.vstack([rivals, points])[:, free], *bounds)])
    return np.array([met.min(axis=0), met.max(axis=0)]), best


def parameter_rows(likelihood: ObserverLikelihood, found: SearchResult, ends: Floats) -> tuple[list[Row], list[Note]]:
    parameters, transform, free = likelihood.parameters, likelihood.transform, likelihood.free.tolist()
    limits = np.tile(found.point, (2, 1))
    limits[:, free] = ends
    is_open = np.array([limits[0] <= transform.low, limits[1] >= transform.high])
    estimates, limits = transform.shown(found.point), transform.shown(limits)
    rows: list[Row] = []
    cautions = []
    for j in likelihood.used.tolist():
        kind, bounds, is_users = parameters.kinds[j], (parameters.low[j], parameters.high[j]), parameters.is_users[j]
        row: Row = {"parameter": parameters.names[j], "identified": True}
        if j not in free:
            rows += [row | {"estimate": bounds[0], "note": "fixed"}] * bool(is_users)
            continue
        if found.is_tied[free.index(j)]:
            why = "changes no prediction" if found.is_inert[free.index(j)] else "trades off exactly against others"
            rows.append(row | {"identified": False, "note": f"it {why} in this design"})
            continue
        natural = (-np.inf if kind == "prior_mean" else 0, 1 if kind.startswith(("p_", "lapse")) else np.inf)
        # An end at a possible value, such as no lapses, is an answer. One at a bound of the search is not.
        is_answer = [
            kind not in SCALES and (bounds[0] == 0 or (kind == "motor_sd" and not is_users)),
            bounds[1] == 1 and natural[1] == 1,
        ]
        unset = is_open[:, j] & ~np.array(is_answer)
        low, high = np.where(is_open[:, j], bounds if is_users else natural, limits[:, j])
        notes = [
            f"the data set no {word} limit" + " within the bounds" * bool(is_users)
            for word in np.array(["lower", "upper"])[unset]
        ]
        if is_open[:, j].all():
            low, high, notes = np.nan, np.nan, ["the data allow every value that was searched"]
        if (
            kind == "prior_sd"
            and estimates[j] < _NARROW_PRIOR * likelihood.cells.stimuli[0].std()
            and not is_open[1, j]
        ):
            cautions.append(NARROW_PRIOR.note())
            notes.append(cautions[-1].text)
        estimate = bounds[0] if found.point[j] <= transform.low[j] and is_answer[0] else estimates[j]
        is_identified = not (unset.any() or is_open[:, j].all())
        rows.append(
            row
            | {"estimate": estimate, "low": low, "high": high, "identified": is_identified, "note": "; ".join(notes)}
        )
    return rows, cautions
