"""The prior of effects that vary between groups."""

from collections.abc import Hashable, Sequence

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from cuewise._core.storage import Stored


class Varying(Stored, BaseEstimator, home="cuewise.priors"):
    """An intercept, and any slopes, that vary between groups about the population's.

    The effects are Gaussian with mean zero. Each term's SD is learned, and so are their correlations.

    Parameters
    ----------
    group : str, int or list
        The column of X that says which group a row is in, by name or position. It is no feature. A list of columns
        makes a group of each combination, as ``["observer", "session"]`` does for sessions within observers.
    slopes : list, default ()
        The features whose weights vary too.
    correlated : bool, default True
        Whether the terms may correlate, under an LKJ(2) prior. With many slopes, False is much faster.
    scale : float or array_like, default 1
        The scale of each SD's half-normal prior: one number, or one for the intercept and then for each slope.
    autoscale : bool, default False
        If true, a slope's scale is per standard deviation of its feature.
    """

    def __init__(
        self,
        group: Hashable | list[Hashable],
        *,
        slopes: Sequence[Hashable] = (),
        correlated: bool = True,
        scale: ArrayLike = 1.0,
        autoscale: bool = False,
    ) -> None:
        self.group = group
        self.slopes = slopes
        self.correlated = correlated
        self.scale = scale
        self.autoscale = autoscale
