"""One observer's block: its fit, its measures, and the two references that put them in scale."""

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
from cuewise._core.typing import Bools, Floats
from cuewise.learning._blocks import measures, notes
from cuewise.learning._blocks.data import Block
from cuewise.learning._features.templates import dot_products
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.priors import Normal
from cuewise.priors._prior import Terms

REFERENCE_DRAWS = 200  # a chain: 800 in all give an SD to 2.5%
WEAK_PRIOR_SD = 2.5  # per SD of a feature
TRIALS_PER_WEIGHT = 10  # with fewer, an unshrunk posterior is narrower than its own sampling error


class FitOptions(NamedTuple):
    model: BayesianLogisticClassifier
    features: list[str]
    covariates: list[str]
    n_references: int
    confidence: float


def fit_block(data: tuple[Block, Floats | None], fit_options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    """`data` is the block and its ideal weights. The fit keeps its draws, as [chain, draw, feature]."""
    block, ideal = data
    if not len(block.response):
        return not_fitted(block, "no trials left")
    if block.response.all() or not block.response.any():
        return not_fitted(block, "only one kind of response")
    return BlockAnalysis(block, fit_options, np.random.default_rng(seed)).run(ideal)


def not_fitted(block: Block, reason: str) -> ObserverFit:
    found = [notes.NO_FIT.note(reason=reason)]
    return ObserverFit({"blocks": [block.counts() | as_columns(found)]}, found)


class BlockAnalysis:
    def __init__(self, block: Block, fit_options: FitOptions, rng: np.random.Generator, pooled: Any = None) -> None:
        """`pooled` is this observer's part of a joint fit, with that fit's warnings."""
        self.block, self.fit_options, self.rng, self.size = block, fit_options, rng, len(fit_options.features)
        self.X = block.predictors
        fit: Any = pooled or self._fit(fit_options.model, block.response)
        self.model, (self.convergence_warning, self.caution) = fit
        self._is_pooled = pooled is not None
        self.chains = self.model.coef_draws_[:, :, 0, : self.size]
        self.draws = self.chains.reshape(-1, self.size)
        # The weight of a constant feature is only its prior, unless it stands in for the intercept.
        self.measured = np.array(
            [
                not _table.is_constant(x) or (x[0] != 0 and not fit_options.model.fit_intercept)
                for x in self.X.T[: self.size]
            ]
        )
        self.low, self.high = checks.confidence(fit_options.confidence)

    def run(self, ideal: Floats | None) -> ObserverFit:
        table = self.model.summary(confidence=self.fit_options.confidence).rename_axis(columns=None)
        is_feature = np.isin(np.arange(len(table)), np.arange(self.size) + bool(self.model.fit_intercept))
        weights = self._weights(table[is_feature], ideal)
        found = self._notes()
        row: Row = self.block.counts() | as_columns(found)
        row |= {
            "r_hat": table["r_hat"].max(),
            "gelman_rubin": weights["gelman_rubin"].max(),
            "ess": table[["ess_bulk", "ess_tail"]].to_numpy().min(),
        }
        if ideal is not None and ideal[self.measured].any():
            row |= self._against_ideal(ideal)
        if self.block.category is not None:
            row |= self._accuracy(self.block.category, ideal)
        others = table[~is_feature].reset_index(names="term")
        tables = {"blocks": [row], "weights": weights.to_dict("records"), "covariates": others.to_dict("records")}
        return ObserverFit(tables, found, kept=self.chains)

    def _notes(self) -> list[Note]:
        found = []
        if self.convergence_warning:
            found.append(notes.NOT_CONVERGED.worded(self.convergence_warning))
        if not self.measured.all():
            constant = _table.listing(compress(self.fit_options.features, ~self.measured), 6)
            found.append(notes.CONSTANT_FEATURES.note(features=constant))
        if self.caution:
            found.append(notes.DOUBTFUL_DATA.worded(self.caution))
        return found

    def _fit(
        self, model: BayesianLogisticClassifier, response: Bools, **options: Any
    ) -> tuple[Any, tuple[str | None, str]]:
        fitted = clone(model).set_params(random_state=self.rng, verbose=False, **options)
        return fitted, fitted._fit(self._named(self.X), response, None)  # which returns its warnings

    def _named(self, X: Floats) -> pd.DataFrame:
        return pd.DataFrame(X, columns=[*self.fit_options.features, *self.fit_options.covariates])

    def _references(self, responses: list[Bools], prior: Any, intercept_prior: Any) -> list[Floats]:
        """Fit other responses to the same stimuli, briefly, since only an average over the fits is wanted."""
        options = {"prior": prior, "intercept_prior": intercept_prior}
        options |= {"n_chains": 4, "n_draws": REFERENCE_DRAWS, "n_warmup": None, "thin": 1}
        options["sampler"] = "laplace" if self.model.sampler == "laplace" else "hmc"
        fits = (self._fit(self.fit_options.model, y, **options)[0] for y in responses if y.any() and not y.all())
        return [fit.coef_draws_[:, :, 0, : self.size].reshape(-1, self.size) for fit in fits]

    def _weights(self, table: pd.DataFrame, ideal: Floats | None) -> pd.DataFrame:
        features, response = self.block.features, self.block.response
        spread = np.sqrt(measures.shown_mean((features - measures.shown_mean(features)) ** 2))
        shuffles = [self.rng.permutation(response) for _ in range(self.fit_options.n_references)]
        shuffled = self._references(shuffles, self.model.prior_, self.model.intercept_prior_)
        band_low, band_high = measures.simultaneous_band(self.draws, self.fit_options.confidence)
        return table.reset_index(names="feature").assign(
            band_low=band_low,
            band_high=band_high,
            mean_per_sd=table["mean"].to_numpy() * spread,
            sd_per_sd=table["sd"].to_numpy() * spread,
            shuffled_sd=np.mean([draws.std(axis=0) for draws in shuffled], axis=0) if shuffled else np.nan,
            classic=measures.classic_image(features, response, self.block.two_intervals),
            ideal=np.nan if ideal is None else ideal,
            gelman_rubin=measures.gelman_rubin(self.chains),
            measured=self.measured,
        )

    def _against_ideal(self, ideal: Floats) -> dict[str, float]:
        draws, template = self.draws[:, self.measured], ideal[self.measured]
        levels, cosines = (0.5, self.low, self.high), dot_products(draws, template)
        found = with_interval("dot_product", np.quantile(cosines, levels))
        found |= with_interval("efficiency", np.quantile(cosines**2, levels))
        if (unshrunk := self._unshrunk_draws()) is not None:
            corrected = measures.corrected_efficiency(unshrunk[:, self.measured], template, levels)
            found |= with_interval("corrected_efficiency", corrected)
        # The default prior is shaped to this observer's template, and a perfect observer would have had their own.
        priors = self.model.prior_, self.model.intercept_prior_
        if self.fit_options.model.prior is None:
            priors = None, self.fit_options.model.intercept_prior
        perfect = self._references(self._perfect_responses(ideal), *priors)
        if perfect:
            found["perfect_dot_product"] = float(
                np.mean([np.median(dot_products(d[:, self.measured], template)) for d in perfect])
            )
        return found

    def _unshrunk_draws(self) -> Floats | None:
        """Give draws under a prior so weak that the data at least halve each weight's SD, if there is one.

        The correction takes the posterior's spread for the sampling error, which holds only without shrinkage.
        """
        has_enough_trials = len(self.X) >= TRIALS_PER_WEIGHT * self.X.shape[1]
        if self._is_pooled or self.model.prior_scale_draws_ is not None or not has_enough_trials:
            return None
        spread = self.X.std(axis=0)
        terms = Terms(np.where(spread > 0, spread, 1), self.model.feature_names_in_)
        prior_sds, draws = self.model.prior_._standardise(terms).factor, self.draws
        if self.fit_options.model.prior is None:
            learned = prior_sds if prior_sds.ndim == 1 else np.linalg.norm(prior_sds, axis=1)
            prior_sds = np.maximum(2 * learned, WEAK_PRIOR_SD / terms.spread)
            options = {"prior": Normal(prior_sds), "intercept_prior": self.model.intercept_prior_}
            weak, _ = self._fit(self.fit_options.model, self.block.response, **options)
            draws = weak.coef_draws_[:, :, 0, : self.size].reshape(-1, self.size)
        # A prior that ties the weights together is never weak.
        is_weak = prior_sds.ndim == 1 and (draws.std(axis=0) < prior_sds[: self.size] / 2)[self.measured].all()
        return draws if is_weak else None

    def _perfect_responses(self, ideal: Floats) -> list[Bools]:
        """Simulate an observer with the ideal template, who is as consistent and as biased as this one."""
        features, coef = self.X[:, : self.size], self.model.coef_[0]
        covariance, mean = np.atleast_2d(np.cov(features.T, ddof=0)), coef[: self.size]
        # The mean's own error adds to the variance of the evidence, and the draws show by how much.
        variance = max(2 * mean @ covariance @ mean - np.mean(((self.draws @ covariance) * self.draws).sum(axis=1)), 0)
        if not (ideal_variance := ideal @ covariance @ ideal) > 0:
            return []
        change = (features - features.mean(axis=0)) @ (ideal * np.sqrt(variance / ideal_variance) - mean)
        p = self._probability(self.X @ coef + self.model.intercept_ + change)
        return [self.rng.random(len(p)) < p for _ in range(self.fit_options.n_references)]

    def _probability(self, eta: Floats) -> Floats:
        return np.exp(self.model._predictive().likelihood.log_probabilities(eta[:, None], self.model.lapse_)[:, 1])

    def _accuracy(self, category: Bools, ideal: Floats | None) -> dict[str, float]:
        # The interval is for the score that the model would get, so it holds the responses' own noise too.
        predictive = self.model._predictive().thinned(1000)
        expected, variance = np.zeros((2, predictive.lapse.size))
        for part, log_p in predictive.log_probabilities(self.X):
            correct = np.exp(log_p[np.arange(len(log_p)), :, category[part].astype(int)])
            expected += correct.sum(axis=0)
            variance += (correct * (1 - correct)).sum(axis=0)
        scores = np.clip(self.rng.normal(expected, np.sqrt(variance)) / len(category), 0, 1)
        predicted = [expected.mean() / len(category), *np.quantile(scores, (self.low, self.high))]
        found = with_interval("predicted_correct", 100 * np.array(predicted))

        eta = self.X @ self.model.coef_[0] + self.model.intercept_
        lengthened = float(measures.percent_correct(np.heaviside(eta, 0.5), category))
        found["lost_to_size"] = lengthened - float(measures.percent_correct(self._probability(eta), category))
        if ideal is not None and not self.fit_options.covariates:
            found["lost_to_direction"] = measures.ideal_accuracy(self.X @ ideal, category) - lengthened
        return found
