"""How common each model is among observers (Stephan and colleagues, 2009; Rigoux and colleagues, 2014).

Each observer is taken to follow one model, drawn from unknown frequencies that have a flat Dirichlet prior. Their
posterior is a mixture of Dirichlets, one for each way to assign observers to models. It is sampled by particles, each
of which holds the counts of one such assignment and takes the observers in turn.

A model's exceedance is the probability that it is the commonest. The protected exceedance allows for the chance that
all the models are equally common.
"""

import numpy as np
from scipy.special import logsumexp

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats

N_PARTICLES = 40_000


def frequencies(evidence: Floats, confidence: float, rng: np.random.Generator) -> list[Row]:
    """Give a row of the group's table for each model, from log evidences as [observer, model]."""
    n_observers, n_models = evidence.shape
    counts, log_bayes_factor = _assign_observers(evidence, rng)

    # Gamma variates, divided by their sum, are a draw from each particle's Dirichlet.
    draws = rng.gamma(counts)
    draws /= draws.sum(axis=1, keepdims=True)
    exceedance = np.bincount(draws.argmax(axis=1), minlength=n_models) / N_PARTICLES
    p_all_equal = np.exp(-np.logaddexp(0, log_bayes_factor))  # 1 / (1 + the Bayes factor)
    columns = {
        "frequency": counts.mean(axis=0) / (n_models + n_observers),
        "low": np.quantile(draws, (1 - confidence) / 2, axis=0),
        "high": np.quantile(draws, (1 + confidence) / 2, axis=0),
        "exceedance": exceedance,
        "protected_exceedance": (1 - p_all_equal) * exceedance + p_all_equal / n_models,
    }
    rows: list[Row] = []
    for model in range(n_models):
        rows.append({name: float(values[model]) for name, values in columns.items()})
    return rows


def _assign_observers(evidence: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
    """Give the particles' Dirichlet counts, [particle, model], and the log Bayes factor that frequencies differ at all.

    The counts include the prior's one for each model.
    """
    n_models = evidence.shape[1]
    probabilities = np.exp(evidence - logsumexp(evidence, axis=1, keepdims=True))  # were all models equally common
    # Observers are sorted by their evidence, so that their order in the table changes no draw.
    order = np.lexsort(probabilities.round(3).T)

    counts = np.ones((N_PARTICLES, n_models))
    log_bayes_factor = 0.0
    for n_assigned, probability in enumerate(probabilities[order]):
        # Each pair of a particle and a model for this observer has the weight count × probability.
        cumulative_weight = np.cumsum(counts * probability)
        total_weight = cumulative_weight[-1]
        # The particles predict this observer by their mean weight over their summed counts, and equal frequencies
        # by 1 / n_models.
        log_bayes_factor += np.log(total_weight / N_PARTICLES * n_models / (n_models + n_assigned))

        # Stratified resampling takes one pair from each equal slice of the total weight.
        fractions = (rng.random(N_PARTICLES) + np.arange(N_PARTICLES)) / N_PARTICLES
        pairs = np.searchsorted(cumulative_weight, fractions * total_weight)
        particle, model = np.divmod(rng.permutation(pairs), n_models)
        counts = counts[particle] + np.eye(n_models)[model]
    return counts, log_bayes_factor
