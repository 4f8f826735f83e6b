"""A fitted combiner's estimates for new rows, and their SDs. Each row is weighted for the cues that it has."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._combiner import cautions
from cuewise.cues._combiner.blanks import patterns
from cuewise.cues._combiner.uncertainty import Estimated, predictive_variance
from cuewise.cues._optimum import precision_shares


class Predictor(NamedTuple):
    reliabilities: Floats  # [cue]
    correlation: Floats  # [cue, cue]
    nonnegative: bool
    prior_mean: float
    prior_reliability: float
    estimated: Estimated | None  # None if the covariance is taken as known

    @classmethod
    def of(cls, reliabilities: Floats, correlation: Floats, fitted: dict[str, Any]) -> Self:
        """Gather what predictions need. `fitted_options.py` describes `fitted`."""
        prior_mean, prior_reliability = fitted["prior"]
        estimated = None if fitted["estimated"] is None else Estimated(**fitted["estimated"])
        return cls(reliabilities, correlation, fitted["nonnegative"], prior_mean, prior_reliability, estimated)

    def predict(self, values: Floats, *, with_std: bool) -> tuple[Floats, Floats]:
        """Give each row's estimate and its SD, from the cues' values less their biases, [row, cue].

        The SDs mean nothing unless `with_std` is set.
        """
        estimate, std = np.full((2, len(values)), np.nan)
        for cues, rows in patterns(~np.isnan(values)):
            shares = self._shares(cues)
            reliability = shares.sum() + self.prior_reliability
            if reliability == 0:
                # The level points past `CueCombiner.predict`, at its caller.
                warnings.warn(f"{rows.size:,} row(s) have no cue, first row {rows[0]}, and get NaN.", stacklevel=3)
                continue
            weights = shares / reliability
            prior_weight = self.prior_reliability / reliability
            estimate[rows] = values[np.ix_(rows, cues)] @ weights + self.prior_mean * prior_weight
            if with_std:
                variance_of_cues = self._variance_of_cues(values[np.ix_(rows, cues)], cues, shares)
                weight_of_cues = shares.sum() / reliability
                std[rows] = np.sqrt(variance_of_cues * weight_of_cues**2 + prior_weight / reliability)

        if self.estimated is not None:
            self._allow_for_slips(values, estimate, std, n_fitted_rows=self.estimated.n_rows.diagonal().min())
        return estimate, std

    def _shares(self, cues: Ints) -> Floats:
        """Give these cues' weights times their combined reliability, when the others are missing."""
        if not cues.size:
            return np.empty(0)
        return precision_shares(self.reliabilities[cues], self.correlation[cues][:, cues], self.nonnegative)

    def _variance_of_cues(self, values: Floats, cues: Ints, shares: Floats) -> Floats | float:
        """Give the error variance of these cues' weighted average, without any prior."""
        if not cues.size:
            return 0.0
        if self.estimated is None:
            return 1 / shares.sum()
        has_weight = shares != 0
        used = cues[has_weight]
        return predictive_variance(
            values[:, has_weight],
            shares[has_weight],
            self.reliabilities[used],
            self.correlation[np.ix_(used, used)],
            self.estimated.of(used),
        )

    def _allow_for_slips(self, values: Floats, estimate: Floats, std: Floats, n_fitted_rows: float) -> None:
        """Warn of rows whose cues disagree wildly, and widen their `std` in place.

        Any cue may be the slip, so the 95% interval has to hold each cue's own.
        """
        has_slip = cautions.warn_of_disagreement(values, self.reliabilities, n_fitted_rows)
        distances = np.abs(values[has_slip] - estimate[has_slip, None])
        std_to_hold_cue = distances / 1.96 + self.reliabilities**-0.5
        std_to_hold_all = np.fmax.reduce(std_to_hold_cue, axis=1)
        std[has_slip] = np.fmax(std[has_slip], std_to_hold_all)
