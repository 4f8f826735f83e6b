"""The calibration tables of docs/validation/cues.md, which `make validate` writes. Every observer is simulated."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from cuewise import cues, reliability
from cuewise._table.trimming import Trimming
from cuewise.cues._choices.curves import Curves, measure_choices
from cuewise.cues._power.population import Population
from cuewise.cues._power.simulators import default_levels, draw_noise
from cuewise.cues._power.study import ChoicesTask, SettingsTask
from cuewise.cues._verdicts.inference import BENEFIT_VERDICTS, ObserverTests, Protocol, calibrated_verdict

IO = {cue: r**-0.5 for cue, r in {"T1": 0.93, "T2": 1.39, "L1": 0.48, "L2": 0.64}.items()}
IO_COMBINED = {f"{texture}+{lines}": (texture, lines) for texture in ("T1", "T2") for lines in ("L1", "L2")}
MATCHED = {"A": 1.0, "V": 1.0}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer"}
PROTOCOL = Protocol("calibrated", 2000, 0.95)
TRIMMING = Trimming(2.0)


def percentages(outcomes):
    return (100 * pd.DataFrame(outcomes).mean()).round(1).to_dict()


def judged(tests):
    verdict = calibrated_verdict(tests.outcomes)
    return {
        "optimal rejected": tests.outcomes["optimal"].rejected,
        "benefit claimed": verdict in BENEFIT_VERDICTS,
        "verdict optimal": verdict == "optimal",
    }


def core_reliability(noise, rng):
    """The quantity that a trimmed reliability estimates, for errors of unit scale."""
    return 1 / reliability.trimmed_variance(draw_noise(noise, 10**7, rng))


def settings(rng, n_observers=4000):
    """The tests and intervals in the design of observer IO."""
    observers = [("optimal", "gaussian"), ("optimal", "t5"), ("optimal", "outliers")]
    for n in (20, 60):
        for strategy, noise in [*observers, ("best-cue", "gaussian"), ("switching", "gaussian")]:
            population, task = Population.checked(IO, IO_COMBINED, strategy, 0, 0), SettingsTask(TRIMMING, noise)
            truth, outcomes = core_reliability(noise, rng) / IO["T1"] ** 2, []
            for _ in range(n_observers):
                measured = task.measure(population, n, PROTOCOL, rng)
                low, high = PROTOCOL.pivot_interval(measured.reliability[0], measured.simulated_ratios[0])
                tests = ObserverTests(population.design, measured, PROTOCOL)
                outcomes.append(judged(tests) | {"interval covers": low < truth < high})
            yield {"n": n, "observer": strategy, "errors": noise} | percentages(outcomes)


def published(rng, n_observers=1000):
    """The published protocol's verdicts in the same design, at n = 60."""
    for strategy in ("optimal", "best-cue"):
        trials = cues.simulate_settings(
            IO, combined=IO_COMBINED, strategy=strategy, n_observers=n_observers, random_state=rng
        )
        verdicts = cues.analyze_settings(trials, **COLUMNS, protocol="published", random_state=rng).observers["verdict"]
        yield {"observer": strategy} | percentages(
            {f"verdict `{name}`": verdicts == name for name in ("optimal", "optimal-correlated")}
        )


def correlation(rng, n_observers=2000):
    """How often the tests reject optimal observers whose cues are independent."""
    designs = {"IO": (IO, IO_COMBINED), "matched": (MATCHED, None), "2 to 1": ({"A": 2.0, "V": 1.0}, None)}
    for (name, (sigmas, combined)), n in product(designs.items(), (40, 400)):
        trials = cues.simulate_settings(
            sigmas, combined=combined, n_observers=n_observers, n_trials=n, random_state=rng
        )
        tests = cues.analyze_settings(trials, **COLUMNS, n_simulations=400, random_state=rng).tests
        rejected = tests.pivot(index="observer", columns="test", values="rejected")
        yield {"design": name, "n": n} | percentages(
            {f"`{test}`": rejected[test] for test in ("optimal", "correlation", "correlated_optimal")}
        )


def bootstrap(rng, n_samples=4000):
    """Coverage of `reliability.bootstrap`."""
    for cutoff, noise in product((2.0, None), ("gaussian", "t5")):
        truth = core_reliability(noise, rng) if cutoff else 1
        for n in (20, 60):
            samples = [draw_noise(noise, n, rng) for _ in range(n_samples)]
            row = {"trimmed": bool(cutoff), "errors": noise, "n": n}
            for method in ("calibrated", "percentile"):
                found = [reliability.bootstrap(x, cutoff=cutoff, method=method, random_state=rng) for x in samples]
                row |= percentages({method: [one.low < truth < one.high for one in found]})
            yield row


def targets(rng, n_observers=2000):
    """Optimal observers whose settings shrink toward the middle, with 60 trials per condition and per conflict."""
    slopes, columns = {"A": 0.6, "V": 0.9, "A+V": 0.8}, {"A": "target_A", "V": "target_V"}
    for n_targets in (4, 20, 60):
        layout = {"targets": np.linspace(-5, 5, n_targets), "conflicts": [-2, -1, 0, 1, 2], "slope": slopes}
        trials = cues.simulate_settings({"A": 2**0.5, "V": 1.0}, **layout, n_observers=n_observers, random_state=rng)
        result = cues.analyze_settings(trials, **COLUMNS, target=columns, n_simulations=1000, random_state=rng)
        sigma, weight = result.conditions.query("condition == 'A'"), result.weights.query("cue == 'A'")
        yield {"targets": n_targets} | percentages(
            {
                "optimal rejected": result.tests.query("test == 'optimal'")["rejected"],
                "reliability covered": (sigma["low"] < 0.5) & (sigma["high"] > 0.5),
                "weight covered": (weight["low"] < 1 / 3) & (weight["high"] > 1 / 3),
                "weight said to change": weight["conflict_p_value"] < 0.05,
            }
        )


