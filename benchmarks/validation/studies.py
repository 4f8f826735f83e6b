"""The tables of docs/validation/studies.md, which `make validate` writes. Every observer is simulated.

A cell analyses a pool of observers once, and draws its groups from the pool, because an observer's own results hardly
depend on the others.
"""

import warnings
from collections import defaultdict
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd

from cuewise import cues
from cuewise._analysis.measures import Names
from cuewise.cues._choices import observer as choices
from cuewise.cues._result import group_rows as group

SIGMAS, SPREAD = np.array([1.0, 1.4, 1.4]), 0.3
CUES, COMBINED = ("A", "V1", "V2"), {"A+V1": ("A", "V1"), "A+V2": ("A", "V2")}
CONFLICTS = [-2, -1, 1, 2]
COLUMNS = {"condition": "condition", "observer": "observer"}
CELLS = [
    (task, n, in_conflict)
    for task, sizes in {"settings": (10, 60), "points": (10, 60), "anisotropic": (10, 60), "choices": (60, 360)}.items()
    for n, in_conflict in product(sizes, (False, True))
]
_TABLES = "observers", "conditions", "combinations", "weights", "conflicts"
_ALIKE = 20  # observers who are simulated in one call, with the same SDs


def analysed_pool(task, n, in_conflict, strategy, size, rng):
    """Give the result, and each observer's true SDs."""
    truths = SIGMAS * np.exp(SPREAD * rng.standard_normal((size // _ALIKE // 2, 3)))
    truths = np.vstack([truths, truths[:, [0, 2, 1]]])  # so that the two combinations are alike in the pool itself
    design = {"combined": COMBINED, "strategy": strategy, "n_trials": n, "conflicts": CONFLICTS if in_conflict else 0}
    options = COLUMNS | {"n_simulations": 399, "random_state": rng}
    if task == "choices":
        simulate, analyze, column = cues.simulate_choices, cues.analyze_choices, "stimulus"
        design["intervals"] = options["intervals"] = 1
    else:
        simulate, analyze, column = cues.simulate_settings, cues.analyze_settings, "target"
    options["response"], options[column] = (
        "response",
        {cue: f"{column}_{cue}" if in_conflict else column for cue in CUES},
    )
    if task in ("points", "anisotropic"):
        options["anisotropic"] = task == "anisotropic"
        design |= {"dimensions": 2, "elongation": 2, "anisotropic": task == "anisotropic" and strategy == "optimal"}
        options["response"] = ["response_x", "response_y"]
        options[column] = {cue: [name, 0] for cue, name in options[column].items()}
    elif task == "settings" and n > 10:
        design["targets"] = [-4, 0, 4, 8]
    parts = [
        simulate(dict(zip(CUES, own, strict=True)), n_observers=_ALIKE, random_state=rng, **design) for own in truths
    ]
    numbers = np.arange(size).repeat(len(parts[0]) // _ALIKE)
    return analyze(pd.concat(parts, ignore_index=True).assign(observer=numbers), **options), truths.repeat(
        _ALIKE, axis=0
    )


def covers(table, name, truth):
    return (table[f"{name}_low"] < truth) & (truth < table[f"{name}_high"])


def true_reliabilities(task, truths):
    """Give [observer, cue, axis]. With one weight for each cue, only the sum over the axes counts."""
    shares = np.array([[0.8, 0.2], [0.2, 0.8], [0.8, 0.2]]) if task == "anisotropic" else np.ones((3, 1))
    return 1 / (truths[:, :, None] ** 2 * shares)


def individuals(task, optimal, best, truths):
    """`optimal` and `best` are the results of those observers, and `truths` their SDs."""
    first, rival = (result.combinations.query("condition == 'A+V1'") for result in (optimal, best))
    reliabilities = true_reliabilities(task, truths[1])[rival["observer"], :2]
    efficiency = 100 * (1 / reliabilities.sum(axis=1)).sum(axis=1) / truths[1][rival["observer"], :2].min(axis=1) ** 2
    rows = optimal.observers.query("verdict != 'flagged'")
    sizes = optimal.conflict_sigmas.query("condition == 'A+V1' and conflict == 2")
    variance = (1 / true_reliabilities(task, truths[0])[sizes["observer"], :2].sum(axis=1)).sum(axis=1)
    p_values = {
        "optimal": first["optimal_p_value"],
        "benefit": rival["benefit_p_value"],
        "worse": rival["worse_p_value"],
        "agree": rows["agreement_p_value"],
        "SD grows": optimal.conditions.get("growth_p_value", pd.Series()),
        "noise grows": rows.get("noise_growth_p_value", pd.Series()),
    }
    return {name: (values.dropna() <= 0.05).mean() for name, values in p_values.items()} | {
        "efficiency covered": covers(rival, "efficiency", efficiency).mean(),
        "SD at a conflict covered": covers(sizes, "sigma", variance**0.5).mean(),
        "clash": (covers(rival, "efficiency", 100) == (rival["optimal_p_value"] <= 0.05)).mean(),
        "estimate too low": (rows["efficiency_unbiased"] < 100).mean(),
    }


def rows_by_observer(result, names):
    found = defaultdict(lambda: defaultdict(list))
    for name in names:
        for row in getattr(result, name).to_dict("records"):
            found[row["observer"]][name].append(row)
    return [found[observer] for observer in result.observers["observer"]]


def group_tables(pool, members):
    tables = {name: [row for i in members for row in pool[i][name]] for name in _TABLES}
    return group.group_rows(tables, COMBINED, Names(), 0.05)


def groups(task, optimal, best, truths, size, n_groups, rng):
    pools, outcomes = [rows_by_observer(optimal, _TABLES), rows_by_observer(best, ["combinations"])], defaultdict(list)
    reliabilities = true_reliabilities(task, truths[0])[:, :2, 0]
    sigma, weight = np.exp(np.log(truths[0][:, 0]).mean()), np.mean(reliabilities[:, 0] / reliabilities.sum(axis=1))
    for _ in range(n_groups):
        members = rng.choice(len(pools[0]), size, replace=False)
        found, rival = (group_tables(pool, members) for pool in pools)
        p_values = {}
        for row in found["group_combinations"][:1]:
            p_values["optimal"] = row["optimal_p_value"]
        for row in rival["group_combinations"][:1]:
            p_values |= {"benefit": row["benefit_p_value"], "worse": row["worse_p_value"]}
        for row in found["group_weights"][:1]:
            p_values["weight"] = row["p_value"]
            outcomes["weight covered"].append(covers(row, "observed", weight))
        checks = {row["check"]: row.get("p_value", np.nan) for row in found["group_checks"]}
        p_values |= {title: checks.get(check, np.nan) for title, check in CHECKS.items()}
        if task == "anisotropic":  # its two combinations have cues of different shapes, and so different weights
            del p_values["weights differ"]
        outcomes["SD covered"].append(covers(found["group_conditions"][0], "sigma", sigma))
        for name, p_value in p_values.items():
            outcomes[name] += [] if np.isnan(p_value) else [p_value < 0.05]
    names = "optimal", "benefit", "worse", "weight", *CHECKS, "SD covered", "weight covered"
    return {name: np.mean(outcomes[name]) if outcomes[name] else np.nan for name in names}


CHECKS = {
    "agree": group.AGREEMENT,
    "weights differ": group.WEIGHTS_DIFFER,
    "SD grows": group.SIGMA_GROWS,
    "weight changes": group.WEIGHT_CHANGES,
    "noise grows": group.NOISE_GROWS,
}


def cell(index, pool_size=1000, n_groups=500):
    """Give one design's row for single observers, and its rows for groups."""
    warnings.simplefilter("ignore")
    # The check of fit takes most of the time, and has no part here.
    patch = mock.patch.object(choices, "_FIT_SIMULATIONS", 1)
    (task, n, in_conflict), rng = CELLS[index], np.random.default_rng(index)
    with patch:
        pools = [analysed_pool(task, n, in_conflict, strategy, pool_size, rng) for strategy in ("optimal", "best-cue")]
    (optimal, best), truths = zip(*pools, strict=True)
    design = {"task": task, "n": n, "conflicts": "yes" if in_conflict else "no"}

    def rounded(rates):
        return {name: "" if np.isnan(rate) else round(100 * rate, 1) for name, rate in rates.items()}

    return {
        "observers": [design | rounded(individuals(task, optimal, best, truths))],
        "study-groups": [
            design | {"observers": size} | rounded(groups(task, optimal, best, truths, size, n_groups, rng))
            for size in (6, 20)
        ],
    }
