"""A fitted classifier's predictions, and its scores on given responses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score

from cuewise import _table
from cuewise._core import seeding
from cuewise._core.errors import OptionError
from cuewise._core.typing import Floats, RandomState
from cuewise.logistic._inference.reading import NEEDS_TRIALS, ReadingMixin


class PredictionMixin(ReadingMixin):
    """The methods of `BayesianLogisticClassifier` that apply its draws to rows of X."""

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
        predictive, features = self._predictive_for(self._read(X), jointly=False)
        log_mean, sd = predictive.average(features, with_sd=return_std)
        if return_std:
            return np.exp(log_mean), sd
        return np.exp(log_mean)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Give the logarithm of `predict_proba`, accurate where that underflows."""
        predictive, features = self._predictive_for(self._read(X), jointly=False)
        log_mean, _ = predictive.average(features)
        return log_mean

    def decision_function(self, X: ArrayLike) -> Floats:
        """Give the logit of the mean probability for two classes, and its logarithm for more."""
        log_mean = self.predict_log_proba(X)
        if len(self.classes_) == 2:
            return log_mean[:, 1] - log_mean[:, 0]
        return log_mean

    def predict(self, X: ArrayLike) -> NDArray:
        """Give the most probable class of each row."""
        most_probable = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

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
        predictive, features = self._predictive_for(self._read(X))
        log_probabilities = predictive.log_probabilities(features, temperature)
        probabilities = ((part, np.exp(log_p)) for part, log_p in log_probabilities)
        return predictive.by_draw(features.shape[0], probabilities, len(self.classes_))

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
        predictive, features = self._predictive_for(self._read(X))
        rng = seeding.generator(random_state)

        def simulate(log_p: Floats) -> NDArray:
            # With standard Gumbel noise added to its log probability, each class is the largest with that probability.
            noisy = log_p + rng.gumbel(size=log_p.shape)
            return self.classes_[noisy.argmax(axis=-1)]

        log_probabilities = predictive.log_probabilities(features, temperature)
        labels = ((part, simulate(log_p)) for part, log_p in log_probabilities)
        return predictive.by_draw(features.shape[0], labels, dtype=self.classes_.dtype)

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
        predicted = self.predict(X)
        y, n_trials = self._given_or_named(X, y, n_trials)
        if n_trials is None:
            fitted_n_trials = self._fitted["counts"]
            if fitted_n_trials is None:
                weights = _table.per_row("sample_weight", sample_weight, X)
                return float(accuracy_score(y, predicted, sample_weight=weights))
            # A fold of counts of rare events may have only zeros and ones, and so cannot be told from single trials.
            if np.isin(y, (0, 1)).all() and fitted_n_trials != 1:
                raise OptionError(NEEDS_TRIALS)

        counts = self._responses(X, y, sample_weight, n_trials)
        trials = counts.trials
        successes = counts.weights * counts.labels
        n_as_predicted = np.where(predicted == self.classes_[1], successes, trials - successes)
        return float(n_as_predicted.sum() / trials.sum())

    def log_likelihood(self, X: ArrayLike, y: ArrayLike | None = None, *, n_trials: ArrayLike | None = None) -> Floats:
        """Give the log probability of each row's label or count, with shape (n_chains, n_draws, n_samples)."""
        predictive, features = self._predictive_for(self._read(X))
        responses = self._responses(X, y, None, n_trials)
        log_probabilities = predictive.log_probabilities(features)
        log_likelihoods = ((part, responses.log_likelihood(log_p, part)) for part, log_p in log_probabilities)
        return predictive.by_draw(features.shape[0], log_likelihoods)
