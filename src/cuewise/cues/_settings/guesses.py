"""Settings that are guesses, though they fell too near the target to be wild.

An observer who guesses spreads such settings evenly, and alike in all conditions. The far ones show how densely, and so
how many more lie among the attentive settings. Left in, they would widen the SD in which trimming is measured, by up to
a fifth if a tenth of the trials are guesses. Noise that varies from trial to trial also gives far settings, but those
thin out, and reach further in the noisier conditions.

Settings on a line and points are treated alike. A residual's *distance* is Mahalanobis's, in robust SDs.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, chdtri, gammaln

from cuewise._core.typing import Bools, Floats
from cuewise.cues._settings.bias import orthonormal
from cuewise.cues._settings.resistant import lengths

_CHANCE_OF_FAR = chdtrc(1, 3.5**2)  # for an attentive setting
_CHANCE_BEYOND_CUTS = chdtrc(1, np.linspace(2.5, 6, 71) ** 2)  # that are tried
_FEWEST_FAR = 2  # one is a slip, which says nothing of the other trials
_TYPO = 4  # times the median of the far residuals, which guesses do not reach
_SHARES_GUESSED = (0.015, 0.35)  # less is slips too, and more is the shape of the errors
# The lead in log likelihood that shows guessing, by the number of settings. With many, heavy tails reach it for about
# one observer in thirty. With few, guesses seldom would, and a single one that stays does more harm.
_CLEARLY_BETTER = ([40, 240], [4.0, 8.0])
_LEAST_WITH_ONE_CUE = 0.1  # of that lead
# The lead over the last of the _TAILS, on one axis and on more. About one clean observer in a thousand reaches it.
_CLEARLY_NOT_GAUSSIAN = (20.0, 30.0)
_SCALES = np.geomspace(0.15, 3, 76)  # that are tried, in robust SDs, which are far off in some small samples
_TAILS = np.array([2.0, 3, 5, 8, 15, 100])  # degrees of freedom of the t distributions that stand for varying noise
_CLEAR_DEPENDENCE = 0.001  # a p-value
# The shape of a cloud of points is taken from those within _NEAR times the median distance, if they are enough.
_SHAPING_ROUNDS, _NEAR, _TRIALS_PER_AXIS = 3, 2.5, 3


class Attention(NamedTuple):
    """How one condition's attentive settings are told from guesses. By default there are no guesses."""

    limit: float = math.inf  # the distance from which settings are left out
    information: float = 1.0  # what each that stays tells of the SD, over what it would if there were no guesses


class Cloud(NamedTuple):
    """One condition's trials, before any is set aside. The first three fields are [row, axis]."""

    targets: Floats
    settings: Floats
    residuals: Floats
    distances: Floats  # NaN where there is no residual
    unit: float  # the length, area or volume of one robust SD

    @classmethod
    def of(cls, targets: Floats, settings: Floats, residuals: Floats) -> Self:
        n_axes = residuals.shape[1]
        distances, unit = lengths(residuals), 1.0
        has_residual = ~np.isnan(distances)
        if 2 * np.count_nonzero(distances[has_residual]) <= has_residual.sum():
            return cls(targets, settings, residuals, np.zeros_like(distances), unit=0.0)

        for _ in range(_SHAPING_ROUNDS if n_axes > 1 else 0):
            near = residuals[distances <= _NEAR * np.median(distances[has_residual])]
            _, sds, axes = np.linalg.svd(near, full_matrices=False)
            if len(near) >= _TRIALS_PER_AXIS * n_axes and sds[-1] > 1e-6 * sds[0]:
                distances, unit = lengths(residuals @ axes.T / sds), sds.prod()
        robust_sd = np.median(distances[has_residual]) / _distance_passed_by(0.5, n_axes)
        return cls(targets, settings, residuals, distances / robust_sd, unit * robust_sd**n_axes)

    def rows(self, rows: Bools) -> Self:
        return type(self)(
            self.targets[rows], self.settings[rows], self.residuals[rows], self.distances[rows], self.unit
        )

    def guesses(self, attention: Attention, slack: Floats) -> Bools:
        """Mark the guesses. Each residual may be longer by its `slack`."""
        length = lengths(self.residuals)
        return self.distances * (length - slack) > attention.limit * length


def attention_of(clouds: list[Cloud], is_single_cue: Bools, step: float = 0.0) -> list[Attention]:
    """Judge an observer's conditions together.

    The list is empty unless the observer clearly guesses, which settings cannot show if their `step` reaches their SD.
    """
    n_axes = clouds[0].residuals.shape[1]
    units = np.array([cloud.unit for cloud in clouds])
    far_from = _distance_passed_by(_CHANCE_OF_FAR, n_axes)
    far = np.concatenate([lengths(cloud.residuals[cloud.distances > far_from]) for cloud in clouds])
    if far.size < _FEWEST_FAR or units.min() <= step:
        return []

    furthest = _TYPO * np.median(far)
    clouds = [cloud.rows((cloud.distances <= far_from) | (lengths(cloud.residuals) <= furthest)) for cloud in clouds]
    n_settings = np.array([cloud.distances.size for cloud in clouds])
    extents = _extent_of_guesses(clouds) / units  # in each condition's robust SDs
    if not extents.all():  # the points lie on a line
        return []
    unit_ball = np.pi ** (n_axes / 2) / math.gamma(n_axes / 2 + 1)
    chances_of_far = np.maximum(1 - unit_ball * far_from**n_axes / extents, 1e-9)  # for a guess
    share_guessed = np.sum(far <= furthest) / (chances_of_far @ n_settings)
    least, most = _SHARES_GUESSED
    if not least <= share_guessed <= most or _noise_depends_on_target(clouds):
        return []

    if_guessing, if_noise_varies = [], []  # log likelihoods, as [condition, scale] and [condition, tail]
    for cloud, extent in zip(clouds, extents, strict=True):
        if_guessing.append(_log_likelihoods_of_guessing(cloud.distances, n_axes, share_guessed, extent))
        if_noise_varies.append(_log_likelihoods_of_varying_noise(cloud.distances, n_axes))
    leads = np.max(if_guessing, axis=1, keepdims=True) - if_noise_varies
    if not _is_clear(leads, is_single_cue, n_settings.sum(), n_axes):
        return []

    scales = _SCALES[np.argmax(if_guessing, axis=1)]  # the attentive settings' SDs, in robust SDs
    densities = share_guessed / (1 - share_guessed) * scales**n_axes / extents  # of guesses, for each attentive setting
    return [
        Attention(scale * _balanced_cut(density, n_axes), _information(density, n_axes))
        for scale, density in zip(scales.tolist(), densities, strict=True)
    ]


