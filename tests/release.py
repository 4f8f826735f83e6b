"""What a release promises: its stored objects, and its public surface. All data are simulated.

``python tests/release.py FOLDER``, run in a checkout of that release, writes its fixtures. Never remake an old folder.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import pickle
import re
import shlex
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, psychometric, reliability
from cuewise.cli import _parser, main

MODULES = ["cuewise"] + [
    f"cuewise.{name}"
    for name in (
        "cli",
        "cues",
        "cues.theory",
        "learning",
        "logistic",
        "plot",
        "priors",
        "psychometric",
        "random",
        "reliability",
        "trials",
    )
]
X = pd.DataFrame({"a": np.arange(30) % 7 - 3.0, "b": np.arange(30) % 4 - 1.5})
Y = np.where(X.a + np.arange(30) % 5 > 2, "yes", "no")
SIGMAS, COLUMNS = {"A": 1, "V": 2}, {"response": "response", "condition": "condition", "observer": "observer"}
READ = "--response response --observer observer"
RUNS = {
    "settings": f"settings simulated-settings.csv {READ} --condition condition --target A=target_A V=target_V "
    "--block block --n-simulations 200",
    "choices": f"choices simulated-choices.csv {READ} --condition condition --stimulus stimulus --intervals 1 "
    "--n-simulations 200",
    "weights": f"weights simulated-weights.csv {READ} --features x1..x2 --block block --category category "
    "--ideal -2 2 --n-references 1",
    "power": "power --sigmas A=1 V=1 --n-trials 20 --n-experiments 3",
    "curves": f"curves simulated-choices.csv {READ} --condition condition --stimulus stimulus --contrast A V",
    "models": f"models simulated-models.csv {READ} --task choices --intervals 1 --condition condition "
    "--target A=A V=V --reported A --models fusion switching",
    "drift": f"drift simulated-weights.csv {READ} --features x1..x2 --ideal -2 2",
    "pilot": "power --pilot settings/record.json --n-trials 20 --n-experiments 3",
    "ridge": f"weights simulated-weights.csv {READ} --features x1..x2 --prior ridge --n-references 0",
}
# Columns that the changelog renames, by table.
RENAMED = {"fits": {"n_trials": "n"}}
# The stored fits have few trials and draws, to keep them small.
WARNINGS_OF_SHORT_FITS = "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:The Laplace"
KEPT_OUTPUTS = "record.json", "conditions.csv", "weights.csv", "thresholds.csv", "fits.csv"

ROW = np.arange(120)
TERMS = X.iloc[ROW % 30].reset_index(drop=True)
TERMS = TERMS.assign(g=ROW % 5, h=ROW % 2, size=ROW % 3, cued=ROW % 7 < 3, word=np.array(["p", "q", "r"])[ROW % 11 % 3])
FORMULAS = (
    "a * word + (1 + a | g)",
    "C(size) + I(size**2):b + (0 + cued | g)",
    "bs(a, df=4) + poly(b, 2) + (a || g) + (1 | g:h)",
    "0 + word + scale(a) + I((a > 0) + (b > 0))",
    "I(size^2) + b + b**2",
)


def renamed(table, columns):
    """Spell a released table's columns as they are today."""
    return [RENAMED.get(table, {}).get(column, column) for column in columns]


def trial_tables():
    design = {"n_observers": 2, "random_state": 0}
    task = learning.two_feature_task(n_trials=80, random_state=0)
    return {
        "settings": cues.simulate_settings(SIGMAS, n_trials=12, targets=[-9, 9], conflicts=[0, 2, 4], **design),
        "choices": cues.simulate_choices(SIGMAS, intervals=1, n_trials=45, **design),
        "weights": learning.simulate_observer(task, random_state=0).eval("block = 1 + trial % 2"),
        "models": cues.simulate_model(
            "fusion", SIGMAS, task="choices", reported="A", intervals=1, levels=[-2, 0, 2], n_repeats=6, random_state=0
        ),
    }


