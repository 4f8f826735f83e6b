"""Time one psychometric fit with intervals against psignifit's, on the same simulated counts.

Run ``pip install psignifit``, then ``python benchmarks/compare_psignifit.py``.
"""

import timeit
import warnings

import numpy as np
import psignifit
from scipy.stats import norm

from cuewise import cues

trials = cues.simulate_choices({"A": 1.0, "V": 1.0}, intervals=1, random_state=0).query("condition == 'A'")
counts = trials.groupby(["condition", "stimulus"], as_index=False)["response"].agg(["sum", "size"])


def ours():
    columns = {"response": "sum", "n_trials": "size", "stimulus": "stimulus", "condition": "condition"}
    fit = cues.analyze_choices(counts, **columns, combined={}, intervals=1, random_state=0).conditions
    return fit.loc[0, ["sigma", "sigma_low", "sigma_high"]].to_numpy(float)


def theirs(**options):
    data = counts[["stimulus", "sum", "size"]].to_numpy()
    fit = psignifit.psignifit(data, sigmoid="norm", experiment_type="equal asymptote", **options)
    # Its width spans the curve from 5% to 95%.
    return np.array([fit.parameter_estimate["width"], *fit.confidence_intervals["width"]["0.95"]]) / (
        2 * norm.ppf(0.95)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fits = {
        "cuewise": ours,
        "psignifit": theirs,
        "psignifit, no overdispersion": lambda: theirs(fixed_parameters={"eta": 0}),
    }
    seconds = {}
    for name, fit in fits.items():
        sigma, low, high = fit()
        seconds[name] = min(timeit.repeat(fit, number=1, repeat=5))
        ratio = seconds[name] / seconds["cuewise"]
        print(f"{name:30}{1000 * seconds[name]:9.2f} ms {ratio:6.0f} x   sigma {sigma:.3f} [{low:.3f}, {high:.3f}]")
