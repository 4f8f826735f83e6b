"""The scikit-learn regressor that combines cues."""

import warnings
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.storage import Stored, all_or_nothing
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise.cues import _optimum
from cuewise.cues._combiner import cautions
from cuewise.cues._combiner.blanks import patterns
from cuewise.cues._combiner.covariance import correlation_of, error_moments
from cuewise.priors import Normal
from cuewise.priors._prior import Prior

_INPUT: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_EXACT = 1e-24  # the variance, relative to the best noisy cue's, that stands in for none at all


def _prior_mean_and_reliability(prior: Any) -> tuple[float, float]:
    if prior is None:
        return 0.0, 0.0
    pair = prior._mean_and_sd() if isinstance(prior, Prior) else prior
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise OptionError(named("prior"), f" must be priors.Normal(sd, mean=mean), or (mean, sd); got {prior!r}.")
    mean, sd = pair
    return checks.number("The prior's mean", mean), checks.number("The prior's SD", sd, low=1e-150) ** -2


def _keep_fitted_options(values: dict[str, Any]) -> None:
    """Format 1 read these options afresh for each prediction."""
    if "weights_" in values:
        values["_fitted"] = {
            "prior": _prior_mean_and_reliability(values["prior"]),
            "nonnegative": values["nonnegative"],
        }


