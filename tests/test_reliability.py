import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_rate
from naive_random import naive_words
from scipy import stats

from cuewise import reliability
from cuewise._core import seeding
from cuewise._ext import bootstrap as kernel


def naive(x, cutoff=2.0):
    """The uncorrected trimmed variance of each row."""
    kept = np.abs(stats.zscore(x, axis=-1, ddof=1)) < cutoff
    return np.var(x, axis=-1, ddof=1, where=kept)


@pytest.mark.parametrize("n", [2, 7, 60, 601])
@pytest.mark.filterwarnings("ignore:x has wild values")  # as the longer samples of a t do
def test_matches_the_definition(n, instruction_set):
    x = np.random.default_rng(n).standard_t(3, n)
    assert reliability.trimmed_variance(x, correction=0.77) == pytest.approx(naive(x) / 0.77)
    assert reliability.trimmed_variance(x, cutoff=None) == pytest.approx(x.var(ddof=1))


@pytest.mark.parametrize(("n", "constant"), [(5, 1), (10, 0.874), (20, 0.815), (30, 0.801), (60, 0.786), (120, 0.780)])
def test_the_exact_constant_has_its_known_values(n, constant):
    x = np.random.default_rng(0).normal(size=n)
    assert naive(x) / reliability.trimmed_variance(x) == pytest.approx(constant, abs=0.002)


@pytest.mark.parametrize(("n", "cutoff"), [(8, 2.0), (45, 1.5), (200, 2.0), (100, 3.0)])
def test_the_exact_constant_removes_the_bias(n, cutoff):
    x = np.random.default_rng(1).normal(size=(1_000_000 // n, n))
    raw = naive(x, cutoff)
    corrected = raw * reliability.trimmed_variance(x[0], cutoff=cutoff) / raw[0]
    assert corrected.mean() == pytest.approx(1, abs=4 * stats.sem(corrected))


@pytest.mark.parametrize("n_pool", [2, 64, 1024, 4096])
def test_resamples_equal_their_naive_twin(n_pool, instruction_set):
    # These sizes divide 2^16, so no index is rejected, and an index is a random number's leading bits.
    pool, found, words = np.random.default_rng(0).normal(size=n_pool), np.empty(4), naive_words(3, 200)
    kernel.distribution(seeding.stream(3), pool, 50, 2.0, found)
    index = words.view(np.uint16)[:200].astype(int) * n_pool >> 16 if n_pool < 2048 else (words >> 32) * n_pool >> 32
    np.testing.assert_allclose(found, naive(pool[index].reshape(50, 4).T), rtol=1e-12)


def test_every_value_is_equally_likely(instruction_set):
    # 2^16 = 43 × 1500 + 1036, so without rejection 1,036 of the values would be drawn 2% more often than the rest.
    is_favoured, found = np.bincount(np.arange(2**16) * 1500 >> 16) == 44, np.empty(1_000_000)
    kernel.distribution(seeding.stream(4), is_favoured.astype(float), 2, np.inf, found)
    share = is_favoured.mean()
    assert_rate(found > 0, 2 * share * (1 - share))


def test_resamples_follow_a_plain_bootstrap():
    rng = np.random.default_rng(2)
    x = rng.normal(size=40)
    found = reliability.bootstrap(x, n_resamples=5000, correction=1.0, method="percentile", random_state=0)
    assert stats.ks_2samp(found.distribution, 1 / naive(rng.choice(x, (5000, 40)))).pvalue > 1e-3
    assert [found.low, found.high] == pytest.approx(np.quantile(found.distribution, [0.025, 0.975]), rel=1e-3)


@pytest.mark.parametrize("n", [20, 60])
@pytest.mark.filterwarnings("ignore:x has wild values")  # as one sample in thousands seems to
def test_intervals_cover(n):
    rng, repeats = np.random.default_rng(3), 1500
    found = [reliability.bootstrap(x, n_resamples=300, random_state=rng) for x in rng.normal(size=(repeats, n))]
    coverage = np.mean([one.low < 1 < one.high for one in found])
    assert coverage == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / repeats))


def test_ties():
    x = [75.0] * 18 + [74.5, 75.5]
    assert reliability.trimmed_variance(x) == 0
    with pytest.raises(ValueError, match="all tied"):
        reliability.bootstrap(x)
    milder = reliability.bootstrap([75.0] * 14 + [74.5, 75.5] * 3, random_state=0)
    assert 0 < milder.low < milder.reliability < milder.high < np.inf


@given(st.integers(2, 80), st.integers(-12, 12), st.integers(0, 1000))
def test_units_change_nothing_else(n, power, seed):
    x = np.random.default_rng(seed).normal(size=n)
    plain, scaled = (reliability.bootstrap(v, n_resamples=50, random_state=0) for v in (x, (x + 100) * 10.0**power))
    assert np.array([scaled.reliability, scaled.low, scaled.high]) * 100.0**power == pytest.approx(
        [plain.reliability, plain.low, plain.high], rel=1e-6
    )


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "at least two"),
        ([[1, 2], [3, 4]], {}, "one-dimensional"),
        ([1, np.nan, 2], {}, "finite"),
        ([1e200, 1, 2], {}, "Rescale"),
        ([1, 2, 3], {"cutoff": 0.5}, "cutoff"),
        ([1, 2, 3], {"correction": "approximate"}, "correction"),
        ([1, 2, 3], {"n_resamples": 10**12}, "n_resamples"),
        ([1, 2, 3], {"confidence": 95}, "confidence"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        reliability.bootstrap(x, **options)
