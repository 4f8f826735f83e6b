"""The cutpoints of ordered classes: the parameters that they are sampled in, their prior and their curvature.

P(y ≤ k) = F(cutpoint[k] − η). The intercept stays in η, so one cutpoint, the *anchor*, is held at zero. The others lie
outward from it, and the parameters are the logarithms of the gaps between neighbours. The anchor is the cutpoint
nearest the median response, which the data fix best. One beside an empty class would drag all the others about.

Each cutpoint less the intercept at the features' mean has the intercept's prior, mirrored. So the posterior does not
depend on the anchor, and with two classes it would be that of the binary model.
"""

from typing import NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.priors._prior import Standardised


def anchor_of(unique_rows: UniqueRows, n_classes: int) -> int:
    return int(np.abs(_shares_below(unique_rows, n_classes) - 0.5).argmin())


def first_log_gaps(unique_rows: UniqueRows, likelihood: Likelihood) -> Floats:
    """Give the gaps that would suit the classes' shares, if the features said nothing."""
    shares = _shares_below(unique_rows, likelihood.n_classes)
    log_odds = np.log(shares / (1 - shares))
    steepness = 4 * likelihood.function.density(np.zeros(1))  # 1 for the logit link
    return np.log(np.maximum(np.diff(log_odds), 1e-12) / steepness)


def _shares_below(unique_rows: UniqueRows, n_classes: int) -> Floats:
    """Give the share of the trials below each cutpoint. Each class gets half a trial more, so that none is empty."""
    totals = np.bincount(unique_rows.labels, unique_rows.weights, n_classes) + 0.5
    return totals.cumsum()[:-1] / totals.sum()


def by_gap(n_gaps: int, anchor: int) -> Floats:
    """Give the matrix, [cutpoint, gap], whose product with the gaps is the cutpoints."""
    is_beyond = np.tri(n_gaps + 1, n_gaps, -1)
    return is_beyond - is_beyond[anchor]


def cutpoints_from(log_gaps: Floats, anchor: int) -> Floats:
    """Turn log gaps, [..., gap], into cutpoints, [..., cutpoint]."""
    return np.exp(log_gaps) @ by_gap(log_gaps.shape[-1], anchor).T


class CutpointPrior(NamedTuple):
    """The kernels read these fields by name."""

    anchor: int
    mean_row: Floats  # whose product with φ is the intercept at the features' mean, less its prior's mean
    precision: float
    inverse_df: float

    @classmethod
    def of(cls, intercept: Standardised, anchor: int, mean_row: Floats) -> Self:
        return cls(anchor, mean_row, intercept.factor.item() ** -2, intercept.inverse_df.item())

    def curvature(self, log_gaps: Floats) -> Floats:
        """Give a positive definite stand-in for the prior's Hessian, by φ and then by the log gaps."""
        by_log_gap = np.delete(by_gap(log_gaps.size, self.anchor) * np.exp(log_gaps), self.anchor, axis=0)
        jacobian = np.column_stack([np.tile(-self.mean_row, (log_gaps.size, 1)), by_log_gap])
        # Where the data leave a gap free, the prior's slope balances the Jacobian's, which adds 1 to its curvature.
        of_logarithms = np.append(np.zeros(self.mean_row.size), np.ones(log_gaps.size))
        return self.precision * jacobian.T @ jacobian + np.diag(of_logarithms)


class Curvature(NamedTuple):
    """The weighted rows' second derivatives by their outputs, and by the *extras*: any log gaps, and any lapse rate."""

    by_row: Floats  # [row, output, output and then extra]
    of_extras: Floats  # [extra, extra], summed over the rows


def information(
    likelihood: Likelihood, eta: Floats, weights: Floats | Ints, log_gaps: Floats, anchor: int, lapse: float
) -> Curvature:
    """Give Fisher's information in ordered responses at each row's `eta`.

    A cutpoint moves probability only between the two classes beside it, so its information is tridiagonal.
    """
    link, n_classes = likelihood.function, likelihood.n_classes
    z = cutpoints_from(log_gaps, anchor)[:, None] - eta  # [cutpoint, row]
    attentive = np.diff(link.cumulative(z), axis=0, prepend=0, append=1)
    precision = weights / np.maximum(lapse / n_classes + (1 - lapse) * attentive, 1e-12)  # [class, row]
    flow = (1 - lapse) * link.density(z)  # into the class below each cutpoint, as the cutpoint rises

    def with_cutpoints(p_by_other: Floats) -> Floats:
        """Give the information between each cutpoint and another parameter, as [cutpoint, row]."""
        return -flow * np.diff(p_by_other * precision, axis=0)

    p_by_eta = -np.diff(flow, axis=0, prepend=0, append=0)
    by_log_gap = by_gap(log_gaps.size, anchor) * np.exp(log_gaps)
    by_row = [np.sum(precision * p_by_eta**2, axis=0), *(by_log_gap.T @ with_cutpoints(p_by_eta))]

    own = np.vecdot(flow**2, precision[:-1] + precision[1:])
    with_next = -np.vecdot(flow[:-1] * flow[1:], precision[1:-1])
    of_cutpoints = np.diag(own) + np.diag(with_next, 1) + np.diag(with_next, -1)
    of_extras = by_log_gap.T @ of_cutpoints @ by_log_gap
    if likelihood.fits_lapse:
        p_by_lapse = (1 / n_classes - attentive) * lapse * (1 - lapse)  # by its logit
        by_row.append(np.sum(precision * p_by_eta * p_by_lapse, axis=0))
        with_gaps = with_cutpoints(p_by_lapse).sum(axis=1, keepdims=True).T @ by_log_gap
        of_extras = np.block([[of_extras, with_gaps.T], [with_gaps, np.sum(precision * p_by_lapse**2)]])
    return Curvature(np.transpose(by_row)[:, None], of_extras)