def flaws(rng, n_observers=4000):
    """One slip in the better of two cues (SDs 2 and 3), or settings in coarse steps, with 60 trials per condition."""
    warnings.simplefilter("ignore")
    for slip, step in [(0, 0), (5, 0), (8, 0), (337, 0), (0, 1), (0, 1.7), (0, 3)]:
        row = {"slip, in SDs": slip, "step": step}
        for strategy, test in (("best-cue", "benefit"), ("optimal", "optimal")):
            trials = cues.simulate_settings(
                {"A": 2, "V": 3}, strategy=strategy, n_observers=n_observers, random_state=rng
            )
            if slip:
                trials.loc[(trials.condition == "A") & (trials.block == 7), "response"] = 2 * slip
            if step:  # each observer's mean falls somewhere else between two steps
                trials["response"] = step * np.round(trials.response / step + rng.random(n_observers).repeat(180))
            tests = cues.analyze_settings(trials, **COLUMNS, n_simulations=399, random_state=rng).tests
            title = "best-cue observers credited" if test == "benefit" else "optimal observers rejected"
            row |= percentages({title: tests.loc[tests.test == test, "rejected"]})
        yield row


def choices(rng, nulls=("auto",), n_observers=4000, sizes=(90, 360), strategies=("optimal", "best-cue")):
    """Matched cues, 2% lapses and nine levels. The Wald test compares the log sigma with the better cue's."""
    protocol = Protocol("calibrated", 1000, 0.95)
    for n in sizes:
        for strategy in strategies:
            population = Population.checked(MATCHED, None, strategy, 0, 0)
            task, outcomes = ChoicesTask(default_levels(population.sigmas, 1), 1, 0.02), {null: [] for null in nulls}
            efficiencies = []
            for _ in range(n_observers):
                curves = Curves(task.counts(population.draw(rng), n, rng), None, 1)
                contrast = (np.eye(3)[2] - np.eye(3)[np.argmax(curves.reliability[:2])]) / curves.slope
                error = np.sqrt(contrast @ curves.covariance[1::2, 1::2] @ contrast)
                wald = np.log(curves.reliability[2] / curves.reliability[:2].max()) / 2 / error > stats.norm.ppf(0.95)
                estimates = curves.estimates(0, stats.norm.ppf(0.975))
                for null in nulls:
                    measured = measure_choices([([0, 1, 2], curves)], 3, null, protocol.n_simulations, rng)
                    tests = ObserverTests(population.design, measured, protocol)
                    covers = estimates["low"] < 1 < estimates["high"]
                    outcomes[null].append(judged(tests) | {"Wald benefit": wald, "interval covers": covers})
                efficiencies.append(tests.outcomes["optimal"].statistic)
            for null in nulls:
                row = {
                    "n": n,
                    "observer": strategy,
                    "null": null,
                    "median efficiency": round(np.median(efficiencies), 1),
                }
                yield row | percentages(outcomes[null])


def refits(rng):
    """The large-sample null against full refits, on the same observers."""
    return choices(rng, nulls=("auto", "refit"), n_observers=1000, sizes=(360,), strategies=("optimal",))


def groups(rng, n_experiments=1000):
    """The group's tests, for 12 observers with 60 settings per condition."""
    for ratio, spread in [(1.0, 0.0), (1.0, 0.3), (1.3, 0.0)]:
        rates = cues.power(
            {"A": ratio, "V": 1.0},
            n_trials=60,
            n_observers=12,
            spread=spread,
            strategies=["optimal", "best-cue"],
            n_experiments=n_experiments,
            random_state=rng,
        ).rates.set_index("strategy")
        yield {
            "SD ratio": ratio,
            "spread": spread,
            "optimal rejected": round(100 * rates.loc["optimal", "optimal_rejected"], 1),
            "false benefit": round(100 * rates.loc["best-cue", "benefit"], 1),
        }


def power(rng, n_experiments=4000):
    """Power without trimming, against the one-sided F test."""
    for ratio, n in [(1.0, 54), (1.5, 185), (2.0, 499)]:
        options = {"n_trials": n, "cutoff": None, "strategies": ["optimal"], "n_experiments": n_experiments}
        found = cues.power({"A": ratio, "V": 1.0}, **options, random_state=rng).power["power"].item()
        critical, gain = stats.f.isf(0.05, n - 1, n - 1), 1 + ratio**-2
        worse, better, both = rng.chisquare(n - 1, (3, 10**6)) * np.array([[ratio**2], [1], [1 / gain]])
        yield {"SD ratio": ratio, "n": n} | percentages(
            {
                "`cues.power`": [found],
                "F, better cue known": [stats.f.sf(critical / gain, n - 1, n - 1)],
                "F, better cue from the data": [np.mean(np.minimum(worse, better) / both > critical)],
            }
        )


TABLES = (settings, published, correlation, bootstrap, targets, flaws, choices, refits, groups, power)
