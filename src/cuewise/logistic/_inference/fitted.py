"""What a fitted classifier can tell: predictions, summaries and model checks."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import Message, OptionError, named, warn
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers, single_threaded_blas
from cuewise._core.typing import Floats, RandomState
from cuewise._sampling import diagnostics, loo
from cuewise._sampling.loo import LooResult
from cuewise._sampling.run import Run
from cuewise.logistic._data import design as _design
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._fitting.fit import Model
from cuewise.logistic._inference.leave_out import Refitter
from cuewise.logistic._inference.to_arviz import ArvizExport
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._prediction.effects import Effects, scale_draws
from cuewise.logistic._prediction.predictive import Predictive
from cuewise.logistic._prediction.quadrature import Quadrature

_KNOWN_GROUPS = "This is for new trials from known groups. For new groups, cross-validate with GroupKFold."
_NEEDS_TRIALS = Message(
    "The fit was to counts, so y needs its ",
    named("n_trials"),
    ": pass those of these rows, or 1 for single trials. In cross-validation, enable scikit-learn's metadata routing, "
    "and request n_trials for fit and for score.",
)
ACCEPTED_X: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class InferenceMixin:
    """The methods of `BayesianLogisticClassifier` that read its draws."""

    classes_: NDArray
    coef_draws_: Floats
    intercept_draws_: Floats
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

    def predict_proba(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Give each class's probability, averaged over the posterior.

        For a group that the fit never saw, it is averaged over the population of groups too. After a plain logistic
        fit to 2,000 trials or more, quadrature stands in for the draws where the two differ by under a fifth of the
        draws' Monte Carlo error.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool, default False
            Whether to give the posterior SD of each probability too.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        std : ndarray of shape (n_samples, n_classes)
            Only with `return_std`.
        """
        predictive, rows = self._predictive_for(self._read(X), jointly=False)
        log_mean, sd = predictive.average(rows, return_std)
        return (np.exp(log_mean), sd) if return_std else np.exp(log_mean)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Give the logarithm of `predict_proba`, accurate where that underflows."""
        predictive, rows = self._predictive_for(self._read(X), jointly=False)
        return predictive.average(rows)[0]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Give the logit of the mean probability for two classes, and its logarithm for more."""
        log_mean = self.predict_log_proba(X)
        return log_mean[:, 1] - log_mean[:, 0] if len(self.classes_) == 2 else log_mean

    def predict(self, X: ArrayLike) -> NDArray:
        """Give the most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba_draws(self, X: ArrayLike, *, temperature: float = 1.0) -> Floats:
        """Give the class probabilities under each posterior draw.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        temperature : float, default 1
            A what-if that divides the linear predictor. Above 1 the observer explores more, below 1 less.

        Returns
        -------
        ndarray of shape (n_chains, n_draws, n_samples, n_classes)
            The probabilities.
        """
        predictive, rows = self._predictive_for(self._read(X))
        blocks = ((part, np.exp(log_p)) for part, log_p in predictive.log_probabilities(rows, temperature))
        return predictive.by_draw(rows.shape[0], blocks, len(self.classes_))

    def predict_draws(self, X: ArrayLike, *, temperature: float = 1.0, random_state: RandomState = None) -> NDArray:
        """Simulate a response to each row under each posterior draw.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features.
        temperature : float, default 1
            As for `predict_proba_draws`.
        random_state : None, int, Generator or RandomState
            The source of randomness.

        Returns
        -------
        ndarray of shape (n_chains, n_draws, n_samples)
            Labels from `classes_`.
        """
        (predictive, rows), rng = self._predictive_for(self._read(X)), seeding.generator(random_state)
        blocks = (
            (part, self.classes_[(log_p + rng.gumbel(size=log_p.shape)).argmax(axis=-1)])
            for part, log_p in predictive.log_probabilities(rows, temperature)
        )
        return predictive.by_draw(rows.shape[0], blocks, dtype=self.classes_.dtype)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
    ) -> float:
        """Give the share of trials whose response is the predicted one.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        n_trials : int or array_like, optional
            For counts. It can be left out if `fit` had one number for all rows.

        Returns
        -------
        float
        """
        predicted, y = self.predict(X), self._labels(X, y)
        if n_trials is None and self._fitted["counts"] is None:
            return float(accuracy_score(y, predicted, sample_weight=_table.per_row("sample_weight", sample_weight, X)))
        if n_trials is None and np.isin(y, (0, 1)).all() and self._fitted["counts"] != 1:
            raise OptionError(_NEEDS_TRIALS)  # a fold of rare events cannot be told from single trials
        responses = self._responses(X, y, sample_weight, n_trials)
        successes, trials = responses.weights * responses.labels, responses.trials
        return float(np.where(predicted == self.classes_[1], successes, trials - successes).sum() / trials.sum())

    def log_likelihood(self, X: ArrayLike, y: ArrayLike | None = None, *, n_trials: ArrayLike | None = None) -> Floats:
        """Give the log probability of each row's label or count, with shape (n_chains, n_draws, n_samples)."""
        predictive, rows = self._predictive_for(self._read(X))
        responses = self._responses(X, y, None, n_trials)
        blocks = ((part, responses.log_likelihood(log_p, part)) for part, log_p in predictive.log_probabilities(rows))
        return predictive.by_draw(rows.shape[0], blocks)

    def loo(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
        max_refits: int = 100,
    ) -> LooResult:
        """Estimate leave-one-out performance by Pareto-smoothed importance sampling, and refit where that fails.

        Where the default prior learned much from the data, each row is scored under a prior that was learned without
        it, which takes ten more fits. With varying effects, the estimate is for a new trial from a known group. For
        new groups, use `GroupKFold`.

        Parameters
        ----------
        X, y, sample_weight
            The data given to `fit`. Other data are refused, since the estimate would mean nothing.
        n_trials : int or array_like, optional
            Likewise. A whole row is then left out at a time, where a sample weight leaves out one trial.
        max_refits : int, default 100
            If more rows than this need a fit of their own, the estimate is refused.

        Returns
        -------
        LooResult
            `elpd`, its `se`, `p_loo` and a `pointwise` table.
        """
        predictive, rows = self._predictive_for(design := self._read(X))
        responses = self._responses(X, y, sample_weight, n_trials)
        checks.whole("max_refits", max_refits, low=0)
        if self._fitted["has_class_weights"]:
            raise OptionError(
                "With ", named("class_weight"), " the draws are not the data's posterior. Cross-validate."
            )
        if not self._was_fitted_to(design, responses):
            raise ValueError(
                "loo needs the X, y and sample_weight that were given to fit, and any n_trials. For new data, use "
                "predict_log_proba."
            )
        if self.lapse_draws_.size < 100 or self.lapse_draws_.shape[1] < 4:
            raise ValueError("loo needs at least 100 draws, and 4 in each chain. Fit again with a larger n_draws.")
        efficiency = diagnostics.typical_efficiency(self._named_draws()[1])
        scores = loo.smoothed_scores(predictive.pointwise(rows, responses), efficiency)
        with single_threaded_blas(), Workers(self.n_jobs) as workers:
            refitter = self._refitter(design, responses, workers)
            found = refitter.honest_total(scores, efficiency, self._fitted["n_learned"], max_refits)
        return replace(found, note=_KNOWN_GROUPS) if design.groups else found

    def _refitter(self, design: Inputs, responses: Responses, workers: Workers) -> Refitter:
        """Its options are those of the fit, whatever has been set since. So is its seed, in effect."""
        fitted = self._fitted
        model = Model(self._predictive().likelihood, has_intercept=fitted["has_intercept"], **fitted["model"])
        model = model if fitted["coding"] is None else model.with_coding(fitted["coding"])
        seed = np.random.SeedSequence(zlib.crc32(self.coef_draws_[0, 0].tobytes() + self.intercept_draws_[0].tobytes()))
        n_chains, n_draws = self.lapse_draws_.shape
        run = Run(n_chains, n_draws, fitted["n_warmup"], fitted["thin"], seed, workers, Progress(0, "", False))
        is_named = fitted["coding"] is not None or hasattr(self, "feature_names_in_")
        return Refitter(design, np.array(self.terms_, object) if is_named else None, responses, model, run)

    def summary(self, *, confidence: float = 0.95, levels: bool = False) -> pd.DataFrame:
        """Tabulate the posterior and its diagnostics, by feature name.

        Parameters
        ----------
        confidence : float, default 0.95
            The mass of the central credible interval.
        levels : bool, default False
            Whether to list every group's effects too, after their SDs and correlations.

        Returns
        -------
        DataFrame
            Columns `mean`, `sd`, `low`, `high`, `r_hat`, `ess_bulk` and `ess_tail`. For two classes, the table's
            corner and ``attrs["positive_class"]`` name the class that positive weights favour. For more, the
            index is (class, term).
        """
        index, draws = self._named_draws(levels=levels)
        table = diagnostics.summarise(draws, confidence).set_axis(index)
        if len(self.classes_) == 2:
            table.attrs["positive_class"] = positive = self.classes_.tolist()[1]
            table.columns.name = f"positive class: {positive}"
        return table

    def to_arviz(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
    ) -> Any:
        """Give the draws as ArviZ's `InferenceData` (0.x) or `DataTree` (1.x).

        Parameters
        ----------
        X, y : array_like, optional
            With these, the result has a `log_likelihood` group, for `arviz.loo` and `arviz.compare`.
        sample_weight : array_like, optional
            The counts given to `fit`. ArviZ knows no weights, so a row is repeated for each of its trials.
        n_trials : int or array_like, optional
            As given to `fit`.

        Returns
        -------
        InferenceData or DataTree
            Its posterior has `coef`, and `intercept` and `lapse` and `prior_scale` where those were fitted. A grouping
            such as "observer" adds `observer_effect`, `observer_sd` and `observer_correlation`. From HMC,
            `sample_stats` has `diverging` and `acceptance_rate`. `sampler_stats_` is among the posterior's attributes.
        """
        predictive = self._predictive()
        if X is None and y is not None:
            raise ValueError("Give both X and y, or neither.")
        export = ArvizExport(predictive, self.terms_, self.classes_, self._fitted["has_intercept"])
        if self.prior_scale_draws_ is not None:
            export.posterior["prior_scale"] = self.prior_scale_draws_
        for effects in self._effects():
            export.add_grouping(effects)
        if self._fitted["per_draw"]:
            export.groups["sample_stats"] = self._fitted["per_draw"]
        elif "n_divergent" in self.sampler_stats_:
            warn("This fit was stored without each draw's divergences, so there is no sample_stats group. Fit again.")
        if X is not None:
            export.groups["log_likelihood"] = {"y": self._by_trial(X, y, sample_weight, n_trials)}
        return export.finish(self.sampler_stats_)

    def _by_trial(self, X: ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None, n_trials: Any) -> Floats:
        design, responses = self._read(X), self._responses(X, y, sample_weight, n_trials)
        weights = responses.weights
        if (weights % 1).any():
            raise OptionError(named("sample_weight"), " has fractions, and ArviZ can take only whole trials. Use loo.")
        if self._fitted["has_class_weights"] or not self._was_fitted_to(design, responses):
            warn(
                "These are not the X, y and sample_weight that were given to fit, so ArviZ's loo and compare would "
                "mean nothing. If the fit had sample weights, pass them too. Class weights rule both out."
            )
        checks.fits_in_memory(
            "Each trial's draws", weights.sum() * self.lapse_draws_.size, "Use loo, which takes counts."
        )
        by_row = self.log_likelihood(X, y, n_trials=n_trials)
        return by_row if sample_weight is None else np.repeat(by_row, weights.astype(int), axis=2)

    def _was_fitted_to(self, design: Inputs, responses: Responses) -> bool:
        return responses.unique_rows(design.keys()).digest == self._fitted["digest"]

    def _predictive(self) -> Predictive:
        check_is_fitted(self, "coef_draws_")
        likelihood = Likelihood(**self._fitted["likelihood"])
        quadrature = self._fitted["quadrature"] and Quadrature(**self._fitted["quadrature"])
        return Predictive(likelihood, self.coef_draws_, self.intercept_draws_, self.lapse_draws_, (), quadrature)

    def _effects(self) -> list[Effects]:
        draws = self.varying_draws_, self.varying_sd_draws_, self.varying_correlation_draws_
        return [
            Effects(one["name"], one["levels"], one["terms"], one["correlated"], *(kind[one["name"]] for kind in draws))
            for one in (self._fitted["coding"] or {}).get("groupings", ())
        ]

    def _predictive_for(self, design: Inputs, *, jointly: bool = True) -> tuple[Predictive, Any]:
        """Give the draws with the groups' effects on these rows, and the rows' features."""
        effects = [one.on(rows, jointly=jointly) for one, rows in zip(self._effects(), design.groups, strict=True)]
        return self._predictive()._replace(effects=effects), design.features

    def _read(self, X: ArrayLike) -> Inputs:
        check_is_fitted(self, "coef_draws_")
        if (coding := self._fitted["coding"]) is None:
            return Inputs(validate_data(self, _table.features(X), reset=False, **ACCEPTED_X))
        table = _design.as_frame(X)
        if coding["formula"] is None:  # a formula takes its columns by name, and leaves the rest
            validate_data(self, table, reset=False, skip_check_array=True)
            table = table.set_axis(coding["columns"], axis=1)
        return _design.read(table, coding)

    def _labels(self, X: Any, y: ArrayLike | None) -> NDArray:
        if y is None:
            if (name := (self._fitted["coding"] or {}).get("response")) is None:
                raise ValueError("y is needed, unless the formula names its column.")
            y = _table.column(_design.as_frame(X), name)
        return column_or_1d(_table.per_row("y", y, X))

    def _responses(self, X: Any, y: ArrayLike | None, sample_weight: Any, n_trials: Any = None) -> Responses:
        values = self._labels(X, y)
        check_consistent_length(_design.as_frame(X) if self._fitted["coding"] else X, values)
        weights = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(values))
        if n_trials is None and self._fitted["counts"] is not None and (y is None or not np.isin(values, (0, 1)).all()):
            n_trials = self._fitted["counts"]
            if isinstance(n_trials, str):
                raise OptionError(_NEEDS_TRIALS)
        if n_trials is None:
            return Responses.of_labels(values, weights, self.classes_)
        if len(self.classes_) > 2:
            raise OptionError(named("n_trials"), f" is for two classes, and this fit has {len(self.classes_)}.")
        return Responses.of_counts(values, weights, _table.per_row("n_trials", n_trials, X))

    def _named_draws(self, *, levels: bool = False) -> tuple[pd.Index, Floats]:
        """Give every fitted parameter's name, and the draws as [chain, draw, parameter]."""
        likelihood, draws, terms = self._predictive().likelihood, self.coef_draws_, self.terms_
        if self._fitted["has_intercept"]:
            draws, terms = np.concatenate([self.intercept_draws_[..., None], draws], axis=-1), ["intercept", *terms]
        is_binary, shape = likelihood.n_outputs == 1, draws.shape[:2]
        classes = [None] if is_binary else self.classes_.tolist()
        pairs, parts = [(label, term) for label in classes for term in terms], [draws.reshape(*shape, -1)]
        others = [("lapse", self.lapse_draws_)] * likelihood.fits_lapse
        for name, own in others + scale_draws(self.prior_scale_draws_, self._effects()):
            pairs.append(("all", name))
            parts.append(own)
        for one in self._effects() if levels else ():
            pairs += [(label, name) for label in classes for name in one.level_names()]
            parts.append((one.draws if is_binary else one.draws.swapaxes(2, 3)).reshape(*shape, -1))
        draws = np.dstack(parts) if len(parts) > 1 else parts[0]
        if is_binary:
            return pd.Index([term for _, term in pairs]), draws
        return pd.MultiIndex.from_tuples(pairs, names=["class", "term"]), draws
