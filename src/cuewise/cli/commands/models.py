"""`cuewise models`: rival models of what observers do with cues in conflict."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed

_BY_TASK = ("response", "positive", "missed")


def add_flags(command: argparse.ArgumentParser) -> None:
    _flags.add_files(command, "the responses", nargs="+", metavar="[TASK=]COLUMN")
    add = command.add_argument_group("analysis").add_argument
    add("--task", required=True, help="`settings`, `choices` or `unity`, or a column of these")
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    add("--target", required=True, nargs="+", metavar="CUE=COLUMN", help="each of the two cues' values")
    _flags.add_combined(add)
    add("--reported", metavar="CUE", help="the cue asked about, or a column of cues (default: the first in --target)")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--positive", nargs="+", metavar="[TASK=]VALUE", help="the choice that rises with the stimulus, or `same`")
    add("--missed", nargs="+", action="extend", metavar="[TASK=]VALUE", help="codes of missed trials")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--period", type=float, metavar="X", help="the period of stimuli on a circle, such as 360")
    _flags.add_confidence(add)
    _flags.add_jobs(add)
    add = command.add_argument_group("models").add_argument
    names = "fusion segregation switching averaging selection matching criterion"
    add("--models", nargs="+", metavar="NAME", help=f"default: {names}")
    add("--noise-growth", choices=["constant", "eccentricity"], help="default constant")
    add("--fixed", nargs="+", action="extend", metavar="NAME=VALUE", help="parameters to fix, such as lapse=0.01")
    add("--bounds", nargs="+", action="extend", metavar="NAME=LOW,HIGH", help="and to bound, such as prior_sd=5,100")
    add("--score", choices=["bic", "aic", "cv"], help="what ranks the models (default bic)")
    add("--n-folds", type=int, metavar="N", help="folds of the cross-validation (default 5); 0 skips it")
    add("--n-starts", type=int, metavar="N", help="starts of each search (default 16)")
    add("--recovery", type=int, metavar="N", help="also simulate N data sets from each fitted model, and refit them")


def run(options: Typed) -> Any:
    from cuewise.cli import _words

    n_recovered = options.pop("recovery", None)
    trials = _read_trials(options)
    if "fixed" in options:
        options["fixed"] = _words.numbers("fixed", options["fixed"])
    if "bounds" in options:
        options["bounds"] = _words.numbers("bounds", options["bounds"], several=True)
    result = cuewise.cues.compare_models(trials, **options)
    if n_recovered is not None:
        result.recovery(n_recovered, n_jobs=options.get("n_jobs"), random_state=options["random_state"])
    return result


def _read_trials(options: Typed) -> Any:
    """Each task may have its own column of responses, and its own codes in it."""
    from cuewise.cli import _reading, _words

    numeric = _reading.cue_columns(options, "target")
    if "n_trials" in options:
        numeric = [*numeric, options["n_trials"]]
    by_task = {name: _words.by_task(name, options.pop(name)) for name in _BY_TASK if name in options}
    column_of = {task: words[0] for task, words in by_task.pop("response").items()}

    # These two flags each take a value, or the name of a column of such values.
    labels = ["condition"]
    if options["task"] not in _words.TASKS:
        labels.append("task")
    if "reported" in options and options["reported"] not in options["target"]:
        labels.append("reported")
    options["response"] = list(dict.fromkeys(column_of.values()))
    trials = _reading.trials(options, numeric=numeric, labels=labels)
    options["response"] = column_of

    for name, typed in by_task.items():
        options[name] = {}
        for task, column in column_of.items():
            if task in typed:
                codes = [_words.value_in(trials[column], word) for word in typed[task]]
                options[name][task] = codes if name == "missed" else codes[0]
    _reading.name_conditions(options, trials, "target")
    return trials


COMMAND = Command(
    name="models",
    purpose="rival models of what observers do with cues in conflict",
    example="demo/simulated-models.csv --task choices --intervals 1 --response response --condition condition "
    "--target A=A V=V --reported A --observer observer --models fusion segregation averaging",
    add_flags=add_flags,
    run=run,
)