def one_of_each():
    """Every public class, with each kind of state that it can hold."""

    def classifier(prior=None, y=Y, **options):
        return BayesianLogisticClassifier(prior, n_draws=30, random_state=0, **options).fit(X, y)

    model = classifier(priors.Smooth(1, columns=["a"], others=priors.StudentT()), lapse="fit")
    task, tables = learning.two_feature_task(n_trials=30, random_state=0), trial_tables()
    options = COLUMNS | {"n_simulations": 200, "random_state": 0}
    return {
        "classifier": model,
        "probit": classifier(priors.Normal([1, 2]), link="probit", guess=0.25, intercept_prior=priors.StudentT(3)),
        "softmax": classifier(y=np.arange(30) % 3, fit_intercept=False),
        "multilevel": BayesianLogisticClassifier(
            priors.Ridge(), formula="center(a) * C(b > 0)", varying=[priors.Varying("g")], n_draws=30, random_state=0
        ).fit(X.assign(g=X.index % 3), Y),
        "ridge": priors.Ridge(2),
        "horseshoe": priors.Horseshoe(1),
        "varying": priors.Varying("g", slopes=["a"]),
        "gibbs": classifier(sampler="gibbs"),
        "unfitted": BayesianLogisticClassifier(priors.StudentT(1, df=3), n_draws=30, thin=2),
        "combiner": CueCombiner(prior=priors.Normal(3)).fit(X, X.a / 3 + 0.5),
        "known combiner": CueCombiner.from_reliabilities({"a": 1, "b": 2}, 0.3, prior=(1.0, 2.0)),
        "normal": priors.Normal(mean=[0, 1], covariance=np.eye(2) + 1),
        "student": priors.StudentT(2, df=3, autoscale=True),
        "smooth": priors.Smooth(2, length=1.5),
        "loo": model.loo(X, Y),
        "bootstrap": reliability.bootstrap(X.a, n_resamples=20, random_state=0),
        "task": task,
        "stimuli": learning.make_stimuli(2, size=4, random_state=0),
        "blocks": learning.analyze_blocks(
            task.trials,
            features=task.features,
            response="category",
            model=BayesianLogisticClassifier(n_draws=20),
            random_state=0,
        ),
        "cues": cues.analyze_settings(
            tables["settings"], **options, target={"A": "target_A", "V": "target_V"}, block="block"
        ),
        "choices": cues.analyze_choices(tables["choices"], **options, stimulus="stimulus", intervals=1),
        "curves": psychometric.fit_curves(tables["choices"], **COLUMNS, stimulus="stimulus", random_state=0),
        "reliabilities": cues.analyze_reliabilities(SIGMAS | {"A+V": 2.5}, n_trials=30, random_state=0),
        "models": cues.compare_models(
            cues.simulate_model("fusion", SIGMAS, levels=[-4, 0, 4], n_repeats=2, random_state=0),
            **COLUMNS,
            task="task",
            reported="reported",
            target={"A": "A", "V": "V"},
            models=["fusion", "switching"],
            random_state=0,
        ),
        "drift": learning.track_weights(
            tables["weights"], features=["x1", "x2"], response="response", ideal=[-1, 1], random_state=0
        ),
        "ordered": classifier(y=np.arange(30) % 3, ordered=[0, 1, 2, 3]),
        "window": psychometric.fit_curves(
            psychometric.simulate_curves(shape="window", width=3, random_state=0),
            **COLUMNS,
            stimulus="stimulus",
            shape="window",
        ),
        "ratings": psychometric.fit_ratings(
            psychometric.simulate_ratings(random_state=0), **COLUMNS, category="category"
        ),
        "power": cues.power({"A": 1, "V": 1}, n_trials=20, n_experiments=3, random_state=0),
    }