def _is_clear(leads: Floats, is_single_cue: Bools, n_settings: int, n_axes: int) -> bool:
    """Judge how much better guessing fits than noise that varies, from the log likelihood ratios, [condition, tail]."""
    over_gaussian = leads[:, -1].sum()
    over_best_tail = leads.sum(axis=0).min()
    # Switching to a much worse cue also gives far settings, but only with both cues. Those must stay.
    with_one_cue = leads[is_single_cue].sum(axis=0).min()
    return bool(
        over_gaussian >= _CLEARLY_NOT_GAUSSIAN[n_axes > 1]
        and over_best_tail >= np.interp(n_settings, *_CLEARLY_BETTER)
        and with_one_cue >= _LEAST_WITH_ONE_CUE * over_best_tail
    )


def _noise_depends_on_target(clouds: list[Cloud]) -> bool:
    """If it clearly does, the far settings may be only those at the noisiest targets."""
    n_axes = clouds[0].residuals.shape[1]
    regressors, distances = [], []
    for cloud in clouds:
        near = cloud.rows(cloud.distances < _distance_passed_by(0.01, n_axes))
        centred = near.targets - near.targets.mean(axis=0)
        own = np.column_stack([centred, lengths(near.targets), lengths(centred)])
        regressors.append(own - own.mean(axis=0))
        distances.append(near.distances - near.distances.mean())
    basis, distance = orthonormal(np.vstack(regressors)), np.concatenate(distances)
    chi_square = np.square(basis.T @ distance).sum() / distance.var()
    return bool(basis.size and chdtrc(basis.shape[1], chi_square) < _CLEAR_DEPENDENCE)


def _extent_of_guesses(clouds: list[Cloud]) -> float:
    """Guesses are spread over the whole scale or about the target, and the narrower of the two spreads shows which."""
    of_settings = np.max([np.ptp(cloud.settings, axis=0) for cloud in clouds], axis=0)
    of_residuals = np.max([np.ptp(cloud.residuals, axis=0) for cloud in clouds], axis=0)
    return float(np.minimum(of_settings, of_residuals).prod())


def _balanced_cut(density: float, n_axes: int) -> float:
    """Give the cut, in SDs, at which the guesses that stay add as much variance as the settings that go take away."""
    cuts = _distance_passed_by(_CHANCE_BEYOND_CUTS, n_axes)
    added = density * (cuts**2 / (n_axes + 2) - 1)
    taken = _gaussian(cuts, n_axes)
    return float(cuts[np.argmin(np.abs(np.log(added / taken)))])


def _information(density: float, n_axes: int) -> float:
    """Give the share of the Fisher information on an SD that is left. Most lies in the tails, which guesses blur."""
    distances = np.linspace(0, 7, 71)
    attentive = _gaussian(distances, n_axes)
    information = distances ** (n_axes - 1) * attentive * (distances**2 - n_axes) ** 2
    return float(np.average(attentive / (attentive + density), weights=information))


def _log_likelihoods_of_guessing(distances: Floats, n_axes: int, share_guessed: float, extent: float) -> Floats:
    """Give one for each of the _SCALES."""
    attentive = _gaussian(distances[:, None] / _SCALES, n_axes) / _SCALES**n_axes
    return np.log((1 - share_guessed) * attentive + share_guessed / extent).sum(axis=0)


def _log_likelihoods_of_varying_noise(distances: Floats, n_axes: int) -> Floats:
    """Give one for each of the _TAILS, at its best scale."""
    df = _TAILS[:, None]
    log_peak = gammaln((df + n_axes) / 2) - gammaln(df / 2) - n_axes / 2 * np.log(np.pi * df * _SCALES**2)
    fall = np.array([np.log1p((distances[:, None] / _SCALES) ** 2 / one).sum(axis=0) for one in _TAILS])
    return np.max(distances.size * log_peak - (df + n_axes) / 2 * fall, axis=1)  # over the scales


def _distance_passed_by(share: Floats | float, n_axes: int) -> Floats:
    """Give the distance beyond which this share of a Gaussian lies."""
    return np.sqrt(chdtri(n_axes, share))


def _gaussian(distances: Floats, n_axes: int) -> Floats:
    return np.exp(-(distances**2) / 2) / (2 * np.pi) ** (n_axes / 2)
