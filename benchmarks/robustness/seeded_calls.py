"""The calls that `same_results.py` records. Each group gives its calls by name, and each call its results by name."""

import contextlib
import hashlib
import io
import os
import pickle
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import cuewise
from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, psychometric, reliability
from cuewise.cli import main

SIGMAS = {"A": 1.0, "V": 1.5}
NAMED = {"response": "response", "condition": "condition", "observer": "observer"}
FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


def public(name):
    return pd.read_csv(Path(os.environ["CUEWISE_DATA"], f"{name}.csv"))


def numbered(simulate, *arguments, **options):
    """Simulate trials whose observers are numbered from 1."""
    trials = simulate(*arguments, **options)
    return trials.assign(observer=1 + trials["observer"].factorize()[0])


def spoilt(trials):
    """Shuffle the rows, and blank some responses and some observers."""
    trials = trials.sample(frac=1, random_state=0, ignore_index=True)
    return trials.assign(
        response=trials["response"].mask(trials.index % 37 == 0), observer=trials["observer"].mask(trials.index == 5)
    )


def everything_in(result):
    tables = {name: value for name, value in vars(result).items() if isinstance(value, pd.DataFrame) and name[0] != "_"}
    options = {f"option {name}": repr(value) for name, value in result.options.items()}
    words = {"summary": result.summary(), "methods": result.methods(), "repr": repr(result)}
    return tables | result.tables() | options | words | {"table names": " ".join(result.tables())}


def analysed(function, trials, more=None, **options):
    """`more` takes the result, and gives further tables."""

    def call():
        result = function(trials, **options, random_state=0)
        return everything_in(result) | (more(result) if more else {})

    return call


def classifier():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, (300, 4)), columns=list("abcd"))
    y, three = X.a - X.b > rng.logistic(size=300), rng.integers(3, size=300)
    table = X.assign(g=rng.integers(12, size=300), h=rng.integers(4, size=300), w=rng.choice(list("pqr"), 300), y=y)
    wide, tall = rng.normal(size=(40, 90)), rng.normal(size=(1500, 50))
    thin = sparse.random_array((3000, 60), density=0.03, format="csr", rng=rng)
    dummies = pd.get_dummies(table[["a", "w"]], dtype=float).assign(ab=X.a * X.b, b=X.b)

    def fitted(rows, labels, prior=None, *, with_loo=False, **options):
        def call():
            model = BayesianLogisticClassifier(prior, **{"n_draws": 200} | options, random_state=0).fit(rows, labels)
            found = {"draws": model.coef_draws_, "summary": model.summary(levels=True), "stats": model.sampler_stats_}
            found |= {"probabilities": model.predict_proba(rows), "prior": repr(model.prior_)}
            return found | ({"loo": model.loo(rows, labels).pointwise} if with_loo else {})

        return call

    return {
        "default": fitted(X, y, with_loo=True),
        "normal": fitted(X, y, priors.Normal(2), with_loo=True),
        "dummies and products": fitted(dummies, y),
        "separable": fitted(X, X.a > X.b),
        "frames": fitted(tall, tall[:, 0] > rng.logistic(size=1500), n_jobs=2),
        "probit": fitted(X, y, link="probit", with_loo=True),
        "lapse": fitted(X, y, lapse="fit"),
        "guess": fitted(X, y | (three == 0), guess=0.25, lapse=0.02),
        "softmax": fitted(X, three, with_loo=True),
        "student": fitted(X, y, priors.StudentT()),
        "ridge": fitted(X, y, priors.Ridge()),
        "horseshoe": fitted(X, y, priors.Horseshoe()),
        "smooth": fitted(tall[:400, :16], tall[:400, :4].sum(axis=1) > 0, priors.Smooth((4, 4))),
        "gibbs": fitted(X, y, priors.Normal(2), sampler="gibbs"),
        "laplace": fitted(X, y, sampler="laplace", class_weight="balanced"),
        "own warm-up": fitted(X, y, n_warmup=150, thin=2),
        "wide": fitted(wide, y[:40], priors.Normal(0.3)),
        "wide default": fitted(wide, y[:40]),
        "sparse": fitted(thin, thin @ np.ones(60) > rng.logistic(size=3000)),
        "slopes": fitted(table, y, formula="a * w + (1 + b | g)", with_loo=True),
        "small groupings": fitted(table, y, formula="poly(a, 2) + I(b**2) + (1 | g) + (1 | h)"),
        "varying": fitted(table[["a", "h"]], three, varying=[priors.Varying("h")]),
    }


