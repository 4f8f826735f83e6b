"""Large jobs, and what users call besides a fit. All data but the digits are simulated.

Run as a script, by any release's Python, this prints the seconds of the jobs that it is given by name.
"""

import sys

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

from cuewise import BayesianLogisticClassifier, cues, priors
from speed.timing import in_new_process, median, peak_gigabytes, pin, timed


def simulated(n_rows, n_features):
    """The linear predictor has an SD of 2."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    return X, X @ rng.normal(0, 2 / np.sqrt(n_features), n_features) + rng.logistic(size=n_rows) > 0


def fitting(data, prior=None, **options):
    return lambda: BayesianLogisticClassifier(prior, random_state=0, **options).fit(*data)


def loo():
    """`loo` on 3,000 × 5"""
    data = simulated(3000, 5)
    model = fitting(data)()
    return lambda: model.loo(*data)


def summary():
    """`summary()` of 4,096 weights"""
    return fitting(simulated(100, 4096), priors.Normal(0.03))().summary


def prediction():
    """`predict_proba` on 1,000,000 × 50, after a fit to 5,000 rows"""
    X, y = simulated(1_000_000, 50)
    model = fitting((X[:5000], y[:5000]))()
    return lambda: model.predict_proba(X)


def power():
    """`cues.power` for 20 observers and 200 settings a condition"""
    return lambda: cues.power({"A": 1.0, "V": 1.0}, task="settings", n_trials=200, n_observers=20, random_state=0)


def smooth():
    """`Smooth((64, 64))` on 10,000 trials"""
    rng, place = np.random.default_rng(0), np.arange(64) - 32
    gabor = (np.exp(-(place[:, None] ** 2 + place**2) / 200) * np.cos(place / 3)).ravel()
    X = rng.standard_normal((10_000, gabor.size))
    y = X @ gabor * (1.5 / np.linalg.norm(gabor)) + rng.logistic(size=len(X)) > 0
    return fitting((X, y), priors.Smooth((64, 64)))


def digits():
    """Ten classes: scikit-learn's digits, unscaled"""
    return fitting(load_digits(return_X_y=True))


def wide():
    """1,000 × 20,000 under `Normal(0.02)`"""
    return fitting(simulated(1000, 20_000), priors.Normal(0.02))


def wide_default():
    """1,000 × 20,000"""
    return fitting(simulated(1000, 20_000))


def thin():
    """A sparse 100,000 × 2,000 at 0.5%, under `Normal(0.5)`"""
    rng = np.random.default_rng(0)
    X = sparse.random_array((100_000, 2000), density=0.005, format="csr", rng=rng)
    return fitting((X, X @ rng.normal(0, 0.5, 2000) + rng.logistic(size=100_000) > 0), priors.Normal(0.5))


def tall(n_rows):
    return fitting(simulated(n_rows, 50))


def _measured(job, *arguments):
    """A job of under three seconds gets the median of five runs."""
    run = job(*arguments)
    times = [timed(run)[0]]
    times += [timed(run)[0] for _ in range(4 if times[0] < 3 else 0)]
    return {"Seconds": median(times), "Peak memory, GB": peak_gigabytes()}


def calls():
    for job in (loo, summary, prediction, power):
        yield {"Work": job.__doc__} | in_new_process(_measured, job)


def scale():
    for n_rows in (10_000, 100_000, 1_000_000):
        yield {"Fit": f"{n_rows:,} × 50"} | in_new_process(_measured, tall, n_rows)
    for job in (wide_default, wide, thin, smooth, digits):
        yield {"Fit": job.__doc__} | in_new_process(_measured, job)


if __name__ == "__main__":
    pin(1)
    for name in sys.argv[1:]:
        print(name, in_new_process(_measured, globals()[name])["Seconds"], flush=True)
