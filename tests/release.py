"""What a release promises: its stored objects, and its public surface. All data are simulated.

``python tests/release.py FOLDER``, run with that release installed, writes its fixtures. Never remake an old folder.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import pickle
import shlex
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cuewise
from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, reliability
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
}


def trial_tables():
    design = {"n_observers": 2, "random_state": 0}
    task = learning.two_feature_task(n_trials=80, random_state=0)
    return {
        "settings": cues.simulate_settings(SIGMAS, n_trials=12, targets=[-9, 9], conflicts=[0, 2, 4], **design),
        "choices": cues.simulate_choices(SIGMAS, intervals=1, n_trials=45, **design),
        "weights": learning.simulate_observer(task, random_state=0).eval("block = 1 + trial % 2"),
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
        "curves": cuewise.psychometric.fit_curves(tables["choices"], **COLUMNS, stimulus="stimulus", random_state=0),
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
        "power": cues.power({"A": 1, "V": 1}, n_trials=20, n_experiments=3, random_state=0),
    }


def readings(stored):
    """Numbers that each object gives through its public face."""
    found = {
        "classifier loo": stored["classifier"].loo(X, Y).pointwise.weight,
        "loo": stored["loo"].pointwise,
        "bootstrap": stored["bootstrap"].distribution,
        "task": stored["task"].trials,
        "stimuli": stored["stimuli"].to_images([1, 2]),
        "blocks draws": stored["blocks"].draws(),
    }
    for name, one in stored.items():
        if hasattr(one, "coef_"):
            found[name] = one.predict_proba(X.assign(g=X.index % 4) if name == "multilevel" else X)
        if hasattr(one, "weights_"):
            found[name] = one.predict(X)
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


def store(folder):
    folder.mkdir()
    made = one_of_each()
    (folder / "objects.pickle").write_bytes(pickle.dumps(made))
    np.savez_compressed(folder / "readings.npz", **readings(made))
    for name, table in trial_tables().items():
        table.round(3).to_csv(folder / f"simulated-{name}.csv", index=False)
    outputs = {}
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        for name, line in RUNS.items():
            main(shlex.split(f"{line} --seed 1 --out {name}"))
            outputs[name] = files_in(Path(name))
            for path in Path(name).iterdir():
                if path.name not in ("record.json", "conditions.csv", "weights.csv"):
                    path.unlink()
        with tempfile.TemporaryDirectory() as demo:
            main(["demo", "--out", demo])
            outputs["demo"] = files_in(Path(demo))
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
