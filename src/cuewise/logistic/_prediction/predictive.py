"""Predictions from posterior draws.

Every row has a linear predictor, η or `eta`, under every draw. All of those may not fit in memory, so they are made
and used for one range of rows at a time.

A mean probability is found in the quickest of three ways that is accurate for its row: by quadrature, over the draws
in single precision, or over the draws in double precision. The first two are only for the plain logistic model, which
has two classes and no lapses, guesses or groups.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from cuewise._core import checks
from cuewise._core.chunks import ENTRIES, chunks
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats, Ints
from cuewise._ext.predict import Averager, logit_likelihoods
from cuewise._sampling.loo import Pointwise
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._prediction.effects import Effects, RowEffects
from cuewise.logistic._prediction.quadrature import Quadrature, parameter_draws
from cuewise.logistic._prediction.single_precision import log_means_in_single_precision

LARGE_JOB = 1e8  # rows × draws, from which single precision saves a noticeable time
_SMALLEST_PROBABILITY = 1e-280  # below which the kernel's underflow could show, and logarithms take over
_SAFE_SQUARED_ETA = np.log(_SMALLEST_PROBABILITY) ** 2  # under this, both classes' probabilities are above that
_LARGEST_ETA = 1e150
_PLAIN_LOGISTIC = Likelihood(n_classes=2)


class Predictive(NamedTuple):
    """A fit's draws, with all else that a prediction needs."""

    likelihood: Likelihood
    coef: Floats  # [chain, draw, output, feature]
    intercept: Floats  # [chain, draw, output]
    lapse: Floats  # [chain, draw]
    cutpoints: Floats | None = None  # of three or more ordered classes, [chain, draw, cutpoint]
    effects: Sequence[RowEffects] = ()  # on the rows that are to be predicted
    quadrature: Quadrature | None = None  # if the fit may use it

    @property
    def n_draws(self) -> int:
        """The number of draws in all the chains together."""
        return self.lapse.size

    def on_rows(self, design: Inputs, groupings: Sequence[Effects], *, jointly: bool) -> "Predictive":
        """Add the groups' effects on these rows, and any offset. `jointly` is as for `Effects.on_rows`."""
        effects = [own.on_rows(rows, jointly=jointly) for own, rows in zip(groupings, design.groups, strict=True)]
        if design.offset is not None:
            effects.append(RowEffects.of_offset(design.offset, self.n_draws))
        return self._replace(effects=effects)

    def thinned(self, about: int) -> "Predictive":
        """Keep about this many of the draws of the population's parameters, evenly spaced."""
        step = max(self.n_draws // about, 1)
        coef, intercept, lapse = self.coef[:, ::step], self.intercept[:, ::step], self.lapse[:, ::step]
        cutpoints = None if self.cutpoints is None else self.cutpoints[:, ::step]
        return Predictive(self.likelihood, coef, intercept, lapse, cutpoints)

    @property
    def edges(self) -> Floats | None:
        """The cutpoints between −∞ and +∞, as [draw, edge], or None if the classes have none."""
        if self.cutpoints is None:
            return None
        return np.pad(self.cutpoints.reshape(self.n_draws, -1), [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))

    def _log_probabilities_at(self, eta: Floats, temperature: float = 1.0) -> Floats:
        edges = self.edges
        if temperature != 1:
            eta, edges = eta / temperature, None if edges is None else edges / temperature
        return self.likelihood.log_probabilities(eta, self.lapse.ravel(), edges)

    def _averager(self) -> Averager:
        edges = self.edges
        return Averager(self.likelihood, self.lapse.ravel(), None if edges is None else edges.T)

    def probabilities_function(self) -> Callable[[Floats], Floats]:
        """Give a function from η, [row, draw, output], to the probabilities, [row, class, draw]."""
        if self.likelihood.is_compiled:
            return self._averager().probabilities
        return lambda eta: np.exp(self._log_probabilities_at(eta)).swapaxes(1, 2)

    def attentive(self) -> "Predictive":
        """Leave out the lapses and the guesses."""
        likelihood = replace(self.likelihood, lapse=0.0, lapse_prior=None, lapse_bias=0.5, guess=0.0)
        return self._replace(likelihood=likelihood, lapse=np.zeros_like(self.lapse))

    def with_lapses(self, attentive: Floats, total_weight: float) -> Floats:
        """Turn weighted sums of attentive probabilities, [class, draw], into those of the responses."""
        chance, lapse = self.likelihood.chance, self.lapse.ravel()
        return total_weight * chance.floor(lapse[:, None]).T + chance.scale(lapse) * np.maximum(attentive, 0)

    def linear_predictors(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows, each with its linear predictors as [row, draw, output].

        The next range overwrites that array, so copy whatever must last.
        """
        coef = self.coef.reshape(self.intercept.size, -1)  # [draw × output, feature]
        intercept = self.intercept.ravel()
        is_sparse = sparse.issparse(X)
        is_narrow = not is_sparse and coef.size < ENTRIES

        # Sparse products, and narrow dense ones, are quicker if each feature's draws lie together in memory.
        weights = np.ascontiguousarray(coef.T) if is_sparse or is_narrow else coef.T
        if is_narrow:  # a column of ones in X then costs less than a pass to add the intercepts
            weights = np.vstack([weights, intercept])
            largest_weights = np.abs(weights).max(axis=1)

        parts = chunks(X.shape[0], len(coef) * (1 + self.likelihood.n_gaps), at_least=32)
        most_rows = max((part.stop - part.start for part in parts), default=0)
        buffer = np.empty((most_rows, len(coef)))
        for part in tracked(parts, "Predicting"):
            n_rows = part.stop - part.start
            with np.errstate(over="ignore", invalid="ignore"):
                rows = np.column_stack([X[part], np.ones(n_rows)]) if is_narrow else X[part]
                eta = rows @ weights if is_sparse else np.matmul(rows, weights, out=buffer[:n_rows])
                if not is_narrow:
                    eta += intercept
                for effects in self.effects:
                    effects.add_to(eta, part)
                # With few features, a bound on η costs less than a pass over all its draws.
                is_bounded = is_narrow and not self.effects and (np.abs(rows) @ largest_weights).max() < _LARGEST_ETA
            if not is_bounded:
                _refuse_overflow(eta)
            yield part, eta.reshape(n_rows, self.n_draws, -1)

    def log_probabilities(self, X: Any, temperature: float = 1.0) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows, each with its log probabilities as [row, draw, class]. `temperature` divides η."""
        checks.number("temperature", temperature, low=1e-3, ends="[]")
        for part, eta in self.linear_predictors(X):
            yield part, self._log_probabilities_at(eta, temperature)

    def pointwise(self, X: Any, responses: Responses) -> Iterator[Pointwise]:
        """Yield the likelihood of each row's response under each draw, for one range of rows at a time.

        The kernels give plain probabilities, which is quicker. Logarithms are used where those could underflow, for
        counts, and for a link that has no kernel.
        """
        has_kernel = self.likelihood.is_compiled and responses.n_trials is None
        averager = self._averager() if has_kernel else None
        for part, eta in self.linear_predictors(X):
            p = None if averager is None else self._likelihoods_by_kernel(averager, eta, responses.labels[part])
            if p is None:
                yield Pointwise(responses.log_likelihood(self._log_probabilities_at(eta), part))
            else:
                yield Pointwise(p, is_log=False)

    def by_draw(self, n_rows: int, blocks: Iterator[tuple[slice, Any]], *shape: int, dtype: Any = float) -> Any:
        """Gather ranges of rows, each with an array of [row, draw, *shape], as [chain, draw, row, *shape]."""
        checks.fits_in_memory(
            f"{self.n_draws:,} draws for each of {n_rows:,} rows",
            self.n_draws * n_rows * np.prod(shape, dtype=float),
            "Pass fewer rows at a time, or fit with fewer draws.",
        )
        gathered = np.empty((self.n_draws, n_rows, *shape), dtype)
        for part, block in blocks:
            gathered[:, part] = block.swapaxes(0, 1)
        return gathered.reshape(*self.lapse.shape, n_rows, *shape)

    def average(self, X: Any, with_sd: bool = False) -> tuple[Floats, Floats]:
        """Give the log of each class's mean probability, and the probability's posterior SD, each as [row, class].

        The second array means nothing unless it was asked for `with_sd`.
        """
        if self.quadrature is None:
            return self._average_over_draws(X, with_sd)

        log_mean = np.empty((X.shape[0], 2))
        for part in tracked(chunks(X.shape[0], max(X.shape[1], 16)), "Predicting"):
            log_mean[part] = self.quadrature.log_means(X[part].astype(float, copy=False))
        remaining = _rows_without_result(log_mean)

        sd = np.empty(0)
        if with_sd:  # which needs the draws for every row, although asking for it must not change the means
            log_mean_over_draws, sd = self._average_over_draws(X, with_sd=True)
            log_mean[remaining] = log_mean_over_draws[remaining]
        elif remaining.size:
            log_mean[remaining], _ = self._average_over_draws(X[remaining], with_sd=False)
        return log_mean, sd

    def _likelihoods_by_kernel(self, averager: Averager, eta: Floats, labels: Ints) -> Floats | None:
        """Give the probability of each row's label as [row, draw], or None if any is too small to trust."""
        if self.likelihood == _PLAIN_LOGISTIC:
            values = eta[..., 0]
            # The sum of a row's squares is a quick bound on the largest of them.
            if np.vecdot(values, values).max() < _SAFE_SQUARED_ETA:
                logit_likelihoods(values, labels)  # in place
                return values
        p = np.empty(eta.shape[:2])
        averager.chosen(eta, labels, p)
        return p if p.min() > _SMALLEST_PROBABILITY else None

    def _average_over_draws(self, X: Any, with_sd: bool) -> tuple[Floats, Floats]:
        is_plain = self.likelihood == _PLAIN_LOGISTIC and not self.effects
        is_large = X.shape[0] * self.n_draws > LARGE_JOB
        if with_sd or not (is_plain and is_large):
            return self._average_in_double_precision(X, with_sd)

        log_mean = log_means_in_single_precision(X, parameter_draws(self.coef, self.intercept))
        remaining = _rows_without_result(log_mean)
        if remaining.size:
            log_mean[remaining], _ = self._average_in_double_precision(X[remaining], with_sd=False)
        return log_mean, np.empty(0)

    def _average_in_double_precision(self, X: Any, with_sd: bool) -> tuple[Floats, Floats]:
        fill_moments = self._averager().moments if self.likelihood.is_compiled else self._moments_in_numpy
        log_mean, sd = np.zeros((2, X.shape[0], self.likelihood.n_classes))
        for part, eta in self.linear_predictors(X):
            mean = np.empty_like(log_mean[part])
            fill_moments(eta, mean, sd[part] if with_sd else None)
            log_mean[part] = np.log(np.maximum(mean, _SMALLEST_PROBABILITY))

            may_underflow = mean.min(axis=1) < _SMALLEST_PROBABILITY
            if may_underflow.any():
                log_p = self._log_probabilities_at(eta[may_underflow])
                log_mean[part][may_underflow] = special.logsumexp(log_p, axis=1, b=1 / self.n_draws)

        if self.likelihood.n_classes == 2:
            _derive_likelier_class(log_mean, sd)
        return np.minimum(log_mean, 0), sd

    def _moments_in_numpy(self, eta: Floats, mean_out: Floats, sd_out: Floats | None) -> None:
        """Do the work of `Averager.moments`, for a link that has no kernel."""
        p = np.exp(self._log_probabilities_at(eta))
        mean_out[:] = p.mean(axis=1)
        if sd_out is not None:
            sd_out[:] = p.std(axis=1)


def _refuse_overflow(eta: Floats) -> None:
    largest = max(eta.max(), -eta.min())
    if not largest < _LARGEST_ETA:  # which catches NaN too
        raise ValueError("X is so large that the linear predictor overflows. Use the units of the training data.")


def _rows_without_result(log_mean: Floats) -> Ints:
    return np.flatnonzero(np.isnan(log_mean[:, 0]))


def _derive_likelier_class(log_mean: Floats, sd: Floats) -> None:
    """Set the likelier of two classes from the rarer, in place, since a probability near 1 has lost its digits."""
    rows = np.arange(len(log_mean))
    rarer = log_mean.argmin(axis=1)
    log_mean[rows, 1 - rarer] = np.log1p(-np.exp(log_mean[rows, rarer]))
    sd[rows, 1 - rarer] = sd[rows, rarer]
