"""The analysis of one observer's block: a logistic regression, and the measures that follow from it.

Two kinds of reference fit put the measures in scale. Both keep the block's stimuli and replace its responses. Shuffled
responses show how wide the posterior would be for an observer who ignored the stimuli. Responses that are simulated
from the ideal template show the dot product that a perfect observer would score on so many trials.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.notes import Note, as_columns
from cuewise._analysis.tables import Row, with_interval
from cuewise._core import checks
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.learning._blocks import measures, notes
from cuewise.learning._blocks.data import Block
from cuewise.learning._features.templates import dot_products
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.priors import Normal
from cuewise.priors._prior import Terms

REFERENCE_CHAINS = 4
REFERENCE_DRAWS = 200  # in each chain. The 800 in all give an SD to within 2.5%
WEAK_PRIOR_SD = 2.5  # per SD of a feature
TRIALS_PER_WEIGHT = 10  # with fewer, an unshrunk posterior is narrower than its own sampling error


class FitOptions(NamedTuple):
    model: BayesianLogisticClassifier
    features: list[str]
    covariates: list[str]
    n_references: int
    confidence: float
    n_template: int  # the first features, which the ideal is about. The rest are terms of history


class Fitted(NamedTuple):
    """A fitted classifier, with the warnings that it would have given."""

    model: Any
    convergence_warning: str | None
    caution: str  # about the data


def fit_block(data: tuple[Block, Floats | None], fit_options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    """Analyse `data`, which is a block and its ideal weights. The fit keeps its draws, as [chain, draw, feature]."""
    block, ideal = data
    if not len(block.response):
        return not_fitted(block, "no trials left")
    if not has_both_responses(block.response):
        return not_fitted(block, "only one kind of response")
    return BlockAnalysis(block, fit_options, np.random.default_rng(seed)).run(ideal)


def fit_alone(data: tuple[Block, Any], fit_options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    """Give only the weights of a block's own fit. Effects across observers need those, where the others are pooled."""
    block, _ = data
    if not has_both_responses(block.response):
        return ObserverFit()
    terms = BlockAnalysis(block, fit_options, np.random.default_rng(seed)).model.summary()[["mean", "sd"]]
    return ObserverFit({"unpooled": terms.rename_axis(index="term", columns=None).reset_index().to_dict("records")})


def has_both_responses(response: Bools | Ints) -> bool:
    return bool(np.any(response != response[:1]))


def not_fitted(block: Block, reason: str) -> ObserverFit:
    block_notes = [notes.NO_FIT.note(reason=reason)]
    row = block.counts() | as_columns(block_notes)
    return ObserverFit({"blocks": [row]}, block_notes)


