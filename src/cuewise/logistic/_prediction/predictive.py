"""Predictions from posterior draws, a few rows at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from cuewise._core import checks
from cuewise._core.chunks import ENTRIES, chunks
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats
from cuewise._ext.predict import Averager, logistic_tails, logit_likelihoods
from cuewise._sampling.loo import Pointwise
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._data.unique_rows import dense_rows
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._prediction.effects import RowEffects
from cuewise.logistic._prediction.quadrature import Quadrature

SMALLEST_MEAN = 1e-280  # below which the kernel's underflow could show, and logarithms take over
_LARGEST_ETA = 1e150
_SAFE_SQUARE = np.log(SMALLEST_MEAN) ** 2  # of an η whose probabilities are both above that
LARGE_JOB = 1e8  # rows × draws, from which single precision saves a noticeable time
_MOST_REACH = 10  # of the terms' summed posterior SDs: rounding then moves a probability by under 1e-6


class Predictive(NamedTuple):
    likelihood: Likelihood
    coef: Floats  # [chain, draw, output, feature]
    intercept: Floats  # [chain, draw, output]
    lapse: Floats  # [chain, draw]
    effects: Sequence[RowEffects] = ()  # on the rows that are to be predicted
    quadrature: Quadrature | None = None  # if the fit may use it

    def thinned(self, about: int) -> "Predictive":
        step = max(self.lapse.size // about, 1)
        return Predictive(self.likelihood, self.coef[:, ::step], self.intercept[:, ::step], self.lapse[:, ::step])

    def linear_predictors(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows, each with its [row, draw, output], which the next range overwrites."""
        coef = self.coef.reshape(self.intercept.size, -1)
        is_narrow = not sparse.issparse(X) and coef.size < ENTRIES
        # Sparse products, and narrow dense ones, are quicker with the draws along the rows.
        columns = np.ascontiguousarray(coef.T) if sparse.issparse(X) or is_narrow else coef.T
        if is_narrow:  # a column of ones then costs less than a pass to add the intercepts
            columns = np.vstack([columns, self.intercept.ravel()])
            largest = np.abs(columns).max(axis=1)
        parts = chunks(X.shape[0], len(coef), at_least=32)
        buffer = np.empty((max((part.stop - part.start for part in parts), default=0), len(coef)))
        for part in tracked(parts, "Predicting"):
            with np.errstate(over="ignore", invalid="ignore"):
                rows = np.column_stack([X[part], np.ones(part.stop - part.start)]) if is_narrow else X[part]
                eta = rows @ columns if sparse.issparse(X) else np.matmul(rows, columns, out=buffer[: len(rows)])
                if not is_narrow:
                    eta += self.intercept.ravel()
                for effects in self.effects:
                    effects.add_to(eta, part)
                is_bounded = is_narrow and not self.effects and (np.abs(rows) @ largest).max() < _LARGEST_ETA
            if not (is_bounded or max(eta.max(), -eta.min()) < _LARGEST_ETA):
                raise ValueError(
                    "X is so large that the linear predictor overflows. Use the units of the training data."
                )
            yield part, eta.reshape(len(eta), self.lapse.size, -1)

    def log_probabilities(self, X: Any, temperature: float = 1.0) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows, each with its [row, draw, class]."""
        checks.number("temperature", temperature, low=1e-3, ends="[]")
        for part, eta in self.linear_predictors(X):
            yield part, self.likelihood.log_probabilities(eta / temperature, self.lapse.ravel())

    def pointwise(self, X: Any, responses: Responses) -> Iterator[Pointwise]:
        """Yield the likelihoods of ranges of rows."""
        lapse, likelihood = self.lapse.ravel(), self.likelihood
        averager = Averager(likelihood, lapse) if likelihood.is_compiled and responses.n_trials is None else None
        for part, eta in self.linear_predictors(X):
            if averager and likelihood == Likelihood(2) and np.vecdot(eta[..., 0], eta[..., 0]).max() < _SAFE_SQUARE:
                logit_likelihoods(eta[..., 0], responses.labels[part])
                yield Pointwise(eta[..., 0], is_log=False)
                continue
            if averager:
                averager.chosen(eta, responses.labels[part], p := np.empty(eta.shape[:2]))
            if averager and p.min() > SMALLEST_MEAN:
                yield Pointwise(p, is_log=False)
            else:
                yield Pointwise(responses.log_likelihood(likelihood.log_probabilities(eta, lapse), part))

    def by_draw(self, n_rows: int, blocks: Iterator[tuple[slice, Any]], *shape: int, dtype: Any = float) -> Any:
        """Gather blocks of [row, draw, ...] as [chain, draw, row, ...]."""
        checks.fits_in_memory(
            f"{self.lapse.size:,} draws for each of {n_rows:,} rows",
            self.lapse.size * n_rows * np.prod(shape, dtype=float),
            "Pass fewer rows at a time, or fit with fewer draws.",
        )
        out = np.empty((self.lapse.size, n_rows, *shape), dtype)
        for part, block in blocks:
            out[:, part] = block.swapaxes(0, 1)
        return out.reshape(*self.lapse.shape, n_rows, *shape)

    def average(self, X: Any, with_sd: bool = False) -> tuple[Floats, Floats]:
        """Give the log of each class's mean probability and, if asked, the probability's SD."""
        if self.quadrature is None:
            return self._over_draws(X, with_sd)
        log_mean, sd = np.empty((X.shape[0], 2)), np.empty(0)
        for part in tracked(chunks(X.shape[0], max(X.shape[1], 16)), "Predicting"):
            log_mean[part] = self.quadrature.log_means(X[part].astype(float, copy=False))
        left = np.flatnonzero(np.isnan(log_mean[:, 0]))
        if with_sd:
            over_draws, sd = self._over_draws(X, True)
            log_mean[left] = over_draws[left]
        elif left.size:
            log_mean[left] = self._over_draws(X[left], False)[0]
        return log_mean, sd

    def _over_draws(self, X: Any, with_sd: bool) -> tuple[Floats, Floats]:
        is_plain = self.likelihood == Likelihood(2) and not (self.effects or with_sd)
        if not (is_plain and X.shape[0] * self.lapse.size > LARGE_JOB):
            return self._average(X, with_sd)
        log_mean = self._quick_average(X)
        if (left := np.flatnonzero(np.isnan(log_mean[:, 0]))).size:
            log_mean[left] = self._average(X[left], False)[0]
        return log_mean, np.empty(0)

    def _quick_average(self, X: Any) -> Floats:
        """Take each draw's departure from the mean in single precision. Rows for which that is too rough are NaN."""
        draws = np.column_stack([self.coef.reshape(self.lapse.size, -1), self.intercept.ravel()])
        mean, reach, log_mean = draws.mean(axis=0), draws.std(axis=0), np.empty((X.shape[0], 2))
        units = np.where(reach > 0, reach, 1)
        departures, buffer = ((draws - mean) / units).T.astype(np.float32), np.empty((256, len(draws)), np.float32)
        for part in tracked(chunks(X.shape[0], max(draws.shape[1], 16)), "Predicting"):
            rows = np.column_stack([dense_rows(X, part), np.ones(part.stop - part.start)])
            with np.errstate(all="ignore"):
                middle, rarer = rows @ mean, np.empty(len(rows))
                is_rough = ~((np.abs(middle) < 30) & (np.abs(rows) @ reach < _MOST_REACH))
                rows = np.where(is_rough[:, None], 0, rows * reach).astype(np.float32)
            middle[is_rough] = 0
            for block in chunks(len(rows), ENTRIES):
                gaps = np.matmul(rows[block], departures, out=buffer[: block.stop - block.start])
                logistic_tails(gaps, middle[block], rarer[block])
            sides = np.column_stack([np.log(rarer), np.log1p(-rarer)])
            log_mean[part] = np.where(is_rough[:, None], np.nan, np.where(middle[:, None] < 0, sides[:, ::-1], sides))
        return log_mean

    def _average(self, X: Any, with_sd: bool) -> tuple[Floats, Floats]:
        lapse = self.lapse.ravel()
        moments = Averager(self.likelihood, lapse).moments if self.likelihood.is_compiled else self._moments
        log_mean, sd = np.zeros((2, X.shape[0], self.likelihood.n_classes))
        for part, eta in self.linear_predictors(X):
            mean = np.empty_like(log_mean[part])
            moments(eta, mean, sd[part] if with_sd else None)
            log_mean[part] = np.log(np.maximum(mean, SMALLEST_MEAN))
            if (is_extreme := mean.min(axis=1) < SMALLEST_MEAN).any():
                log_p = self.likelihood.log_probabilities(eta[is_extreme], lapse)
                log_mean[part][is_extreme] = special.logsumexp(log_p, axis=1, b=1 / len(lapse))
        if self.likelihood.n_classes == 2:
            # A probability near 1 has lost the digits that the rarer class keeps.
            rows, rarer = np.arange(len(sd)), log_mean.argmin(axis=1)
            log_mean[rows, 1 - rarer], sd[rows, 1 - rarer] = np.log1p(-np.exp(log_mean[rows, rarer])), sd[rows, rarer]
        return np.minimum(log_mean, 0), sd

    def _moments(self, eta: Floats, mean_out: Floats, sd_out: Floats | None) -> None:
        """Stand in for the kernel, for a link that has none."""
        p = np.exp(self.likelihood.log_probabilities(eta, self.lapse.ravel()))
        mean_out[:] = p.mean(axis=1)
        if sd_out is not None:
            sd_out[:] = p.std(axis=1)
