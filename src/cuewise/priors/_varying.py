"""The prior of effects that vary between groups."""

from collections.abc import Hashable, Sequence

from numpy.typing import ArrayLike

from cuewise.priors._prior import Specification


class Varying(Specification, home="cuewise.priors"):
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
    scale : float or array_like, optional
        The scale of a half-normal prior on each SD: one number, or one for the intercept and then for each slope.
        By default each SD is half-t(3, 2.5), which lets it be large. Correlated slopes then turn about their features'
        means, so that no offset matters.
    autoscale : bool, optional
        If true, a slope's scale is per standard deviation of its feature. That is the default unless `scale` is given.
    """

    def __init__(
        self,
        group: Hashable | list[Hashable],
        *,
        slopes: Sequence[Hashable] = (),
        correlated: bool = True,
        scale: ArrayLike | None = None,
        autoscale: bool | None = None,
    ) -> None:
        self.group = group
        self.slopes = slopes
        self.correlated = correlated
        self.scale = scale
        self.autoscale = autoscale
