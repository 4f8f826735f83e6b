"""The integration, against importance sampling with SciPy's distributions, and against far finer grids."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from cuewise._ext import psychometric as kernel
from cuewise.psychometric import fit_curves, simulate_curves
from cuewise.psychometric._curves import analysis
from cuewise.psychometric._engine import posterior

F = {"normal": stats.norm, "logistic": stats.logistic, "gumbel": stats.gumbel_l}
TRIALS = {"response": "response", "stimulus": "stimulus", "condition": "condition"}
COUNTS = TRIALS | {"response": "sum", "n_trials": "size"}
LEVELS = np.array([0.025, 0.5, 0.975])
GRID_ERROR = 0.006  # in the mass of a tail: twice what docs/methods/curves.md gives as usual


def counted(trials):
    return trials.groupby(["condition", "stimulus"], as_index=False)["response"].agg(["sum", "size"])


def weighted_curves(counts, shape, guess, lapse, eta, rng):
    """Draw curves from a broad proposal, and give their log weights and their thresholds at 0.75 and scales."""
    x, k, n = (counts[name].to_numpy(float)[:, None] for name in ("stimulus", "sum", "size"))
    span, middle, step = np.ptp(x), (x.max() + x.min()) / 2, np.median(np.diff(x[:, 0])) / np.ptp(x)
    place, width = stats.t(2, 0, 0.15), stats.t(3, -0.4, 0.7)
    u, log_w = (proposal.rvs(lapse.size, random_state=rng) for proposal in (place, width))
    w = np.exp(np.clip(log_w, -30, 30))
    weight = (
        np.log(np.sqrt(w) / (1 + (step / w) ** 2 + (w / 2) ** 3) / (1 + u**4)) - place.logpdf(u) - width.logpdf(log_w)
    )
    scale = w * span / (F[shape].ppf(0.95) - F[shape].ppf(0.05))
    location = middle + u * span - scale * F[shape].ppf(0.5)
    low, high = (lapse / 2, 1 - lapse / 2) if guess is None else (guess, 1 - lapse * (1 - guess))
    p = np.clip(low + (high - low) * F[shape].cdf(np.clip((x - location) / scale, -50, 50)), 1e-12, 1 - 1e-12)
    if eta is None:
        weight += stats.binom.logpmf(k, n, p).sum(axis=0)
    else:
        weight += stats.betabinom.logpmf(k, n, p * (eta**-2 - 1), (1 - p) * (eta**-2 - 1)).sum(axis=0)
    return weight, location + scale * F[shape].ppf(np.clip((0.75 - low) / (high - low), 0, 1)), scale


def assert_quantiles(found, values, log_weights, more_error=0):
    weights = special.softmax(log_weights)
    below = values[:, None] < (ends := np.ravel(found).astype(float))
    mass = np.clip(LEVELS, weights @ below, weights @ (values[:, None] <= ends))  # a threshold may be infinite
    error = np.sqrt(weights**2 @ (below - weights @ below) ** 2 + more_error**2)
    assert error.max() < 0.025
    assert np.all(np.abs(mass - LEVELS) < 4 * error + GRID_ERROR * np.array([1, 3, 1])), (mass, error)


@pytest.mark.parametrize(
    ("shape", "guess", "overdispersion"),
    [("normal", 0, False), ("logistic", 0.5, False), ("gumbel", "separate", False), ("normal", 0.25, True)],
)
def test_quantiles_agree_with_importance_sampling(shape, guess, overdispersion):
    rng, size = np.random.default_rng(0), 150_000
    counts = counted(simulate_curves(shape=shape, guess=0.1 if guess == "separate" else guess, random_state=rng))
    result = fit_curves(counts, **COUNTS, shape=shape, guess=guess, overdispersion=overdispersion)
    rates = {
        "lapse": rng.beta(1.5, 10, size),
        "guess": rng.beta(1.5, 10, size),
        "overdispersion": rng.beta(1, 10, size),
    }
    floor, eta = rates["guess"] if guess == "separate" else guess or None, rates["overdispersion"] + 1e-5
    weights, threshold, scale = weighted_curves(
        counts, shape, floor, rates["lapse"], eta if overdispersion else None, rng
    )
    assert_quantiles(result.thresholds()[["low", "threshold", "high"]], threshold, weights)
    fitted = ["scale", "lapse"] + ["guess"] * (guess == "separate") + ["overdispersion"] * overdispersion
    for name in fitted:
        assert_quantiles(result.parameters[[f"{name}_low", name, f"{name}_high"]], rates.get(name, scale), weights)


def test_a_contrast_carries_the_shared_lapse_rate():
    rng = np.random.default_rng(0)
    counts = counted(simulate_curves({"a": 0, "b": 0.4}, guess=0.5, lapse=0.15, n_trials=64, random_state=rng))
    result, lapse = fit_curves(counts, **COUNTS, guess=0.5), rng.beta(1.5, 10, 200_000)
    a, b = (weighted_curves(own, "normal", 0.5, lapse, None, rng) for _, own in counts.groupby("condition"))
    assert_quantiles(result.parameters[["lapse_low", "lapse", "lapse_high"]].iloc[1], lapse, a[0] + b[0])
    with np.errstate(invalid="ignore"):
        gaps = a[1] - b[1]
    found = result.contrast("a", "b")[["low", "difference", "high"]]
    assert_quantiles(found, gaps, a[0] + b[0], np.sqrt(LEVELS * (1 - LEVELS) / posterior.N_DRAWS))


@pytest.mark.parametrize("n_trials", [40, 600, 50_000])
@pytest.mark.parametrize("design", ["fixed", "staircase", "catch trial"])
@pytest.mark.parametrize("guess", [0, 0.5, "shared", None])
@pytest.mark.slow
def test_a_far_finer_grid_changes_nothing(n_trials, design, guess, monkeypatch):
    truth = {"guess": 0.1 if guess == "shared" else guess or 0, "staircase": 2 if design == "staircase" else None}
    counts = counted(simulate_curves(n_trials=min(n_trials, 2000), **truth, random_state=0))
    counts[["sum", "size"]] *= max(1, n_trials // 2000)
    if design == "catch trial":
        counts = pd.concat([counts, counts.head(1).assign(stimulus=300.0, sum=1, size=1)])
    monkeypatch.setattr(analysis, "refuse_scores", lambda *_: None)  # a staircase's multiplied counts look like them
    fit = lambda: fit_curves(counts, **COUNTS, guess=guess)._curve(0).draws  # noqa: E731
    with warnings.catch_warnings(action="ignore"):
        usual = fit()
        monkeypatch.setattr(posterior, "_FINE", (80, 96))
        monkeypatch.setattr(posterior, "_FINE_RATES", (0, 64, 32))
        fine = fit()
    for name in ("threshold", "scale", "midpoint"):  # both fits are read from a lattice, so their errors add
        ends = np.quantile(usual.measure(name), LEVELS, method="nearest")
        below, up_to = (np.mean(test(fine.measure(name)[:, None], ends), axis=0) for test in (np.less, np.less_equal))
        assert np.all(np.abs(np.clip(LEVELS, below, up_to) - LEVELS) < 2**0.5 * GRID_ERROR * np.array([1, 3, 1])), (
            name,
            below,
        )


@given(shape=st.sampled_from(list(F)), concentration=st.sampled_from([0, 0.5, 40, 1e5]), seed=st.integers(0, 99))
@pytest.mark.usefixtures("instruction_set")
def test_the_kernel_has_a_naive_twin(shape, concentration, seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 1, 2, 12, 13, 500], rng.integers(1, 150))
    x, k = rng.normal(size=n.size), rng.integers(0, n + 1)
    offset, slope, floor = rng.normal(size=16), rng.uniform(0, 2, 16), rng.uniform(1e-3, 0.4)
    p = floor + (0.99 - floor) * F[shape].cdf(offset[:, None] + slope[:, None] * x)
    mass = stats.betabinom(n, concentration * p, concentration * (1 - p)) if concentration else stats.binom(n, p)
    expected = np.sum(mass.logpmf(k) - stats.binom.logpmf(k, n, 0.5) - n * np.log(2), axis=1)
    shares, total = np.zeros((1, 16)), np.empty(1)
    rates = np.array([[floor, 0.01, 0.99 - floor, concentration]])
    kernel.integrate(shape, np.array([x, n, k]), offset, slope, rates, shares, total)
    assert total[0] == pytest.approx(special.logsumexp(expected), abs=1e-5)
    assert shares[0] == pytest.approx(special.softmax(expected), abs=1e-5)