def combiner():
    forecasts = public("electricity").drop(columns="month")
    X, y = forecasts.drop(columns="Actual"), forecasts["Actual"]
    gaps = X.mask(np.arange(X.size).reshape(X.shape) % 11 == 0)

    def fitted(rows, truth, **options):
        def call():
            model = CueCombiner(**options).fit(rows, truth)
            found = {"weights": model.weights_, "predictions": model.predict(rows, return_std=True)}
            return found | {"bootstrap": model.bootstrap(rows, truth, n_resamples=20, random_state=0)}

        return call

    return {
        "default": fitted(X, y),
        "blanks": fitted(gaps, y, fit_bias=True),
        "no truth": fitted(X, None, covariance="trimmed"),
        "reliability": lambda: {"draws": reliability.bootstrap(y, n_resamples=50, random_state=0).distribution},
    }


def curves():
    made = partial(numbered, psychometric.simulate_curves, {"a": 0, "b": 1}, n_observers=4, random_state=0)
    trials, fit = spoilt(made()), partial(analysed, psychometric.fit_curves)
    flawed = made().query("not (observer == 2 and condition == 'b' and stimulus > -0.5)")
    flawed = flawed.assign(stimulus=flawed["stimulus"].mask(flawed["observer"].eq(3) & flawed["condition"].eq("a"), 1))
    cueing = public("cueing").query("observer < 5")
    scored = {"response": "correct", "n_trials": "n", "stimulus": "tilt", "condition": "cue", "observer": "observer"}

    def more(result):
        contrast = partial(result.contrast, *result.parameters["condition"].unique()[:2])
        return {"predict": result.predict(), "contrast": contrast(), "ratio": contrast(measure="jnd", ratio=True)}

    return {
        "spoilt": fit(trials, more, **NAMED, stimulus="stimulus"),
        "flawed": fit(flawed, more, **NAMED, stimulus="stimulus"),
        "pooled": fit(flawed, more, **NAMED, stimulus="stimulus", pool=True),
        "one": fit(
            made(),
            response="response",
            stimulus="stimulus",
            shape="logistic",
            overdispersion=True,
            lapse=0,
            observer=False,
        ),
        "unreached": fit(made(), lambda r: {"at": r.thresholds(0.9999)}, **NAMED, stimulus="stimulus"),
        "weibull": fit(cueing, more, **scored, shape="gumbel", log=True, guess=0.5),
        "scored": fit(cueing, **scored),
        "nothing": fit(made().assign(stimulus=1), **NAMED, stimulus="stimulus"),
    }


def settings():
    made = partial(numbered, cues.simulate_settings, SIGMAS, n_observers=4, random_state=0)
    fit = partial(analysed, cues.analyze_settings, n_simulations=300)
    by_cue = {"A": "target_A", "V": "target_V"}
    conflicts = made(targets=[-9, 0, 9], conflicts=[0, 2, 4], slope=0.9).eval("team = observer % 2")
    coarse = made().assign(response=lambda t: t["response"].round().mask(t.index == 3, 750))
    growing = made(targets=[2, 5, 9, 14], noise_growth=0.5).query("condition != 'A' or target < 14")
    partial_data = made().query("not (observer == 1 and condition == 'A')")
    points = made(dimensions=2, elongation=2)
    headings = {"combined": {"combined": ("visual", "inertial")}, "period": 360, "response": "response_deg"}
    headings["target"] = {"visual": "visual_deg", "inertial": "inertial_deg"}
    two = {"combined": {"A+V": ("A", "V"), "B+V": ("B", "V")}, "n_observers": 4, "random_state": 0}

    def more(result):
        return {"contrast": result.contrast("A+V", "A"), "groups": result.contrast("A+V", between="team")}

    return {
        "conflicts": fit(spoilt(conflicts), more, **NAMED, target=by_cue, block="block", practice_blocks=1),
        "limit": fit(conflicts, **NAMED, target=by_cue, max_conflict=2, bias="smooth", bias_by="team"),
        "coarse and wild": fit(coarse, **NAMED),
        "published": fit(coarse, **NAMED, protocol="published"),
        "growing": fit(growing, **NAMED, target="target"),
        "partial": fit(partial_data, **NAMED),
        "one": fit(made(), response="response", condition="condition", observer=False),
        "untested": fit(made(), **NAMED, combined={}),
        "two combinations": fit(
            cues.simulate_settings(SIGMAS | {"B": 2}, **two), lambda r: {"c": r.contrast("A+V", "B+V")}, **NAMED
        ),
        "points": fit(points, **NAMED | {"response": ["response_x", "response_y"]}, anisotropic=True),
        "headings": fit(public("heading-reports").query("observer < 3"), **NAMED | headings),
        "reliabilities": analysed(
            cues.analyze_reliabilities, {"p": SIGMAS | {"A+V": 2}, "q": SIGMAS, "r": SIGMAS | {"A+V": 3}}, n_trials=40
        ),
    }


