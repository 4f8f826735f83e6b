"""Two models of a response scale: boundaries along a stimulus, and the criteria of signal detection.

In both, θ starts with the scale's centre, and ends with the logarithms of the gaps between its cutpoints. The centre is
the middle cutpoint, or halfway between the middle two. The priors are broad Gaussians.
"""

from abc import abstractmethod

import numpy as np
from scipy.special import expit

from cuewise._core.typing import Floats
from cuewise.psychometric._ordered.counts import rough_fit
from cuewise.psychometric._ordered.model import OrderedModel, Parts

CENTRE = 0
LOG_SD_OF_SIZES = 1.5  # the prior's. Two of these reach a factor of twenty


class Scale(OrderedModel):
    """`x` is each cell's stimulus, and `shift` is how far its block's cutpoints lie from the others'."""

    n_gaps: int
    prior_mean: Floats
    prior_sd: Floats

    def __init__(self, x: Floats, shift: Floats, n_responses: int) -> None:
        self.x, self.shift, self.n_responses = x, shift, n_responses

    @abstractmethod
    def first_guess(self, counts: Floats) -> Floats: ...

    def cutpoints(self, theta: Floats) -> Floats:
        gaps = np.exp(theta[..., theta.shape[-1] - self.n_gaps :])
        from_first = np.concatenate([np.zeros((*gaps.shape[:-1], 1)), gaps.cumsum(axis=-1)], axis=-1)
        return theta[..., [CENTRE]] + from_first - middle_of(from_first)[..., None]

    def log_prior(self, theta: Floats) -> Floats:
        return -np.square((theta - self.prior_mean) / self.prior_sd).sum(axis=-1) / 2

    def prior_slopes(self, theta: Floats) -> tuple[Floats, Floats]:
        return (self.prior_mean - theta) / self.prior_sd**2, np.diag(self.prior_sd**-2)

    def _set_prior(self, leading: list[tuple[float, float]], usual_gap: float) -> None:
        """Take the mean and the SD of each parameter before the gaps."""
        self.prior_mean, self.prior_sd = np.transpose(leading + self.n_gaps * [(np.log(usual_gap), LOG_SD_OF_SIZES)])


def middle_of(cutpoints: Floats) -> Floats:
    n_cutpoints = cutpoints.shape[-1]
    return (cutpoints[..., (n_cutpoints - 1) // 2] + cutpoints[..., n_cutpoints // 2]) / 2


class Boundaries(Scale):
    """θ is the centre, the log of the noise's scale, and the log gaps. The stimuli run from −0.5 to 0.5.

    A window's floor and ceiling often differ, as in an observer who says "same" when in doubt. So if it fits a lapse
    rate, the logit of the lapses' share within the window comes before the gap.
    """

    LOG_SCALE, LAPSE_BIAS = 1, 2
    LAPSE_BIAS_PRIOR_SD = 4.0  # so that a floor at 0 says little of the ceiling
    USUAL_SCALE = 0.15

    def __init__(
        self, x: Floats, shift: Floats, n_responses: int, link: str, *, is_window: bool, fits_lapse: bool
    ) -> None:
        super().__init__(x, shift, n_responses)
        self.link, self.is_window = link, is_window
        self.n_gaps = 1 if is_window else n_responses - 2
        self._has_lapse_bias = is_window and fits_lapse
        of_bias = [(0.0, self.LAPSE_BIAS_PRIOR_SD)] if self._has_lapse_bias else []
        self._set_prior(
            [(0, 1), (np.log(self.USUAL_SCALE), LOG_SD_OF_SIZES), *of_bias], usual_gap=0.6 / (self.n_gaps + 1)
        )

    def guesses(self, theta: Floats) -> Floats:
        if not self._has_lapse_bias:
            return super().guesses(theta)
        return expit(theta[..., [self.LAPSE_BIAS]] * [-1, 1])

    def parts(self, theta: Floats) -> Parts:
        return Parts(self.cutpoints(theta), self.x - self.shift, np.exp(theta[..., [self.LOG_SCALE]]))

    def first_guess(self, counts: Floats) -> Floats:
        x = self.x - self.shift
        if self.is_window:
            return self._likeliest_window(x, counts)
        (intercept, slope), cutpoints = rough_fit(np.column_stack([np.ones(x.size), x]), counts)
        slope = max(slope, 0.5)
        boundaries = (cutpoints - intercept) / slope
        return np.array([middle_of(boundaries), -np.log(slope), *np.log(np.diff(boundaries))])

    def _likeliest_window(self, x: Floats, counts: Floats) -> Floats:
        """Search a coarse grid, since a window's likelihood can have several modes."""
        centres = np.quantile(x, np.linspace(0, 1, 13))
        grid = np.meshgrid(centres, np.log([0.03, 0.1, 0.3]), np.log([0.05, 0.12, 0.25, 0.5, 1]))
        candidates = np.reshape(grid, (3, -1)).T
        if self._has_lapse_bias:
            candidates = np.insert(candidates, self.LAPSE_BIAS, 0, axis=1)
        return candidates[self.log_likelihood(candidates, counts, 0.05).argmax()]


class Criteria(Scale):
    """Noise alone is standard normal, and `x` is 1 where there is a signal too.

    θ is the centre, the signal's mean, the log of its SD, and the log gaps. Two responses cannot measure that SD, so
    they have no parameter for it.
    """

    MEAN, LOG_SD = 1, 2
    PLACE_PRIOR_SD, LOG_SD_PRIOR_SD = 3.0, 0.7

    def __init__(self, x: Floats, shift: Floats, n_responses: int) -> None:
        super().__init__(x, shift, n_responses)
        self.n_gaps = n_responses - 2
        of_sd = [(0.0, self.LOG_SD_PRIOR_SD)] if self.n_gaps else []
        self._set_prior([(0, self.PLACE_PRIOR_SD), (0, self.PLACE_PRIOR_SD), *of_sd], usual_gap=3 / (self.n_gaps + 2))

    def signal_sd(self, theta: Floats) -> Floats:
        return np.exp(theta[..., self.LOG_SD]) if self.n_gaps else np.ones(theta.shape[:-1])

    def parts(self, theta: Floats) -> Parts:
        location = theta[..., [self.MEAN]] * self.x - self.shift
        return Parts(self.cutpoints(theta), location, self.signal_sd(theta)[..., None] ** self.x)

    def first_guess(self, counts: Floats) -> Floats:
        (intercept, mean), cutpoints = rough_fit(np.column_stack([np.ones(self.x.size), self.x]), counts)
        of_sd = [0.0] if self.n_gaps else []
        return np.array([middle_of(cutpoints) - intercept, mean, *of_sd, *np.log(np.diff(cutpoints))])
