"""The scikit-learn regressor that combines cues."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cuewise import _table
from cuewise._core import checks
from cuewise._core.storage import Stored, all_or_nothing
from cuewise._core.typing import Bools, Floats, RandomState
from cuewise.cues import _optimum
from cuewise.cues._combiner import cautions, fitted_options, intervals, uncertainty
from cuewise.cues._combiner.covariance import correlation_of, error_moments
from cuewise.cues._combiner.prediction import Predictor
from cuewise.cues._combiner.sample import Sample
from cuewise.cues._combiner.uncertainty import Estimated
from cuewise.priors import Normal

_INPUT: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_EXACT = 1e-24  # the variance, relative to the best noisy cue's, that is given to a cue with none at all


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
    covariance : {"auto", "empirical", "trimmed", "shrunk"}, default "auto"
        How to estimate the errors' covariance. "auto" leaves out a few errors so wild that they must be slips, and
        "empirical" keeps them. "trimmed" resists milder outliers too. "shrunk" pulls the correlations toward zero by
        the Ledoit-Wolf amount, as "auto" does with no more rows than cues.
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
        One over the variance of the combined estimate under the fitted covariance, the prior included. For new rows,
        use the SD that `predict` gives.
    bias_ : ndarray of shape (n_cues,)
        What is subtracted from each cue; zero unless `fit_bias` is set.

    Examples
    --------
    >>> CueCombiner.from_reliabilities([1, 3]).predict([[10, 14]]).round(6)
    array([13.])
    """

    _migrations = fitted_options.MIGRATIONS
    # Groups that are routed in cross-validation are meant for the splitter, unless the user asks.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init__(
        self,
        *,
        correlated: bool = True,
        nonnegative: bool = True,
        covariance: str = "auto",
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
        values = _optimum.checked_reliabilities(reliabilities)
        names = _optimum.cue_names(reliabilities)
        if all(isinstance(name, str) for name in names):
            combiner.feature_names_in_ = np.array(names, dtype=object)
        combiner.n_features_in_ = values.size

        matrix = _optimum.checked_correlation(correlation, reliabilities)
        if not combiner.correlated and np.any(np.triu(matrix, 1)):
            raise ValueError("correlated=False contradicts the correlation given. Leave out one of them.")
        shares = _optimum.known_shares(values, matrix, combiner.nonnegative, combiner._names())
        combiner.reliabilities_ = values.copy()
        combiner.correlation_ = matrix
        combiner.bias_ = np.zeros(values.size)
        combiner._set_weights(shares)
        return combiner

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate the cues' errors and weigh them.

        Parameters
        ----------
        X : array_like of shape (n_rows, n_cues)
            The cues' estimates, with NaN where one is missing.
        y : array_like of shape (n_rows,), optional
            The truth. Leave it out only if it is the same on every row: errors are then taken about each cue's mean.
        sample_weight : array_like of shape (n_rows,), optional
            Counts: a row of weight 3 is three rows.
        groups : array_like of shape (n_rows,), optional
            Labels of clusters, such as sessions, within which the errors are not independent. They widen the SDs.

        Returns
        -------
        self
        """
        truth_known = y is not None
        with all_or_nothing(self):
            sample = self._sample(X, y, sample_weight, groups)
            is_outlier = sample.outliers()
            is_left_out = self._left_out(sample, is_outlier)
            used = sample.without(is_left_out).merged()
            leaves_no_error = self._fit_sample(used, truth_known)
            self._fitted["estimated"] = self._how_estimated(used, truth_known)._asdict()

        names = self._names()
        cautions.warn_of_outliers(is_left_out, names, left_out=True)
        cautions.warn_of_outliers(is_outlier & ~is_left_out, names, left_out=False)
        if not truth_known:
            cautions.warn_if_truth_varies(sample.without(is_outlier).counted().errors, self.correlated)
        if leaves_no_error:
            cautions.warn_of_no_error(self.weights_, self.reliabilities_, names)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Combine the cues on each row.

        Parameters
        ----------
        X : array_like of shape (n_rows, n_cues)
            The cues' estimates. A row with no cue gets the prior's mean, or else NaN and a warning.
        return_std : bool, default False
            Whether to return the SD of each estimate's error too. After `fit` it includes the uncertainty of the
            weights and the variances, so that 1.96 SDs make a 95% interval.

        Returns
        -------
        estimate : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only if `return_std` is set.
        """
        check_is_fitted(self, "weights_")
        values = validate_data(self, _table.with_nan(X), reset=False, **_INPUT) - self.bias_
        predictor = Predictor.of(self.reliabilities_, self.correlation_, self._fitted)
        estimate, std = predictor.predict(values, with_std=return_std)
        return (estimate, std) if return_std else estimate

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of the truth's variance that the estimates explain, R²."""
        truth = _table.per_row("y", y, X)
        counts = _table.per_row("sample_weight", sample_weight, X)
        return super().score(X, truth, counts)

    def bootstrap(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        n_resamples: int = 2000,
        confidence: float = 0.95,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Give intervals by refitting to resampled rows. The combiner itself is left as it is.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in `fit`. With `groups`, whole clusters are resampled.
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
        model = clone(self).fit(X, y, sample_weight, groups=groups)
        sample = model._sample(X, y, sample_weight, groups)
        is_left_out = self._left_out(sample, sample.outliers())
        sample = sample.without(is_left_out).merged()
        quantities = intervals.Quantities(model._names(), self.correlated)

        def fitted_values() -> Floats:
            return quantities.in_order(
                model.weights_, model.reliabilities_, model.correlation_, model.combined_reliability_
            )

        def refit(resample: Sample) -> Floats:
            model._fit_sample(resample, truth_known=y is not None)
            return fitted_values()

        estimates = fitted_values()
        draws = intervals.refitted_values(quantities, refit, sample, n_resamples, random_state)
        return intervals.as_table(quantities, estimates, draws, sample, levels)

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
        checks.one_of("covariance", self.covariance, ("auto", "empirical", "trimmed", "shrunk"))
        self._fitted = fitted_options.kept(self.prior, self.nonnegative)

    def _sample(self, X: ArrayLike, y: ArrayLike | None, sample_weight: Any, groups: Any) -> Sample:
        """Check the options and the data, and give the cues' errors. Without `y`, those are the cues' own values."""
        self._adopt_options()
        values = _table.with_nan(X)
        if y is None:
            errors = validate_data(self, values, ensure_min_samples=2, **_INPUT)
        else:
            truth = _table.with_nan(_table.per_row("y", y, X))
            values, truth = validate_data(self, values, truth, ensure_min_samples=2, y_numeric=True, **_INPUT)
            errors = values - _table.finite("y", truth)[:, None]
        checks.whole("The number of cues (columns of X)", errors.shape[1], high=_optimum.MAX_CUES)
        if np.any(np.abs(errors) > 1e140):
            raise ValueError("The cues' errors are too large to square. Rescale X and y.")
        return Sample.checked(errors, sample_weight, groups, X)

    def _left_out(self, sample: Sample, is_outlier: Bools) -> Bools:
        """Choose which of the outliers, [row, cue], the fit leaves out."""
        if self.covariance == "empirical":
            return np.zeros_like(is_outlier)
        if self.covariance == "trimmed":
            return is_outlier
        return sample.slips(is_outlier)

    def _estimates_means(self, truth_known: bool) -> bool:
        return bool(self.fit_bias) or not truth_known

    def _fit_sample(self, sample: Sample, truth_known: bool) -> bool:
        """Set the fitted attributes, and say whether some cue or mixture has no error at all."""
        rare_cues = np.flatnonzero(sample.rows_with_each_cue() < 2)
        if rare_cues.size:
            names = [self._names()[cue] for cue in rare_cues]
            raise ValueError(f"Cues {names} are present on fewer than two rows. Remove them, or add rows.")
        centred = self._estimates_means(truth_known)
        mean, covariance = error_moments(sample, self.covariance, centred=centred, correlated=self.correlated)

        variance = np.diag(covariance)
        is_noisy = variance > 1e-280
        if not is_noisy.any():
            raise ValueError(f"Cues {self._names()} have no error variance, so there is nothing to weigh them by.")
        self.reliabilities_ = 1 / np.where(is_noisy, variance, _EXACT * variance[is_noisy].min())
        self.correlation_ = correlation_of(covariance)

        shares = _optimum.precision_shares(self.reliabilities_, self.correlation_, self._fitted["nonnegative"])
        if not truth_known:
            mean = mean - mean @ shares / shares.sum()  # only the biases' differences can be known
        self.bias_ = mean if self.fit_bias else np.zeros_like(mean)
        self._set_weights(shares)
        return not is_noisy.all() or _optimum.cancels_all_noise(shares, self.reliabilities_)

    def _how_estimated(self, sample: Sample, truth_known: bool) -> Estimated:
        centred = self._estimates_means(truth_known)
        design_effect = uncertainty.design_effect(sample, self.weights_, centred)
        return Estimated(sample.rows_together() / design_effect, bool(self.correlated), centred)

    def _set_weights(self, shares: Floats) -> None:
        _, prior_reliability = self._fitted["prior"]
        self.combined_reliability_ = float(shares.sum() + prior_reliability)
        self.weights_ = shares / self.combined_reliability_
        self.prior_weight_ = prior_reliability / self.combined_reliability_