def choices():
    made = partial(numbered, cues.simulate_choices, SIGMAS, intervals=1, n_observers=3, random_state=0)
    fit = partial(analysed, cues.analyze_choices, intervals=1, n_simulations=300)
    by_cue = {"A": "stimulus_A", "V": "stimulus_V"}
    flat = made().assign(response=lambda t: t["response"].mask(t["observer"].eq(1) & t["condition"].eq("A"), 1))
    real = {"response": "right", "stimulus": "heading", "condition": ["condition", "coherence"], "observer": "observer"}
    real["combined"] = {("combined", c): (("visual", c), ("vestibular", 0)) for c in (0.25, 0.7)}
    return {
        "conflicts": fit(spoilt(made(conflicts=[-1, 0, 1])), **NAMED, stimulus=by_cue),
        "flat": fit(flat, **NAMED, stimulus="stimulus", lapse="separate"),
        "few": fit(made(n_trials=30), **NAMED, stimulus="stimulus", lapse=0.02),
        "scores": fit(made(guess=0.5), **NAMED, stimulus="stimulus", guess=0.5),
        "scores without guess": fit(made(guess=0.5), **NAMED, stimulus="stimulus"),
        "headings": fit(public("heading-choices").query("observer in ['a', 'b']"), **real, lapse=0),
    }


def models():
    made = partial(
        numbered, cues.simulate_model, sigmas={"A": 6, "V": 3}, levels=[-10, 0, 10], n_repeats=6, random_state=0
    )
    columns = NAMED | {"task": "task", "target": {"A": "A", "V": "V"}, "n_starts": 4, "n_folds": 2}
    fit = partial(analysed, cues.compare_models, **columns)
    group = made("averaging", n_observers=3)
    group = group[(group["observer"] != 3) | (group.index % 20 == 0)]
    narrow = made("fusion", parameters={"prior_sd": 1.5}, n_repeats=20)

    def recovered(result):
        return {"matrix": result.recovery(2, random_state=0), "after": result.summary(), "rows": result.recovered}

    return {
        "settings": fit(spoilt(group), reported="reported", models=["fusion", "switching", "averaging"], n_jobs=2),
        "narrow": fit(narrow, recovered, reported="reported", models=["fusion", "segregation"]),
        "choices": fit(made("selection", task="choices", reported="A"), intervals=1, fixed={"lapse": 0.02}),
        "unity": fit(made("criterion", task="unity"), score="cv", noise_growth="eccentricity"),
    }


def power():
    pilot = cues.analyze_settings(
        cues.simulate_settings(SIGMAS, n_observers=3, random_state=0), **NAMED, n_simulations=200, random_state=0
    )
    fit = partial(analysed, cues.power, n_experiments=6, n_simulations=200)
    return {
        "batched": fit(SIGMAS, n_trials=[30, 60], n_observers=[1, 3], n_jobs=2),
        "pilot": fit(pilot, n_trials=20, conflicts=[0, 1], strategies=["optimal"]),
        "choices": fit(SIGMAS, task="choices", intervals=2, n_trials=90, strategies=["optimal", "best-cue"]),
        "points": fit({"A": 1, "V": 30}, n_trials=20, dimensions=2, strategies=["optimal"]),
    }


def _learners():
    task = learning.two_feature_task(n_trials=480, random_state=0)
    trials = learning.simulate_observer(task, random_state=0)
    return trials.eval("observer = 1 + trial % 3").eval("block = 1 + trial // 3 % 2")


