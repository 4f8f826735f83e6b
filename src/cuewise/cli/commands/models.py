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
    add("--reported", metavar="CUE", help="the cue asked about, or a column of cues")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--positive", nargs="+", metavar="[TASK=]VALUE", help="the choice that rises with the stimulus, or `same`")
    add("--missed", nargs="+", action="extend", metavar="[TASK=]VALUE", help="codes of missed trials")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    _flags.add_ordered(add, "for settings that are a row of buttons, the responses, or each as VALUE=PLACE")
    add("--period", type=float, metavar="X", help="the period of stimuli on a circle, such as 360")
    _flags.add_insistence(add, "period", "take the settings as lying on a line")
    _flags.add_confidence(add)
    _flags.add_jobs(add)
    add = command.add_argument_group("models").add_argument
    names = "fusion segregation switching averaging selection matching criterion"
    add("--models", nargs="+", metavar="NAME", help=f"default: {names}")
    add("--noise-growth", choices=["auto", "constant", "eccentricity"], help="default auto: where it is called for")
    _flags.add_insistence(add, "biases", "fit no bias, offset or prior's mean, even where they are called for")
    add("--vary", nargs="+", action="extend", metavar="NAME=COLUMN", help="parameters that differ by columns")
    add("--tied", nargs="+", action="extend", metavar="NAME=NAME", help="parameters that take one value")
    add("--fixed", nargs="+", action="extend", metavar="NAME=VALUE", help="parameters to fix, such as lapse=0.01")
    add("--bounds", nargs="+", action="extend", metavar="NAME=LOW,HIGH", help="and to bound, such as prior_sd=5,100")
    add("--score", choices=["bic", "aic", "cv"], help="what ranks the models (default bic)")
    add("--n-folds", type=int, metavar="N", help="folds of the cross-validation (default 5); 0 skips it")
    add("--n-starts", type=int, metavar="N", help="starts of each search (default 16)")
    add("--recovery", type=int, metavar="N", help="also simulate N data sets from each fitted model, and refit them")


def run(options: Typed) -> Any:
    from cuewise.cli import _words

    n_recovered = options.pop("recovery", None)
    if "vary" in options:
        options["by"] = {name: _words.items(own) for name, own in _words.pairs("vary", options.pop("vary")).items()}
    if "tied" in options:
        options["tied"] = [_words.sides(word) for word in options["tied"]]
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
    ordered = options.pop("ordered", None)
    trials = _reading.trials(options, numeric=numeric, labels=labels)
    options["response"] = column_of
    if ordered is not None:
        settings = trials[column_of.get("settings") or next(iter(column_of.values()))]
        options["ordered"] = ordered if ordered is False else _buttons(ordered, settings)

    for name, typed in by_task.items():
        options[name] = {}
        for task, column in column_of.items():
            if task in typed:
                codes = [_words.value_in(trials[column], word) for word in typed[task]]
                options[name][task] = codes if name == "missed" else codes[0]
    _reading.name_conditions(options, trials, "target")
    return trials


def _buttons(words: list[str], settings: Any) -> Any:
    from cuewise.cli import _words

    words = _words.items(words[0]) if len(words) == 1 else words
    if any("=" in word for word in words):
        return {_words.value_in(settings, name): place for name, place in _words.numbers("ordered", words).items()}
    return [_words.value_in(settings, word) for word in words] or True


COMMAND = Command(
    name="models",
    purpose="rival models of what observers do with cues in conflict",
    example="demo/simulated-models.csv --task choices --intervals 1 --response response --condition condition "
    "--target A=A V=V --reported A --observer observer --models fusion segregation averaging",
    add_flags=add_flags,
    run=run,
)
