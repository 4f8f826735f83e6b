"""How common each model is among observers (Stephan and colleagues, 2009; Rigoux and colleagues, 2014)."""

import numpy as np
from scipy.special import logsumexp

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats

N_PARTICLES = 40_000


def frequencies(evidence: Floats, confidence: float, rng: np.random.Generator) -> list[Row]:
    """Give a row for each model, from log evidences as [observer, model], under a flat prior on the frequencies.

    The posterior is a mixture of Dirichlets, one for each way to assign observers to models. Particles hold the counts
    of such assignments and take the observers in turn, which also gives the evidence that frequencies differ at all.
    """
    n_models = evidence.shape[1]
    shares = np.exp(evidence - logsumexp(evidence, axis=1, keepdims=True))
    counts, log_ratio = np.ones((N_PARTICLES, n_models)), 0.0
    for seen, share in enumerate(shares[np.lexsort(shares.round(3).T)]):
        cumulative = np.cumsum(counts * share)
        log_ratio += np.log(cumulative[-1] / N_PARTICLES * n_models / (n_models + seen))
        picks = np.searchsorted(
            cumulative, (rng.random(N_PARTICLES) + np.arange(N_PARTICLES)) / N_PARTICLES * cumulative[-1]
        )
        particle, model = np.divmod(rng.permutation(picks), n_models)
        counts = counts[particle] + np.eye(n_models)[model]
    draws = rng.gamma(counts)
    draws /= draws.sum(axis=1, keepdims=True)
    exceedance = np.bincount(draws.argmax(axis=1), minlength=n_models) / N_PARTICLES
    all_equal = np.exp(-np.logaddexp(0, log_ratio))
    columns = {
        "frequency": counts.mean(axis=0) / (n_models + len(shares)),
        "low": np.quantile(draws, (1 - confidence) / 2, axis=0),
        "high": np.quantile(draws, (1 + confidence) / 2, axis=0),
        "exceedance": exceedance,
        "protected_exceedance": (1 - all_equal) * exceedance + all_equal / n_models,
    }
    return [{name: float(values[model]) for name, values in columns.items()} for model in range(n_models)]