def blocks():
    trials, short = _learners(), BayesianLogisticClassifier(n_draws=200)
    columns = {"features": ["x1", "x2"], "response": "response", "observer": "observer", "block": "block"}
    fit = partial(analysed, learning.analyze_blocks, n_references=1)
    flawed = trials.assign(response=trials["response"].mask(trials["observer"].eq(2) & trials["block"].eq(1), 1))
    flawed = flawed.assign(x1=flawed["x1"].mask(flawed["observer"].eq(3), 0))
    voice = public("voice").query("participant == 1 and block == 1")
    paired = {"features": ["g1", "g2", "g3"], "response": "response", "interval": "interval", "trial": "trial"}
    twice = trials.assign(stimulus=trials["trial"] // 6)

    def more(result):
        return {"dot products": result.dot_products([1, 1]), "draws": result.draws(observer=1, block=2)}

    return {
        "spoilt": fit(spoilt(trials), more, **columns, ideal=[-1, 2], category="category", n_jobs=2),
        "flawed": fit(flawed, more, **columns, ideal=[-1, 2], model=short),
        "pooled": fit(trials, more, **columns, pool=True, model=short),
        "intervals": fit(voice, **paired, covariates=["g4"], model=BayesianLogisticClassifier(priors.Horseshoe())),
        "double pass": lambda: {
            "table": learning.double_pass(twice, response="response", stimulus="stimulus", observer="observer")
        },
    }


def drift():
    trials = numbered(
        learning.simulate_drift, {"a": 1, "b": -1}, n_trials=100, n_sessions=2, n_observers=3, random_state=0
    )
    columns = {"features": ["a", "b"], "response": "response", "observer": "observer", "session": "session"}
    fit = partial(analysed, learning.track_weights)
    flawed = trials.assign(response=trials["response"].mask(trials["observer"] == 2, 1), a=trials["a"] + 9)
    blanks = trials.assign(response=trials["response"].mask(trials.index % 17 == 0), category=trials["a"] > 0)
    rat = public("rat").iloc[:1500]
    return {
        "ideal": fit(trials, **columns, ideal=[1, -2], changes=[50], n_jobs=2),
        "history": fit(blanks, **columns, history=["choice", "stimulus", "reward"], category="category"),
        "flawed": fit(flawed, **columns, step_sd={"b": 0}),
        "rat": fit(rat, features=["s1", "s2"], response="choice", session="session"),
    }


def _page(path):
    """Give a page's text, with a digest in place of each embedded file."""
    text = Path(path).read_text(encoding="utf-8")
    text = re.sub(r'"data:[^"]*"', lambda found: hashlib.sha256(found[0].encode()).hexdigest()[:8], text)
    return dict(enumerate(re.split(r"(?=<h2|<figure|<table)", text)))


def commands():
    read = "--response response --observer observer"
    cue_flags = f"{read} --condition condition --n-simulations 200"
    lines = {
        "settings": f"simulated-settings.csv {cue_flags} --target A=target_A V=target_V --block block --contrast A V",
        "choices": f"simulated-choices.csv {cue_flags} --stimulus stimulus --intervals 1",
        "curves": f"simulated-choices.csv {read} --condition condition --stimulus stimulus --contrast A V",
        "weights": f"simulated-weights.csv {read} --features x1..x2 --block block --category category --ideal -2 2 "
        "--n-references 1 --shape 1 2",
        "drift": f"simulated-weights.csv {read} --features x1..x2 --ideal -2 2 --step-sd x1=0.01",
        "models": f"simulated-models.csv {read} --task choices --intervals 1 --condition condition --target A=A V=V "
        "--reported A --models fusion switching --recovery 2",
        "power": "--sigmas A=1 V=1 --n-trials 20 --n-experiments 3",
    }

    def run(command):
        printed = io.StringIO()
        with tempfile.TemporaryDirectory() as out, contextlib.chdir(FIXTURES / "8f4d5bd"):
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                main([command, *lines[command].split(), "--seed", "1", "--out", out])
                with contextlib.suppress(SystemExit):
                    main([command, "--help"])
            files = sorted(Path(out).iterdir())
            found = {file.name: file.read_text(encoding="utf-8") for file in files if file.suffix in (".csv", ".txt")}
            found |= {f"page {place}": text for place, text in _page(Path(out, "report.html")).items()}
            return found | {"files": " ".join(f.name for f in files), "printed": printed.getvalue().replace(out, "")}

    return {command: partial(run, command) for command in lines}


def stored():
    """What the releases stored, as this code opens it."""
    found = {}
    for path in sorted(FIXTURES.glob("*/objects.pickle")):
        for name, result in pickle.loads(path.read_bytes()).items():
            if hasattr(result, "tables"):
                found[f"{path.parent.name} {name}"] = partial(everything_in, result)
    return found


def files():
    def read(path):
        return {"table": cuewise.read_trials(path)}

    folder = Path(os.environ["CUEWISE_DATA"])
    return {path.name: partial(read, path) for path in sorted(folder.glob("*.csv")) if path.stat().st_size < 2e6}


_ALL = classifier, combiner, curves, settings, choices, models, power, blocks, drift, commands, stored, files
GROUPS = {group.__name__: group for group in _ALL}