def other_states():
    """The rarer states, which take too long to make in every test."""

    def classifier(prior=None, **options):
        return BayesianLogisticClassifier(prior, n_chains=2, n_draws=10, random_state=0, **options)

    y, columns = Y[ROW % 30], {"response": "response", "observer": "observer"}
    found = {f"formula {formula}": classifier(formula=formula).fit(TERMS, y) for formula in FORMULAS}
    gaps = X.mask(X.index.to_numpy()[:, None] % [5, 7] == 1)
    three = learning.simulate_observer(learning.two_feature_task(n_trials=90, random_state=0), random_state=0)
    curves = psychometric.simulate_curves({"a": 0, "b": 1}, n_observers=3, n_trials=40, random_state=0)
    points = cues.simulate_settings(SIGMAS, dimensions=2, n_trials=12, random_state=0)
    models = cues.compare_models(
        trial_tables()["models"],
        **COLUMNS,
        task="choices",
        intervals=1,
        reported="A",
        target={"A": "A", "V": "V"},
        models=["fusion", "segregation"],
        random_state=0,
    )
    models.recovery(2, random_state=0)
    return found | {
        "default": classifier().fit(X, Y),
        "counts": classifier().fit(X, X.index % 4, n_trials=4),
        "class weights": classifier(class_weight="balanced", sampler="laplace").fit(X, Y),
        "fitted horseshoe": classifier(priors.Horseshoe()).fit(X, Y),
        "formula-free slopes": classifier(varying=[priors.Varying("g", slopes=["a"])]).fit(TERMS[["a", "g"]], y),
        "plain combiner": CueCombiner().fit(gaps, X.a / 3),
        "trimmed combiner": CueCombiner(covariance="trimmed", fit_bias=True).fit(X),
        "pooled blocks": learning.analyze_blocks(
            three.assign(observer=three.trial % 3),
            **columns,
            features=["x1", "x2"],
            pool=True,
            model=classifier(),
            random_state=0,
        ),
        "pooled curves": psychometric.fit_curves(curves, **COLUMNS, stimulus="stimulus", pool=True, random_state=0),
        "points": cues.analyze_settings(
            points, **COLUMNS | {"response": ["response_x", "response_y"]}, n_simulations=200, random_state=0
        ),
        "recovered models": models,
    }


def rows_for(name):
    """Give rows that the classifier of this name can predict, with a group that it never saw."""
    if name.startswith("formula"):
        return TERMS[["a", "g"] if name == "formula-free slopes" else TERMS.columns].assign(g=ROW % 6)
    return X.assign(g=X.index % 4) if name == "multilevel" else X


def readings(stored):
    """Numbers that each object gives through its public face."""
    found = {
        "classifier loo": stored["classifier"].loo(X, Y).pointwise.weight,
        "loo": stored["loo"].pointwise[["elpd", "p_loo", "pareto_k", "weight"]],
        "bootstrap": stored["bootstrap"].distribution,
        "task": stored["task"].trials,
        "stimuli": stored["stimuli"].to_images([1, 2]),
        "blocks draws": stored["blocks"].draws(),
    }
    for name, one in stored.items():
        if hasattr(one, "coef_"):
            found[name] = one.predict_proba(rows_for(name))
            found[f"{name} summary"] = one.summary(levels=True)[["mean", "sd", "low", "high"]]
        if hasattr(one, "weights_"):
            found[name], found[f"{name} sd"] = one.predict(X, return_std=True)
        for title, table in one.tables().items() if hasattr(one, "tables") else ():
            found |= {f"{name} {title} {column}": values for column, values in table.select_dtypes("number").items()}
    return {name: np.asarray(values, dtype=float) for name, values in found.items()}


