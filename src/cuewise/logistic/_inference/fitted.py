"""What a fitted classifier can tell of its posterior: a summary, leave-one-out scores, and the draws for ArviZ."""

import zlib
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise._core import checks
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers, single_threaded_blas
from cuewise._core.typing import Floats
from cuewise._sampling import diagnostics, loo
from cuewise._sampling.loo import LooResult
from cuewise._sampling.run import Run
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.responses import Responses, cutpoint_names
from cuewise.logistic._fitting.model import Model
from cuewise.logistic._inference.leave_out import Refitter
from cuewise.logistic._inference.predicting import PredictionMixin
from cuewise.logistic._inference.to_arviz import ArvizExport
from cuewise.logistic._prediction.effects import scale_draws

_KNOWN_GROUPS = "This is for new trials of known groups. For new ones, use groups in logistic.compare, or GroupKFold."


class InferenceMixin(PredictionMixin):
    """The methods of `BayesianLogisticClassifier` that read its draws."""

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
        new groups, use `logistic.compare`.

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
        design = self._read(X)
        predictive, features = self._predictive_for(design)
        responses = self._responses(X, y, sample_weight, n_trials)
        checks.whole("max_refits", max_refits, low=0)
        self._require_loo_is_valid(design, responses)

        _, draws = self._named_draws()
        efficiency = diagnostics.typical_efficiency(draws)
        del draws  # which may be a large copy
        scores = loo.smoothed_scores(predictive.pointwise(features, responses), efficiency)
        with single_threaded_blas(), Workers(self.n_jobs) as workers:
            refitter = self._refitter(design, responses, workers)
            result = refitter.corrected_result(scores, efficiency, self._fitted["n_learned"], max_refits)
        if design.groups:
            return replace(result, note=_KNOWN_GROUPS)
        return result

    def _require_loo_is_valid(self, design: Inputs, responses: Responses) -> None:
        """Refuse unless the draws are from the posterior of these very data, and there are enough of them."""
        if self._fitted["has_class_weights"]:
            raise OptionError(
                "With ", named("class_weight"), " the draws are not the data's posterior. Cross-validate."
            )
        if not self._was_fitted_to(design, responses):
            raise ValueError(
                "loo needs the X, y and sample_weight that were given to fit, and any n_trials. For new data, use "
                "predict_log_proba."
            )
        n_chains, n_draws = self.lapse_draws_.shape
        if n_chains * n_draws < 100 or n_draws < 4:
            raise ValueError("loo needs at least 100 draws, and 4 in each chain. Fit again with a larger n_draws.")

    def _seed_of_draws(self) -> np.random.SeedSequence:
        """Give a seed under which one fit always has the same refits, and the same report."""
        some_draws = self.coef_draws_[0, 0].tobytes() + self._predictive().intercept[0].tobytes()
        return np.random.SeedSequence(zlib.crc32(some_draws))

    def _refitter(self, design: Inputs, responses: Responses, workers: Workers) -> Refitter:
        """Prepare to fit again with the options that the fit had, whatever has been set since."""
        fitted = self._fitted
        coding = fitted["coding"]
        model = Model(self._predictive().likelihood, has_intercept=fitted["has_intercept"], **fitted["model"])
        if coding is not None:
            model = model.with_coding(coding)

        seed = self._seed_of_draws()
        n_chains, n_draws = self.lapse_draws_.shape
        no_progress_bar = Progress(0, "", False)
        run = Run(n_chains, n_draws, fitted["n_warmup"], fitted["thin"], seed, workers, no_progress_bar)

        has_names = coding is not None or hasattr(self, "feature_names_in_")
        names = np.array(self.terms_, object) if has_names else None
        return Refitter(design, names, responses, model, run)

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
            corner and ``attrs["positive_class"]`` name the class that positive weights favour. For more that have
            no order, the index is (class, term). Ordered classes have cutpoints, such as "mild|strong", in the
            intercept's place.
        """
        index, draws = self._named_draws(levels=levels)
        table = diagnostics.summarise(draws, confidence).set_axis(index)
        if len(self.classes_) == 2:
            positive_class = self.classes_.tolist()[1]
            table.attrs["positive_class"] = positive_class
            table.columns.name = f"positive class: {positive_class}"
        return table

    def _named_draws(self, *, levels: bool = False) -> tuple[pd.Index, Floats]:
        """Give every fitted parameter's name, and the draws as [chain, draw, parameter].

        Under a softmax, each name is a pair of a class and a term, and the class is "all" for a parameter that they
        share. The groups' own effects are listed only with `levels`.
        """
        likelihood = self._predictive().likelihood
        has_one_output = likelihood.n_outputs == 1
        classes = [None] if has_one_output else self.classes_.tolist()
        n_chains, n_draws = self.coef_draws_.shape[:2]

        terms, weights = self.terms_, self.coef_draws_
        if self.cutpoint_draws_ is not None:
            terms = [*cutpoint_names(self.classes_), *terms]
            weights = np.concatenate([self.cutpoint_draws_[:, :, None], weights], axis=-1)
        elif self._fitted["has_intercept"]:
            terms = ["intercept", *terms]
            weights = np.concatenate([self.intercept_draws_[..., None], weights], axis=-1)
        names: list[tuple[Any, str]] = list(product(classes, terms))
        blocks = [weights.reshape(n_chains, n_draws, -1)]

        if likelihood.fits_lapse:
            names.append(("all", "lapse"))
            blocks.append(self.lapse_draws_)
        for name, scale in scale_draws(self.prior_scale_draws_, self._effects()):
            names.append(("all", name))
            blocks.append(scale)

        if levels:
            for effects in self._effects():
                names += product(classes, effects.level_names())
                class_first = effects.draws if has_one_output else effects.draws.swapaxes(2, 3)
                blocks.append(class_first.reshape(n_chains, n_draws, -1))

        draws = np.dstack(blocks) if len(blocks) > 1 else blocks[0]  # a single block needs no copy
        if has_one_output:
            return pd.Index([term for _, term in names]), draws
        return pd.MultiIndex.from_tuples(names, names=["class", "term"]), draws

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
            Its posterior has `coef`, and `intercept`, `cutpoints`, `lapse` and `prior_scale` where those were fitted. A
            grouping such as "observer" adds `observer_effect`, `observer_sd` and `observer_correlation`. From HMC,
            `sample_stats` has `diverging` and `acceptance_rate`. `sampler_stats_` is among the posterior's attributes.
        """
        predictive = self._predictive()
        if X is None and y is not None:
            raise ValueError("Give both X and y, or neither.")

        has_intercept = self._fitted["has_intercept"] and self.cutpoint_draws_ is None
        export = ArvizExport(predictive, self.terms_, self.classes_, has_intercept)
        if self.cutpoint_draws_ is not None:
            export.add_cutpoints(self.cutpoint_draws_, cutpoint_names(self.classes_))
        if self.prior_scale_draws_ is not None:
            export.posterior["prior_scale"] = self.prior_scale_draws_
        for effects in self._effects():
            export.add_grouping(effects)

        if self._fitted["per_draw"]:
            export.groups["sample_stats"] = self._fitted["per_draw"]
        elif "n_divergent" in self.sampler_stats_:
            warn("This fit was stored without each draw's divergences, so there is no sample_stats group. Fit again.")
        if X is not None:
            export.groups["log_likelihood"] = {"y": self._log_likelihood_by_trial(X, y, sample_weight, n_trials)}
        return export.finish(self.sampler_stats_)

    def _log_likelihood_by_trial(
        self, X: ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None, n_trials: Any
    ) -> Floats:
        """Give `log_likelihood` with each row repeated as often as its weight says, as [chain, draw, trial]."""
        design = self._read(X)
        responses = self._responses(X, y, sample_weight, n_trials)
        weights = responses.weights
        if (weights % 1).any():
            raise OptionError(named("sample_weight"), " has fractions, and ArviZ can take only whole trials. Use loo.")
        if self._fitted["has_class_weights"] or not self._was_fitted_to(design, responses):
            warn(
                "These are not the X, y and sample_weight that were given to fit, so ArviZ's loo and compare would "
                "mean nothing. If the fit had sample weights, pass them too. Class weights rule both out."
            )
        n_entries = weights.sum() * self.lapse_draws_.size
        checks.fits_in_memory("Each trial's draws", n_entries, "Use loo, which takes counts.")

        by_row = self.log_likelihood(X, y, n_trials=n_trials)
        if sample_weight is None:
            return by_row
        return np.repeat(by_row, weights.astype(int), axis=2)
