"""Leave-one-out scores that a fit's own draws cannot give, from further fits.

Importance sampling reweights the draws to the posterior without a row. That can mislead in two ways. If the row has
much influence, as its Pareto k shows, the weights are unreliable, and so the model is fitted again without it. And if
the default prior was learned from the data, it has seen the row, and so it is learned again without it.

Rows are of one kind if they have the same features, groups and response. Leaving out any one of them is the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cuewise._core.errors import OptionError, named
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats, Ints
from cuewise._sampling import loo
from cuewise._sampling.diagnostics import MAX_PARETO_K
from cuewise._sampling.run import Run
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._data.unique_rows import UniqueRows, row_kinds
from cuewise.logistic._fitting.convergence import warning_about_draws
from cuewise.logistic._fitting.fit import Fit, fit
from cuewise.logistic._fitting.model import Model
from cuewise.logistic._prediction.predictive import Predictive

# Scores are [row, 3], as `loo.smoothed_scores` gives them. These are the first two columns, and the last is Pareto k.
_ELPD = 0  # the row's log predictive density when it is left out
_LOG_MEAN = 1  # the same when it is not

# A learned prior has seen the row that is left out, which flatters the total by about its number of parameters.
_MOST_LEARNED = 0.5
_N_FOLDS = 10
# With two trials a weight or fewer, the data are separable. No draw then shows a row misclassified under large weights,
# as it may be once it is left out. Against real refits, that flatters each row whose k is above this by 0.05 to 0.15.
_MAX_PARETO_K_IF_WIDE = 0.4


class Refitter(NamedTuple):
    """The data and options of a fit, with which it can be made again."""

    design: Inputs
    names: NDArray | None
    responses: Responses
    model: Model
    run: Run

    def corrected_result(self, scores: Floats, efficiency: float, n_learned: float, max_refits: int) -> loo.LooResult:
        """Mend the `scores` from the fit's own draws wherever they would mislead, and total them.

        `efficiency` is the effective share of the draws, and `n_learned` is how many parameters the choice of the prior
        is worth.
        """
        log_mean_of_full_fit = scores[:, _LOG_MEAN].copy()
        unreliable = self._unreliable_rows(scores, max_refits)  # so that a refusal comes before any fit
        if n_learned > _MOST_LEARNED:
            scores = self._scores_with_priors_relearned(efficiency)
            unreliable = self._unreliable_rows(scores, max_refits)
        if unreliable.size:
            scores[unreliable, _ELPD] = self._elpd_by_refitting(unreliable)
        scores[:, _LOG_MEAN] = log_mean_of_full_fit
        return loo.total(scores, self.responses.weights * (self.responses.trials > 0), unreliable)

    def held_out_scores(self, weights: Floats, rows: Ints) -> tuple[Floats, bool]:
        """Fit with these `weights` of all the rows. Give the log predictive density of some, and whether it converged.

        A group that has no trials left gets effects from the population alone.
        """
        remaining = self.responses._replace(weights=weights)
        if not remaining.trials.any():
            raise ValueError("A fold leaves nothing to fit.")
        refit = self._fit(remaining.unique_rows(self.design.keys()))
        predictive, features = self._predictive_for(refit, rows)
        scores = [
            special.logsumexp(values, axis=1) if is_log else np.log(values.sum(axis=1))
            for values, is_log in predictive.pointwise(features, self.responses.subset(rows))
        ]
        # A score needs far fewer effective draws than an interval does, so only the weights are judged.
        warning = warning_about_draws(refit.posterior.sampled[:1], self.model.sampler, refit.posterior.stats)
        return np.concatenate(scores) - np.log(predictive.n_draws), warning is None

    def _unreliable_rows(self, scores: Floats, max_refits: int) -> Ints:
        """Give the rows for which importance sampling fails, and refuse if they would need too many fits."""
        n_features = self.design.features.shape[1]
        n_weights = n_features * self.model.likelihood.n_contrasts
        is_wide = 2 * n_weights >= self.responses.trials.sum()
        max_pareto_k = _MAX_PARETO_K_IF_WIDE if is_wide else MAX_PARETO_K
        rows = loo.unreliable_rows(scores, self.responses.weights, max_pareto_k)
        if not rows.size:
            return rows

        n_refits = len(self._one_of_each_kind(rows, self._kinds()))
        if n_refits > max_refits:
            raise OptionError(
                f"Importance sampling fails for {n_refits:,} distinct rows, whose Pareto k is too high, and each would "
                "need a fit of its own. Allow that with a larger ",
                named("max_refits"),
                ", or use K-fold cross-validation.",
            )
        return rows

    def _scores_with_priors_relearned(self, efficiency: float) -> Floats:
        """Score each tenth of the rows by a fit to all the rows, under a prior that was learned from the other nine."""
        kinds = self._kinds()
        folds = kinds % _N_FOLDS
        scores = np.empty((len(kinds), 3))
        all_trials = self._unique_rows_without(np.empty(0, int))
        for fold in tracked(np.unique(folds).tolist(), "Learning the prior again"):
            rows = np.flatnonzero(folds == fold)
            # Only one trial of each kind of row is ever left out, so its repeats may stay.
            learning = self._unique_rows_without(self._one_of_each_kind(rows, kinds))
            refit = self._fit(all_trials, learning)
            predictive, features = self._predictive_for(refit, rows)
            likelihoods = predictive.pointwise(features, self.responses.subset(rows))
            scores[rows] = loo.smoothed_scores(likelihoods, efficiency)
        return scores

    def _elpd_by_refitting(self, rows: Ints) -> Floats:
        """Give each of these rows' log predictive density under a fit without it. Rows of one kind share a fit."""
        kinds = self._kinds()
        elpd = np.empty(len(rows))
        for row in tracked(self._one_of_each_kind(rows, kinds).tolist(), "Refitting"):
            left_out = np.array([row])
            predictive, features = self._predictive_for(self._fit(self._unique_rows_without(left_out)), left_out)
            [(part, log_p)] = predictive.log_probabilities(features)  # one row makes one range
            by_draw = self.responses.subset(left_out).log_likelihood(log_p, part)
            is_same_kind = kinds[rows] == kinds[row]
            elpd[is_same_kind] = special.logsumexp(by_draw, b=1 / by_draw.size)
        return elpd

    def _kinds(self) -> Ints:
        """Number each row by its kind, in a way that does not depend on the order of the rows."""
        outcomes = self.responses.labels
        n_trials = self.responses.n_trials
        if n_trials is not None:
            # With k successes in n trials, k + n (n + 1) / 2 is a different number for every pair.
            outcomes = outcomes + (n_trials * (n_trials + 1) / 2).astype(np.intp)
        return row_kinds(self.design.keys(), outcomes)

    def _one_of_each_kind(self, rows: Ints, kinds: Ints) -> Ints:
        """Pick among these rows the first of each kind that has any weight."""
        rows = rows[self.responses.weights[rows] > 0]
        _, firsts = np.unique(kinds[rows], return_index=True)
        return rows[firsts]

    def _unique_rows_without(self, rows: Ints) -> UniqueRows:
        """Give the training data with the weight of each of these rows lowered by one."""
        weights = self.responses.weights.copy()
        weights[rows] = np.maximum(weights[rows] - 1, 0)
        remaining = self.responses._replace(weights=weights)
        if not remaining.trials.any():
            raise ValueError("Leaving one row out leaves nothing to fit. loo needs more rows.")
        return remaining.unique_rows(self.design.keys())

    def _fit(self, unique_rows: UniqueRows, learning: UniqueRows | None = None) -> Fit:
        """Fit with a fresh seed. The default prior is learned from the rows `learning`, if those are given."""
        run = self.run._replace(seed=self.run.seed.spawn(1)[0])
        return fit(self.design, self.names, unique_rows, self.model, run, learning)

    def _predictive_for(self, refit: Fit, rows: Ints) -> tuple[Predictive, Floats]:
        """Give a refit's draws with the groups' effects on these rows, and the rows' features."""
        design = self.design.subset(rows)
        return refit.predictive(self.model).on_rows(design, refit.effects(self.model), jointly=True), design.features
