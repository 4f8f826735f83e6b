"""Detection with blank trials, whose contrast of zero has no logarithm."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean
from scipy.special import ndtr

from cuewise import plot
from cuewise.psychometric import fit_curves

COLUMNS = {"response": "response", "stimulus": "contrast", "observer": "observer", "log": True, "random_state": 0}
MIDPOINT, SCALE = 0.03, 0.5


def detection(n_observers, *, has_few_levels=True):
    """A quarter of the trials are blank, and 14% of those are false alarms."""
    rng = np.random.default_rng(0)
    n = 400 * n_observers
    z = rng.choice(np.linspace(-2, 3, 6), n) if has_few_levels else rng.uniform(-2, 3, n)
    z[rng.random(n) < 0.25] = -np.inf
    response = rng.random(n) < 0.14 + 0.84 * ndtr(z)
    contrast = MIDPOINT * np.exp(SCALE * z)
    return pd.DataFrame({"observer": np.arange(n) // 400, "contrast": contrast, "response": response})


@pytest.mark.parametrize("has_few_levels", [True, False])
def test_blanks_measure_the_false_alarms(has_few_levels):
    trials = detection(20, has_few_levels=has_few_levels)
    result = fit_curves(trials, **COLUMNS)
    found = result.parameters
    assert_mean(np.log(found.midpoint), np.log(MIDPOINT))
    assert_mean(np.log(found.scale), np.log(SCALE))
    assert_mean(found.lapse * found.lapse_bias, 0.14)
    assert result.proportions.query("stimulus == 0").n.sum() == np.sum(trials.contrast == 0)


@pytest.mark.parametrize("options", [{}, {"shape": "gumbel"}, {"shape": "logistic"}, {"overdispersion": True}])
@pytest.mark.parametrize("falls", [False, True])
def test_a_blank_is_the_limit_of_a_faint_stimulus(options, falls):
    trials = detection(1).assign(response=lambda t: t.response != falls)
    faint = trials.replace({"contrast": {0: 1e-60}})
    found, limit = (fit_curves(own, **COLUMNS, guess=0, **options).parameters for own in (trials, faint))
    for name in ("midpoint_low", "midpoint_high", "scale", "lapse"):
        np.testing.assert_allclose(found[name], limit[name], rtol=1e-3)


def test_blanks_are_drawn_to_the_left_of_the_log_axis():
    result = fit_curves(detection(1), **COLUMNS)
    ax = plot.psychometric_curves(result)
    x, y = ax.collections[-1].get_offsets().T
    assert ax.get_xlim()[0] < x[0] < x[1] < 2 * x[0]
    np.testing.assert_allclose(y, result.proportions.proportion)


@pytest.mark.parametrize(("contrast", "cause"), [(-1.0, "negative stimulus"), (0.0, "only one stimulus level")])
def test_nothing_above_zero_is_refused(contrast, cause):
    with pytest.raises(ValueError, match=cause):
        fit_curves(detection(1).assign(contrast=contrast), **COLUMNS)
