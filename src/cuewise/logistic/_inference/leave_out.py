"""Leave-one-out scores that a fit's own draws cannot give, from further fits."""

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
from cuewise.logistic._fitting import fit as _fitting
from cuewise.logistic._prediction.predictive import Predictive

# A learned prior has seen the row that is left out, which flatters the total by about its number of parameters.
_MOST_LEARNED = 0.5
_N_FOLDS = 10
# With two trials a weight or fewer, the data are separable. No draw then shows a row misclassified under large weights,
# as it may be once it is left out. Against real refits, that flatters each row whose k is above this by 0.05 to 0.15.
_MAX_PARETO_K_IF_WIDE = 0.4


class Refitter(NamedTuple):
    design: Inputs
    names: NDArray | None
    responses: Responses
    model: _fitting.Model
    run: Run

    def honest_total(self, scores: Floats, efficiency: float, n_learned: float, max_refits: int) -> loo.LooResult:
        """`scores` are from the fit's own draws, as `loo.smoothed_scores` gives them."""
        log_mean = scores[:, 1].copy()
        unreliable = self._unreliable_rows(scores, max_refits)  # so that a refusal comes before any fit
        if n_learned > _MOST_LEARNED:
            scores = self._with_unseen_priors(efficiency)
            unreliable = self._unreliable_rows(scores, max_refits)
        if unreliable.size:
            scores[unreliable, 0] = self._exact_scores(unreliable)
        scores[:, 1] = log_mean
        return loo.total(scores, self.responses.weights, unreliable)

    def _unreliable_rows(self, scores: Floats, max_refits: int) -> Ints:
        n_weights = self.design.features.shape[1] * max(self.model.likelihood.n_classes - 1, 1)
        is_wide = 2 * n_weights >= self.responses.trials.sum()
        rows = loo.unreliable_rows(scores, self.responses.weights, _MAX_PARETO_K_IF_WIDE if is_wide else MAX_PARETO_K)
        if rows.size and (count := len(self._one_of_each(rows, self._kinds()))) > max_refits:
            raise OptionError(
                f"Importance sampling fails for {count:,} distinct rows, whose Pareto k is too high, and each would "
                "need a fit of its own. Allow that with a larger ",
                named("max_refits"),
                ", or use K-fold cross-validation.",
            )
        return rows

    def _with_unseen_priors(self, efficiency: float) -> Floats:
        """Score each tenth of the rows by a fit to all of them, under a prior that was learned from the rest."""
        kinds, scores = self._kinds(), np.empty((len(self.responses.labels), 3))
        folds = kinds % _N_FOLDS
        for fold in tracked(np.unique(folds).tolist(), "Learning the prior again"):
            rows = np.flatnonzero(folds == fold)
            # Only one trial of each kind of row is ever left out, so its repeats may stay.
            learning = self._unique_rows_without(self._one_of_each(rows, kinds))
            found = self._fit(self._unique_rows_without(np.empty(0, int)), learning)
            predictive, features = self._on(found, rows)
            scores[rows] = loo.smoothed_scores(predictive.pointwise(features, self.responses.subset(rows)), efficiency)
        return scores

    def _exact_scores(self, rows: Ints) -> Floats:
        """Fit again without each of these rows. Rows that are alike share a fit."""
        kinds, scores = self._kinds(), np.empty(len(rows))
        for row in tracked(self._one_of_each(rows, kinds).tolist(), "Refitting"):
            left_out = np.array([row])
            predictive, features = self._on(self._fit(self._unique_rows_without(left_out)), left_out)
            ((part, log_p),) = predictive.log_probabilities(features)
            by_draw = self.responses.subset(left_out).log_likelihood(log_p, part)
            scores[kinds[rows] == kinds[row]] = special.logsumexp(by_draw, b=1 / by_draw.size)
        return scores

    def _kinds(self) -> Ints:
        """Number the rows so that those which are alike have one number, whatever the rows' order."""
        labels, _, n_trials = self.responses
        outcomes = labels if n_trials is None else labels + (n_trials * (n_trials + 1) / 2).astype(np.intp)
        return row_kinds(self.design.keys(), outcomes)

    def _one_of_each(self, rows: Ints, kinds: Ints) -> Ints:
        rows = rows[self.responses.weights[rows] > 0]
        return rows[np.unique(kinds[rows], return_index=True)[1]]

    def _unique_rows_without(self, rows: Ints) -> UniqueRows:
        weights = self.responses.weights.copy()
        weights[rows] = np.maximum(weights[rows] - 1, 0)
        if not (left := self.responses._replace(weights=weights)).trials.any():
            raise ValueError("Leaving one row out leaves nothing to fit. loo needs more rows.")
        return left.unique_rows(self.design.keys())

    def _fit(self, unique_rows: UniqueRows, learning: UniqueRows | None = None) -> _fitting.Fit:
        run = self.run._replace(seed=self.run.seed.spawn(1)[0])
        return _fitting.fit(self.design, self.names, unique_rows, self.model, run, learning)

    def _on(self, found: _fitting.Fit, rows: Ints) -> tuple[Predictive, Floats]:
        design = self.design.subset(rows)
        pairs = zip(found.effects(self.model), design.groups, strict=True)
        effects = [one.on(groups, jointly=True) for one, groups in pairs]
        return found.predictive(self.model)._replace(effects=effects), design.features