class BlockAnalysis:
    """One block's fit, from which `run` makes its rows of every table.

    The block is fitted alone, unless `pooled` gives this observer's part of a joint fit. Every fit and simulation draws
    from the one generator, so their order matters to seeded results.
    """

    def __init__(
        self, block: Block, fit_options: FitOptions, rng: np.random.Generator, pooled: Fitted | None = None
    ) -> None:
        self.block = block
        self.fit_options = fit_options
        self.rng = rng
        self.n_features = len(fit_options.features)
        self.X = block.predictors  # [trial, predictor]: the features, and then the covariates
        self.is_pooled = pooled is not None

        fitted = self._fit(block.response) if pooled is None else pooled
        self.model, self.convergence_warning, self.caution = fitted
        self.chains = feature_chains(self.model, self.n_features)
        self.draws = self.chains.reshape(-1, self.n_features)
        self.is_measured = np.array([self._can_measure(feature) for feature in self.X.T[: self.n_features]])
        self.is_compared = self.is_measured & (np.arange(self.n_features) < fit_options.n_template)
        self.interval_levels = checks.confidence(fit_options.confidence)

    def run(self, ideal: Floats | None) -> ObserverFit:
        summary = self.model.summary(confidence=self.fit_options.confidence).rename_axis(columns=None)
        first_feature = self.block.n_responses - 1 if self.model.fit_intercept else 0  # after any cutpoints
        is_feature = np.zeros(len(summary), bool)
        is_feature[first_feature : first_feature + self.n_features] = True
        weights = self._weights(summary[is_feature], ideal)
        other_terms = summary[~is_feature].reset_index(names="term")

        block_notes = self._notes()
        row: Row = self.block.counts() | as_columns(block_notes)
        row["r_hat"] = summary["r_hat"].max()
        row["gelman_rubin"] = weights["gelman_rubin"].max()
        row["ess"] = summary[["ess_bulk", "ess_tail"]].to_numpy().min()
        if ideal is not None and ideal[self.is_compared].any():
            row |= self._against_ideal(ideal)
        if self.block.category is not None:
            row |= self._predicted_accuracy(self.block.category)
            row |= self._lost_accuracy(self.block.category, ideal)

        tables = {"blocks": [row], "weights": weights.to_dict("records"), "covariates": other_terms.to_dict("records")}
        return ObserverFit(tables, block_notes, kept=self.chains)

    def _can_measure(self, feature: Floats) -> bool:
        """Say whether the data bear on a feature's weight. If the feature is constant, that is only its prior."""
        if not _table.is_constant(feature):
            return True
        acts_as_intercept = feature[0] != 0 and not self.fit_options.model.fit_intercept
        return bool(acts_as_intercept)

    def _notes(self) -> list[Note]:
        found = []
        if self.convergence_warning:
            found.append(notes.NOT_CONVERGED.worded(self.convergence_warning))
        if not self.is_measured.all():
            constant_features = compress(self.fit_options.features, ~self.is_measured)
            found.append(notes.CONSTANT_FEATURES.note(features=_table.listing(constant_features, 6)))
        if self.caution:
            found.append(notes.DOUBTFUL_DATA.worded(self.caution))
        return found

    def _fit(self, response: Bools | Ints, **changes: Any) -> Fitted:
        """Fit a copy of the user's model, with any `changes` to its parameters, to responses to the block's stimuli."""
        model = clone(self.fit_options.model).set_params(random_state=self.rng, verbose=False)
        if self.block.lapse_prior:
            model.set_params(lapse="fit", lapse_prior=self.block.lapse_prior, lapse_bias=self.block.lapse_bias)
        model.set_params(**changes)
        names = [*self.fit_options.features, *self.fit_options.covariates, *self.block.session_terms]
        predictors = pd.DataFrame(self.X, columns=names)
        labels = np.asarray(pd.Index(model.ordered))[response] if model.ordered else response
        convergence_warning, caution = model._fit(predictors, labels, None)
        return Fitted(model, convergence_warning, caution)

    def _feature_draws(self, fitted: Fitted) -> Floats:
        return feature_chains(fitted.model, self.n_features).reshape(-1, self.n_features)

    def _reference_draws(self, response_sets: list[Any], prior: Any, intercept_prior: Any) -> list[Floats]:
        """Fit each set of responses that has both kinds, and give each fit's draws as [draw, feature].

        The runs are short, since only an average over the fits is wanted.
        """
        changes = {
            "prior": prior,
            "intercept_prior": intercept_prior,
            "n_chains": REFERENCE_CHAINS,
            "n_draws": REFERENCE_DRAWS,
            "n_warmup": None,
            "thin": 1,
            "sampler": "laplace" if self.model.sampler == "laplace" else "hmc",
        }
        if self.block.lapse_prior:  # which is many times quicker than to fit it again
            changes["lapse"] = self.model.lapse_
        usable = [response for response in response_sets if has_both_responses(response)]
        return [self._feature_draws(self._fit(response, **changes)) for response in usable]

    def _weights(self, summary: pd.DataFrame, ideal: Floats | None) -> pd.DataFrame:
        """Give the table of weights, from the features' rows of the model's summary."""
        features = self.block.features
        feature_sd = np.sqrt(measures.shown_mean((features - measures.shown_mean(features)) ** 2))
        band_low, band_high = measures.simultaneous_band(self.draws, self.fit_options.confidence)
        return summary.reset_index(names="feature").assign(
            band_low=band_low,
            band_high=band_high,
            mean_per_sd=summary["mean"].to_numpy() * feature_sd,
            sd_per_sd=summary["sd"].to_numpy() * feature_sd,
            shuffled_sd=self._shuffled_sd(),
            classic=measures.classic_image(
                features, self.block.response / (self.block.n_responses - 1), self.block.two_intervals
            ),
            ideal=np.nan if ideal is None else ideal,
            gelman_rubin=measures.gelman_rubin(self.chains),
            measured=self.is_measured,
        )

    def _shuffled_sd(self) -> Floats | float:
        """Give each weight's mean posterior SD over fits to shuffled responses, or NaN if there are none."""
        shuffles = [self.rng.permutation(self.block.response) for _ in range(self.fit_options.n_references)]
        references = self._reference_draws(shuffles, self.model.prior_, self.model.intercept_prior_)
        if not references:
            return np.nan
        return np.mean([draws.std(axis=0) for draws in references], axis=0)

    def _against_ideal(self, ideal: Floats) -> Row:
        """Compare the measured weights with the ideal ones."""
        template = ideal[self.is_compared]
        levels = (0.5, *self.interval_levels)
        cosines = dot_products(self.draws[:, self.is_compared], template)
        row = with_interval("dot_product", np.quantile(cosines, levels))

        unshrunk = self._unshrunk_draws()
        if unshrunk is not None:
            corrected = measures.corrected_efficiency(unshrunk[:, self.is_compared], template, levels)
            row |= with_interval("efficiency", corrected) | with_interval("corrected_efficiency", corrected)

        references = self._perfect_draws(ideal)
        if references:
            medians = [np.median(dot_products(draws[:, self.is_compared], template)) for draws in references]
            row["perfect_dot_product"] = float(np.mean(medians))
        return row

    def _unshrunk_draws(self) -> Floats | None:
        """Give draws under a prior so weak that the data at least halve each weight's SD, or None if there is none.

        The corrected efficiency takes the posterior's spread for the sampling error, which holds only without
        shrinkage. The default prior does shrink, so under it the block is refitted with a wider one.
        """
        n_trials, n_predictors = self.X.shape
        has_sampled_scale = self.model.prior_scale_draws_ is not None
        if self.is_pooled or has_sampled_scale or n_trials < TRIALS_PER_WEIGHT * n_predictors:
            return None

        predictor_sd = self.X.std(axis=0)
        terms = Terms(np.where(predictor_sd > 0, predictor_sd, 1), self.model.feature_names_in_)
        # The factor is a vector of SDs, or a matrix if the prior ties the weights together.
        factor = self.model.prior_._standardise(terms).factor
        is_tied = factor.ndim != 1
        if self.fit_options.model.prior is None:
            learned_sds = np.linalg.norm(factor, axis=1) if is_tied else factor
            prior_sds = np.maximum(2 * learned_sds, WEAK_PRIOR_SD / terms.spread)
            # The lapse rate is held, since so wide a prior would favour huge weights with a huge rate.
            as_fitted = {"intercept_prior": self.model.intercept_prior_, "lapse": self.model.lapse_}
            refit = self._fit(self.block.response, prior=Normal(prior_sds), **as_fitted)
            draws = self._feature_draws(refit)
        elif is_tied:  # such a prior is never weak
            return None
        else:
            prior_sds, draws = factor, self.draws

        is_halved = draws.std(axis=0) < prior_sds[: self.n_features] / 2
        return draws if is_halved[self.is_compared].all() else None

    def _perfect_draws(self, ideal: Floats) -> list[Floats]:
        """Give the draws of fits to simulated observers who have the ideal template."""
        responses = self._perfect_responses(ideal)
        if self.fit_options.model.prior is None:
            # The default prior is shaped to this observer's template, and a perfect observer would have had their own.
            return self._reference_draws(responses, None, self.fit_options.model.intercept_prior)
        return self._reference_draws(responses, self.model.prior_, self.model.intercept_prior_)

    def _perfect_responses(self, ideal: Floats) -> list[Any]:
        """Simulate observers with the ideal template, who are as consistent and as biased as this one.

        To be as consistent, their evidence must vary as much from trial to trial. For weights w and features with
        covariance C, that variance is w' C w.
        """
        features = self.X[:, : self.n_features]
        covariance = np.atleast_2d(np.cov(features.T, ddof=0))
        ideal_variance = ideal @ covariance @ ideal
        if not ideal_variance > 0:
            return []

        # Error in the mean weights inflates their variance by as much as the draws' exceeds it, so that is taken off.
        mean = self.model.coef_[0, : self.n_features]
        variance_of_draws = np.mean(((self.draws @ covariance) * self.draws).sum(axis=1))
        variance = max(2 * mean @ covariance @ mean - variance_of_draws, 0)
        perfect_weights = ideal * np.sqrt(variance / ideal_variance)

        # With centred features, the change of weights leaves the mean evidence, and so the bias, as it is.
        change = (features - features.mean(axis=0)) @ (perfect_weights - mean)
        p = self._probabilities(self._linear_predictor() + change)
        at_least = p[:, :0:-1].cumsum(axis=1)  # the chance of each response but the lowest, or of a higher one
        return [np.sum(self.rng.random((len(p), 1)) < at_least, axis=1) for _ in range(self.fit_options.n_references)]

    def _linear_predictor(self) -> Floats:
        """Give each trial's linear predictor at the posterior mean."""
        return self.X @ self.model.coef_[0] + self.model.intercept_

    def _probabilities(self, linear_predictor: Floats) -> Floats:
        """Give those of the responses, as [trial, response], through the model's link and lapse rate."""
        predictive = self.model._predictive()
        edges = None if predictive.edges is None else predictive.edges.mean(axis=0)
        return np.exp(predictive.likelihood.log_probabilities(linear_predictor[:, None], self.model.lapse_, edges))

    def _predicted_accuracy(self, category: Bools) -> Row:
        """Give the percent correct that the fitted observer would score, with its interval."""
        predictive = self.model._predictive().thinned(1000)
        n_draws = predictive.lapse.size
        # These are the mean and the variance of the number of correct responses, given each draw.
        expected = np.zeros(n_draws)
        variance = np.zeros(n_draws)
        for trials, log_p in predictive.log_probabilities(self.X):  # [trial, draw, class], for some trials at a time
            p_positive = np.exp(log_p) @ self.block.credit
            p_correct = np.where(category[trials, None], p_positive, 1 - p_positive)
            expected += p_correct.sum(axis=0)
            variance += (p_correct * (1 - p_correct)).sum(axis=0)

        # The interval is for the score that the model would get, so it holds the responses' own noise too.
        n_trials = len(category)
        scores = np.clip(self.rng.normal(expected, np.sqrt(variance)) / n_trials, 0, 1)
        low, high = np.quantile(scores, self.interval_levels)
        return with_interval("predicted_correct", 100 * np.array([expected.mean() / n_trials, low, high]))

    def _lost_accuracy(self, category: Bools, ideal: Floats | None) -> Row:
        """Give the percentage points that are lost because the weights are too small, and because they are misdirected.

        Between the fitted observer and the ideal one stands an observer with the same weights made infinitely large,
        who always follows the sign of the linear predictor.
        """
        linear_predictor = self._linear_predictor()
        as_fitted = float(measures.percent_correct(self._probabilities(linear_predictor) @ self.block.credit, category))
        if self.model.cutpoints_ is not None:
            linear_predictor = linear_predictor - np.median(self.model.cutpoints_)
        with_large_weights = float(measures.percent_correct(np.heaviside(linear_predictor, 0.5), category))
        row = {"lost_to_size": with_large_weights - as_fitted}
        if ideal is not None and not self.fit_options.covariates:
            evidence = self.X[:, : self.n_features] @ ideal
            row["lost_to_direction"] = measures.ideal_accuracy(evidence, category) - with_large_weights
        return row


def feature_chains(model: BayesianLogisticClassifier, n_features: int) -> Floats:
    """Give the draws of the features' weights, without the covariates', as [chain, draw, feature]."""
    return model.coef_draws_[:, :, 0, :n_features]
