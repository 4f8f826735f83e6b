"""Read a fitted classifier's attributes as draws, and read new data in the way that `fit` read its own."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from cuewise import _table
from cuewise._core.errors import Message, OptionError, named
from cuewise._core.typing import Floats
from cuewise.logistic._data.design import Inputs, as_frame, read_inputs
from cuewise.logistic._data.grammar import Counts
from cuewise.logistic._data.left_side import responses_in
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.predictive import Predictive
from cuewise.logistic._prediction.quadrature import Quadrature

NEEDS_TRIALS = Message(
    "The fit was to counts, so y needs its ",
    named("n_trials"),
    ": pass those of these rows, or 1 for single trials. In cross-validation, enable scikit-learn's metadata routing, "
    "and request n_trials for fit and for score.",
)
ACCEPTED_X: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class ReadingMixin:
    """What all the methods of a fitted `BayesianLogisticClassifier` start from. `fit` sets these attributes."""

    classes_: NDArray
    coef_draws_: Floats
    intercept_draws_: Floats
    cutpoint_draws_: Floats | None
    lapse_draws_: Floats
    n_features_in_: int
    n_jobs: int | None
    sampler_stats_: dict[str, float]
    terms_: list[str]
    prior_scale_draws_: Floats | None
    varying_draws_: dict[Any, Floats]
    varying_sd_draws_: dict[Any, Floats]
    varying_correlation_draws_: dict[Any, Floats]
    varying_levels_: dict[Any, list[Any]]
    varying_terms_: dict[Any, list[str]]
    _fitted: dict[str, Any]  # what the fit was, in plain values, whatever options have been set since

    def _predictive(self) -> Predictive:
        """Give the draws of the population's parameters, without any group's effects."""
        check_is_fitted(self, "coef_draws_")
        likelihood = Likelihood(**self._fitted["likelihood"])
        moments = self._fitted["quadrature"]
        quadrature = None if moments is None else Quadrature(**moments)
        intercept, cutpoints = self.intercept_draws_, self.cutpoint_draws_
        if cutpoints is not None and not likelihood.is_ordered:  # two ordered classes are the binary model
            intercept, cutpoints = -cutpoints, None
        return Predictive(likelihood, self.coef_draws_, intercept, self.lapse_draws_, cutpoints, quadrature=quadrature)

    def _effects(self) -> list[Effects]:
        """Give the draws of each grouping."""
        coding = self._fitted["coding"]
        if coding is None:
            return []
        effects = []
        for grouping in coding["groupings"]:
            name = grouping["name"]
            effects.append(
                Effects(
                    name,
                    grouping["levels"],
                    grouping["terms"],
                    grouping["correlated"],
                    draws=self.varying_draws_[name],
                    sd=self.varying_sd_draws_[name],
                    correlation=self.varying_correlation_draws_[name],
                )
            )
        return effects

    def _predictive_for(self, design: Inputs, *, jointly: bool = True) -> tuple[Predictive, Any]:
        """Give the draws with the groups' effects on these rows, and the rows' features.

        `jointly` is as for `Effects.on_rows`.
        """
        return self._predictive().on_rows(design, self._effects(), jointly=jointly), design.features

    def _read(self, X: ArrayLike) -> Inputs:
        """Check X against the fit, and give its features and groups."""
        check_is_fitted(self, "coef_draws_")
        coding = self._fitted["coding"]
        if coding is None:
            return Inputs(validate_data(self, _table.features(X), reset=False, **ACCEPTED_X))

        # A formula takes its columns by name, and leaves the rest. Without one, X must have the columns that it had.
        table = as_frame(X)
        if coding["formula"] is None:
            validate_data(self, table, reset=False, skip_check_array=True)
            table = table.set_axis(coding["columns"], axis=1)
        return read_inputs(table, coding)

    def _own_columns(self, X: Any) -> Any:
        """Pick from a wider table the columns that a fit without a formula was given."""
        coding, table = self._fitted["coding"], _table.as_pandas(X)
        has_formula = coding is not None and coding["formula"] is not None
        names = getattr(self, "feature_names_in_", None)
        if has_formula or names is None or not isinstance(table, pd.DataFrame) or not set(names) <= set(table):
            return X
        return table[list(names)]

    def _given_or_named(self, X: Any, y: ArrayLike | None, n_trials: Any) -> tuple[NDArray, Any]:
        """Give `y` as an array, and `n_trials`. Whichever is None is taken from X, if the formula names it."""
        coding = self._fitted["coding"]
        if coding is not None:
            counts = None if coding["counts"] is None else Counts(*coding["counts"])
            y, n_trials = responses_in(as_frame(X), coding["response"], counts, y, n_trials)
        if y is None:
            raise ValueError("y is needed, unless the formula names its column.")
        return column_or_1d(_table.per_row("y", y, X)), n_trials

    def _responses(self, X: Any, y: ArrayLike | None, sample_weight: Any, n_trials: Any = None) -> Responses:
        """Check the responses that go with the rows of X, as labels or as counts."""
        values, n_trials = self._given_or_named(X, y, n_trials)
        check_consistent_length(as_frame(X) if self._fitted["coding"] else X, values)
        weights = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(values))

        # After a fit to counts, `n_trials` defaults to the fit's. But a `y` of only zeros and ones is single trials.
        fitted_n_trials = self._fitted["counts"]
        if n_trials is None and fitted_n_trials is not None:
            are_single_trials = y is not None and np.isin(values, (0, 1)).all()
            if not are_single_trials:
                if fitted_n_trials == "by row":
                    raise OptionError(NEEDS_TRIALS)
                n_trials = fitted_n_trials

        if n_trials is None:
            return Responses.of_labels(values, weights, self.classes_)
        if len(self.classes_) > 2:
            raise OptionError(named("n_trials"), f" is for two classes, and this fit has {len(self.classes_)}.")
        return Responses.of_counts(values, weights, _table.per_row("n_trials", n_trials, X))

    def _was_fitted_to(self, design: Inputs, responses: Responses) -> bool:
        return responses.unique_rows(design.keys()).digest == self._fitted["digest"]