class CueCombiner(Stored, RegressorMixin, BaseEstimator, home="cuewise"):
    """Combine noisy estimates of one quantity into the weighted average of least variance.

    ``X`` has a column per cue and a row per occasion, and ``y`` is the truth. A NaN in ``X`` is a missing cue: the
    others are weighted afresh for that row.

    Parameters
    ----------
    correlated : bool, default True
        Whether to allow for correlation between the cues' errors.
    nonnegative : bool, default True
        Whether to rule out negative weights.
    covariance : {"empirical", "trimmed", "shrunk"}, default "empirical"
        How to estimate the errors' covariance. "trimmed" resists outliers. "shrunk" pulls the correlations toward
        zero by the Ledoit-Wolf amount, which helps when rows are few.
    fit_bias : bool, default False
        Whether to remove each cue's mean error. Otherwise a bias counts as error.
    prior : priors.Normal or (mean, sd), optional
        A Gaussian prior on the truth, which acts as one more, independent, cue.

    Attributes
    ----------
    weights_ : ndarray of shape (n_cues,)
        The weights when every cue is present. With `prior_weight_` they sum to one.
    prior_weight_ : float
        The weight of the prior's mean.
    reliabilities_ : ndarray of shape (n_cues,)
        One over each cue's error variance.
    correlation_ : ndarray of shape (n_cues, n_cues)
        Correlations between the cues' errors.
    combined_reliability_ : float
        One over the variance of the combined estimate, the prior included.
    bias_ : ndarray of shape (n_cues,)
        What is subtracted from each cue; zero unless `fit_bias` is set.

    Examples
    --------
    >>> CueCombiner.from_reliabilities([1, 3]).predict([[10, 14]]).round(6)
    array([13.])
    """

    _migrations = (_keep_fitted_options,)

    def __init__(
        self,
        *,
        correlated: bool = True,
        nonnegative: bool = True,
        covariance: str = "empirical",
        fit_bias: bool = False,
        prior: Normal | tuple[float, float] | None = None,
    ) -> None:
        self.correlated = correlated
        self.nonnegative = nonnegative
        self.covariance = covariance
        self.fit_bias = fit_bias
        self.prior = prior

    @classmethod
    def from_reliabilities(
        cls, reliabilities: ArrayLike | Mapping[str, float], correlation: ArrayLike = 0.0, **options: Any
    ) -> Self:
        """Make a combiner that is ready to predict, from known values.

        Parameters
        ----------
        reliabilities : array_like of shape (n_cues,), or mapping
            One over each cue's variance. The keys of a mapping name the columns of ``X``.
        correlation : float or array_like of shape (n_cues, n_cues), default 0
            Correlation between the cues' errors.
        **options
            Passed to the constructor.

        Returns
        -------
        CueCombiner
        """
        combiner = cls(**options)
        combiner._adopt_options()
        values, names = _optimum.checked_reliabilities(reliabilities), _optimum.cue_names(reliabilities)
        if all(isinstance(name, str) for name in names):
            combiner.feature_names_in_ = np.array(names, dtype=object)
        combiner.n_features_in_ = values.size
        matrix = _optimum.checked_correlation(correlation, reliabilities)
        if not combiner.correlated and np.any(np.triu(matrix, 1)):
            raise ValueError("correlated=False contradicts the correlation given. Leave out one of them.")
        shares = _optimum.known_shares(values, matrix, combiner.nonnegative, combiner._names())
        combiner.reliabilities_, combiner.correlation_, combiner.bias_ = values.copy(), matrix, np.zeros(values.size)
        combiner._set_weights(shares)
        return combiner

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Estimate the cues' errors and weigh them.

        Parameters
        ----------
        X : array_like of shape (n_rows, n_cues)
            The cues' estimates, with NaN where one is missing.
        y : array_like of shape (n_rows,), optional
            The truth. Leave it out only if it is the same on every row: errors are then taken about each cue's mean.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            errors = self._errors(X, y)
            flawless = self._fit_errors(errors, truth_known=y is not None)
        cautions.warn_of_wild_errors(errors, self._names(), left_out=self.covariance == "trimmed")
        if y is None:
            cautions.warn_if_truth_varies(errors, self.correlated)
        if self.correlated:
            cautions.warn_of_unseen_pairs(errors, self._names())
        if flawless:
            cues = _optimum.involved(self.weights_ / np.sqrt(self.reliabilities_), self._names())
            warnings.warn(
                f"Cues {cues} leave no error at all on these rows, so the combined reliability and SD mean nothing. "
                "Add rows, remove cues that are computed from the truth or from each other, or pass "
                "covariance='shrunk'.",
                stacklevel=2,
            )
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Combine the cues on each row.

        Parameters
        ----------
        X : array_like of shape (n_rows, n_cues)
            The cues' estimates. A row with no cue gets the prior's mean, or else NaN and a warning.
        return_std : bool, default False
            Whether to return the SD of each estimate's error too. It takes the fitted covariance as known.

        Returns
        -------
        estimate : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only if `return_std` is set.
        """
        check_is_fitted(self, "weights_")
        values = validate_data(self, _table.with_nan(X), reset=False, **_INPUT) - self.bias_
        prior_mean, prior_reliability = self._fitted["prior"]
        estimate, std = np.full((2, len(values)), np.nan)
        for cues, rows in patterns(~np.isnan(values)):
            shares = self._shares(cues) if cues.size else np.empty(0)
            total = shares.sum() + prior_reliability
            if total == 0:
                warnings.warn(f"{rows.size:,} row(s) have no cue, first row {rows[0]}, and get NaN.", stacklevel=2)
                continue
            estimate[rows] = values[np.ix_(rows, cues)] @ (shares / total) + prior_mean * (prior_reliability / total)
            std[rows] = total**-0.5
        return (estimate, std) if return_std else estimate

    def bootstrap(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        n_resamples: int = 2000,
        confidence: float = 0.95,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Give percentile intervals by refitting to resampled rows. The combiner itself is left as it is.

        Parameters
        ----------
        X, y
            As in `fit`. Rows must be independent.
        n_resamples : int, default 2000
            The number of refits.
        confidence : float, default 0.95
            The intervals' level.
        random_state : None, int, RandomState or Generator
            The seed.

        Returns
        -------
        DataFrame
            Columns ``quantity``, ``cue``, ``estimate``, ``low`` and ``high``, with rows for each weight, reliability
            and correlation, and for the combined reliability.
        """
        checks.whole("n_resamples", n_resamples, low=2, high=10**6)
        levels = checks.confidence(confidence)
        model = clone(self).fit(X, y)
        errors, names, rng = model._errors(X, y), model._names(), seeding.generator(random_state)
        errors = errors[np.lexsort(errors.T)]  # so that the order of the rows changes no resample
        labels = [
            *(("weight", name) for name in names),
            *(("reliability", name) for name in names),
            *(("correlation", pair) for pair in combinations(names, 2) if self.correlated),
            ("combined_reliability", None),
        ]
        checks.fits_in_memory("The resampled values", n_resamples * len(labels), "Lower n_resamples.")
        pairs = np.triu_indices(len(names) if self.correlated else 0, 1)

        def quantities() -> Floats:
            return np.hstack(
                [model.weights_, model.reliabilities_, model.correlation_[pairs], model.combined_reliability_]
            )

        estimate, draws = quantities(), np.empty((n_resamples, len(labels)))
        for draw in draws:
            try:
                model._fit_errors(errors[rng.integers(len(errors), size=len(errors))], truth_known=y is not None)
            except ValueError as error:
                raise ValueError(f"There are too few rows to bootstrap. In one resample: {error}") from None
            draw[:] = quantities()
        low, high = np.quantile(draws, levels, axis=0)
        unseen = 2 * len(names) + np.flatnonzero(cautions.rows_together(errors)[pairs] == 0)
        estimate[unseen], low[unseen], high[unseen] = np.nan, -1, 1
        table = pd.DataFrame(labels, columns=["quantity", "cue"], dtype=object)
        return table.assign(estimate=estimate, low=low, high=high)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = False
        tags.regressor_tags.poor_score = True  # a weighted average cannot fit an arbitrary regression
        return tags

    def _names(self) -> list[Hashable]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _adopt_options(self) -> None:
        """Check the options, and keep those that predictions need, which `set_params` must not reach."""
        for name in ("correlated", "nonnegative", "fit_bias"):
            checks.one_of(name, getattr(self, name), (True, False))
        checks.one_of("covariance", self.covariance, ("empirical", "trimmed", "shrunk"))
        self._fitted: dict[str, Any] = {
            "prior": _prior_mean_and_reliability(self.prior),
            "nonnegative": self.nonnegative,
        }

    def _errors(self, X: ArrayLike, y: ArrayLike | None) -> Floats:
        self._adopt_options()
        if y is None:
            errors = validate_data(self, _table.with_nan(X), ensure_min_samples=2, **_INPUT)
        else:
            values, truth = validate_data(
                self,
                _table.with_nan(X),
                _table.with_nan(_table.per_row("y", y, X)),
                ensure_min_samples=2,
                y_numeric=True,
                **_INPUT,
            )
            errors = values - _table.finite("y", truth)[:, None]
        checks.whole("The number of cues (columns of X)", errors.shape[1], high=_optimum.MAX_CUES)
        if np.any(np.abs(errors) > 1e140):
            raise ValueError("The cues' errors are too large to square. Rescale X and y.")
        return errors

    def _fit_errors(self, errors: Floats, truth_known: bool) -> bool:
        """Set the fitted attributes, and say whether some cue or mixture has no error at all."""
        rare = np.flatnonzero(np.sum(~np.isnan(errors), axis=0) < 2)
        if rare.size:
            names = [self._names()[cue] for cue in rare]
            raise ValueError(f"Cues {names} are present on fewer than two rows. Remove them, or add rows.")
        mean, covariance = error_moments(
            errors, self.covariance, centred=self.fit_bias or not truth_known, correlated=self.correlated
        )
        variance = np.diag(covariance)
        noisy = variance > 1e-280
        if not noisy.any():
            raise ValueError(f"Cues {self._names()} have no error variance, so there is nothing to weigh them by.")
        self.reliabilities_ = 1 / np.where(noisy, variance, _EXACT * variance[noisy].min())
        self.correlation_ = correlation_of(covariance)
        shares = self._shares(np.arange(variance.size))
        if not truth_known:
            mean = mean - mean @ shares / shares.sum()  # only the biases' differences can be known
        self.bias_ = mean if self.fit_bias else np.zeros_like(mean)
        self._set_weights(shares)
        return not noisy.all() or _optimum.cancels_all_noise(shares, self.reliabilities_)

    def _shares(self, cues: Ints) -> Floats:
        return _optimum.precision_shares(
            self.reliabilities_[cues], self.correlation_[cues][:, cues], self._fitted["nonnegative"]
        )

    def _set_weights(self, shares: Floats) -> None:
        prior_reliability = self._fitted["prior"][1]
        self.combined_reliability_ = float(shares.sum() + prior_reliability)
        self.weights_ = shares / self.combined_reliability_
        self.prior_weight_ = prior_reliability / self.combined_reliability_
