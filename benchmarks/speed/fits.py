"""Fits without groups, beside other samplers. Run as a script, this times cuewise alone, in under a minute."""

import statistics
from functools import partial

from peers import samplers
from problems.workloads import WORKLOADS

from speed.timing import AVX2, BASELINE, median_rates, pin, race

_LARGE = 500_000  # entries of X, past which fewer seeds are run
_MOST_FOR_DENSE = 100  # parameters. 300 draws of warm-up cannot learn a larger dense metric


def nuts_settings(size):
    metrics = (False, True) if size <= _MOST_FOR_DENSE else (False,)
    return [{"dense": dense, "n_chains": n_chains} for dense in metrics for n_chains in (1, 4)]


def fits():
    rows = []
    for name, make in WORKLOADS.items():
        workload = make()
        ours = samplers.cuewise(*workload)
        peers = {
            "BlackJAX ChEES": (samplers.chees(*workload, n_chains=n) for n in (4, 8, 16, 32)),
            "NumPyro": (samplers.numpyro(*workload, **options) for options in nuts_settings(workload.X.shape[1])),
        }
        sets = {"cuewise": ours, "AVX2 alone": AVX2(ours), "Portable": BASELINE(ours)}
        rates = median_rates(sets, peers, 3 if workload.X.size > _LARGE else 11)
        best = max(rates[peer] for peer in peers)
        ratios = {"Over the faster": rates["cuewise"] / best, "Over NumPyro": rates["cuewise"] / rates["NumPyro"]}
        rows.append(ratios | {narrower: rates[narrower] / best for narrower in ("AVX2 alone", "Portable")})
        yield {"Workload": f"`{name}`"} | {key: rates[key] for key in (*peers, "cuewise")} | rows[-1]
    yield {"Workload": "Geometric mean"} | {key: statistics.geometric_mean(row[key] for row in rows) for key in rows[0]}


def other_samplers():
    for name, make in WORKLOADS.items():
        workload = make()
        peers = {"nutpie": [samplers.nutpie(*workload)], "polyagamma": [samplers.polyagamma(*workload)]}
        rates = median_rates({"cuewise": samplers.cuewise(*workload)}, peers, 1 if workload.X.size > _LARGE else 3)
        yield {"Workload": f"`{name}`"} | rates | {"Over the faster": rates["cuewise"] / max(map(rates.get, peers))}


def default_prior():
    for name, make in WORKLOADS.items():
        X, y, scale = make()
        seeds = iter(range(1000))
        runs = {key: samplers.cuewise(X, y, own) for key, own in (("fixed", scale), ("learned", None))}
        times = race({key: lambda run=run, seeds=seeds: run(next(seeds)) for key, run in runs.items()}, 11)
        fixed, learned = 1e3 * times["fixed"], 1e3 * times["learned"]
        yield {"Workload": f"`{name}`", "Fixed prior, ms": fixed, "Default, ms": learned, "Ratio": learned / fixed}


def variants():
    from peers.variants import VARIANTS

    from cuewise import BayesianLogisticClassifier

    def ours(variant, converged, seed):
        model = BayesianLogisticClassifier(fit_intercept=False, random_state=seed, **variant.options)
        draws = model.fit(variant.X, variant.y).coef_draws_
        converged.append(model.converged_)
        return draws.reshape(*draws.shape[:2], -1)

    def theirs(variant, options):
        run = samplers.nuts(variant.energy, variant.X, variant.size, **options)
        return lambda seed: variant.coefficients(run(seed))

    for make in VARIANTS.values():
        variant, converged = make(), []
        is_large = variant.size > _MOST_FOR_DENSE
        settings = nuts_settings(variant.size)[: 1 if is_large else None]
        peers = {"NumPyro": (theirs(variant, options) for options in settings)}
        rates = median_rates({"cuewise": partial(ours, variant, converged)}, peers, 1 if is_large else 11)
        ratio, count = rates["cuewise"] / rates["NumPyro"], f"{sum(converged)} of {len(converged)}"
        yield {"Model": make.__doc__} | rates | {"Ratio": ratio, "Converged": count}


def quick_check():
    for name, make in WORKLOADS.items():
        X, y, scale = make()
        runs = {"fixed prior": samplers.cuewise(X, y, scale), "default prior": samplers.cuewise(X, y, None)}
        rates = median_rates(runs, {}, 3 if X.size > _LARGE else 21)
        print(f"{name:15}", *(f"{rate:10,.0f} a second with the {key}" for key, rate in rates.items()))


if __name__ == "__main__":
    pin(1)
    quick_check()