def public_objects():
    """Yield each public name, with its object: the modules' exports, and the classes' own members."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", (value := getattr(module, name))
            owners = [cls for cls in getattr(value, "__mro__", ()) if cls.__module__.startswith("cuewise")]
            for member in sorted({key for cls in owners for key in dir(cls) if not key.startswith("_")}):
                if any(member in vars(cls) for cls in owners) and not member.endswith("_request"):
                    yield f"{module.__name__}.{name}.{member}", getattr(value, member)


def parameters(value):
    if not callable(value):
        return []
    found = inspect.signature(value).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def flags():
    """Give each command's flags, with what they take."""
    (commands,) = (action.choices for action in _parser.build()._actions if action.dest == "command")
    return {
        f"{name} {spelling}": {
            "dest": flag.dest,
            "nargs": flag.nargs,
            "required": flag.required,
            "choices": flag.choices and list(flag.choices),
        }
        for name, command in commands.items()
        for flag in command._actions
        for spelling in flag.option_strings or [flag.dest]
    }


def columns(made):
    """Give the columns of every table, and the public attributes of every object."""
    tables = trial_tables()
    tables |= {
        "summary": made["classifier"].summary(),
        "loo": made["loo"].pointwise,
        "combiner bootstrap": made["combiner"].bootstrap(X, X.a / 3, n_resamples=5, random_state=0),
        "dot products": made["blocks"].dot_products([1, 1]),
        "double pass": learning.double_pass(X.assign(y=Y, id=X.index // 2), response="y", stimulus="id"),
    }
    found = {name: list(table) for name, table in tables.items()}
    for name, one in made.items():
        found[f"{name} attributes"] = sorted(key for key in vars(one) if not key.startswith("_"))
        for field in dataclasses.fields(one) if dataclasses.is_dataclass(one) else ():
            if isinstance(value := getattr(one, field.name), pd.DataFrame | dict) and field.name[0] != "_":
                found[f"{name}.{field.name}"] = list(map(str, value))
        if hasattr(one, "sampler_stats_"):
            found[f"{name}.sampler_stats_"] = list(one.sampler_stats_)
    return found


def files_in(folder):
    """Give each file's name, with a table's columns or a record's keys."""
    readers = {".csv": pd.read_csv, ".json": lambda path: json.loads(path.read_text())}
    return {path.name: list(readers.get(path.suffix, lambda _: [])(path)) for path in sorted(folder.iterdir())}


def manual_pages(root, pattern="*.md"):
    return sorted((root / "docs").rglob(pattern))


def samples(root):
    """Give the code samples of each page of a checkout's manual, as (language, code)."""
    found = {}
    for page in [root / "README.md", *manual_pages(root)]:
        own = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text("utf-8"))
        if own:
            found[page.relative_to(root).as_posix()] = [list(sample) for sample in own]
    return found


def store(folder):
    folder.mkdir()
    made = one_of_each()
    everything = made | other_states()
    (folder / "objects.pickle").write_bytes(pickle.dumps(everything))
    np.savez_compressed(folder / "readings.npz", **readings(everything))
    methods = {name: one.methods() for name, one in everything.items() if hasattr(one, "methods")}
    for name, content in {"methods": methods, "samples": samples(Path(__file__).parents[1])}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
    for name, table in trial_tables().items():
        table.round(3).to_csv(folder / f"simulated-{name}.csv", index=False)
    outputs = {}
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        for name, line in RUNS.items():
            main(shlex.split(f"{line} --seed 1 --out {name}"))
            outputs[name] = files_in(Path(name))
            for path in Path(name).iterdir():
                if path.name not in KEPT_OUTPUTS:
                    path.unlink()
        with tempfile.TemporaryDirectory() as demo:
            main(["demo", "--out", demo])
            outputs["demo"] = files_in(Path(demo))
            Path("demo").mkdir()
            Path("demo/record.json").write_bytes(Path(demo, "record.json").read_bytes())
    surface = {
        "names": {name: parameters(value) for name, value in public_objects()},
        "flags": flags(),
        "columns": columns(made),
        "outputs": outputs,
    }
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for title, part in surface.items()
    )
    (folder / "surface.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    store(parser.parse_args().folder.resolve())
