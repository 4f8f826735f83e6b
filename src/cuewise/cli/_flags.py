"""Each command's flags. Values stay plain, so that a run's record is JSON.

A flag that is not given is absent, and the library's default applies.
"""

import argparse
from typing import Any


def _number_or_word(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text.lower() == "none" else text


def _files(command: argparse.ArgumentParser, responses: str = "the responses", **by_task: Any) -> None:
    command.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="trial files or patterns: text, JSON, spreadsheets, MATLAB, R or Parquet",
    )
    add = command.add_argument_group("reading").add_argument
    add("--response", required=True, help=responses, **{"metavar": "COLUMN"} | by_task)
    add("--observer", nargs="+", metavar="COLUMN", help="the observers; `file` takes each file's name")
    add("--where", nargs="+", action="extend", metavar="COLUMN=A,B", help="keep only rows with one of these values")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the numbers do not reveal it")
    add("--encoding", metavar="NAME", help="the text encoding, if it is not Unicode or Windows-1252")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--variable", metavar="NAME", help="the MATLAB, R or JSON variable")
    add("--names", nargs="+", metavar="COLUMN", help="the columns' names, if the file has no header")


def _responses(add: Any) -> None:
    add("--positive", metavar="VALUE", help="the response that rises with the stimulus (default: the larger number)")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")


def _combined(add: Any) -> None:
    help_text = "each combined condition's cues; a condition named A+V needs none"
    add("--combined", nargs="*", action="extend", metavar="AV=A,V", help=help_text)


def _tests(add: Any) -> None:
    _combined(add)
    add("--n-simulations", type=int, metavar="N", help="simulations of each null observer")
    _confidence(add)


def _jobs(add: Any) -> None:
    add("--n-jobs", type=int, metavar="N", help="workers; -1 is one per core")


def _contrasts(add: Any) -> None:
    add("--contrast", nargs="+", action="append", metavar="CONDITION", help="compare two conditions; may be repeated")


def _confidence(add: Any) -> None:
    add("--confidence", type=float, metavar="LEVEL", help="the level of intervals (default 0.95)")


def _cue_analysis(command: argparse.ArgumentParser, responses: str) -> Any:
    _files(command, responses)
    add = command.add_argument_group("analysis").add_argument
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    _tests(add)
    _contrasts(add)
    add("--between", metavar="COLUMN", help="groups of observers, to compare in each --contrast")
    add("--protocol", choices=["calibrated", "published"], help="published follows Oruc et al. (2003) to the letter")
    add("--nonnegative", action=argparse.BooleanOptionalAction, help="limit optimal weights to 0 or more (default)")
    add("--max-conflict", type=float, metavar="X", help="the largest conflict that measures an SD (default: smallest)")
    add("--reported", metavar="COLUMN", help="which cue the observer was asked about")
    add("--bias-by", nargs="+", metavar="COLUMN", help="columns whose values each have their own constant error")
    return add


def settings(command: argparse.ArgumentParser) -> None:
    add = _cue_analysis(command, "the settings; for points, X,Y or X,Y,Z, and each target likewise")
    add("--target", nargs="+", metavar="[CUE=]COLUMN", help="the true values: a column, one for each cue, or a number")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")
    add("--period", type=float, metavar="X", help="the period of responses on a circle, such as 360")
    add("--cutoff", type=_number_or_word, metavar="Z", help="trim settings this many SDs out, or `none` (default 2)")
    add("--correct-slope", action=argparse.BooleanOptionalAction, help="undo shrinkage toward the middle (default)")
    add("--bias", choices=["auto", "per-target", "smooth", "constant"], help="what the settings scatter about")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks, for a learning curve")
    add("--practice-blocks", type=int, metavar="N", help="how many first blocks to leave out")
    add("--anisotropic", action=argparse.BooleanOptionalAction, help="predict points with each cue's own covariance")


def choices(command: argparse.ArgumentParser) -> None:
    add = _cue_analysis(command, "the choices")
    add(
        "--stimulus",
        required=True,
        nargs="+",
        metavar="[CUE=]COLUMN",
        help="the stimulus: a column, or one for each cue",
    )
    add("--intervals", required=True, type=int, choices=[1, 2], help="intervals in a trial")
    _responses(add)
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--lapse", type=_number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--null", choices=["auto", "refit"], help="refit always fits the null observers' choices, and is slower")
    add("--guess", type=float, choices=[0, 0.5], help="0.5 if the responses are scored as correct or not")


def curves(command: argparse.ArgumentParser) -> None:
    _files(command)
    add = command.add_argument_group("analysis").add_argument
    add("--stimulus", required=True, metavar="COLUMN", help="the stimulus")
    add("--condition", nargs="+", metavar="COLUMN", help="the conditions")
    _responses(add)
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--level", type=float, metavar="P", help="the probability at the threshold (default 0.75)")
    _contrasts(add)
    measures = ["threshold", "midpoint", "location", "scale", "slope", "jnd"]
    add("--measure", choices=measures, help="what each --contrast compares (default threshold)")
    add("--ratio", action=argparse.BooleanOptionalAction, help="give each --contrast as a ratio")
    _confidence(add)
    add = command.add_argument_group("model").add_argument
    add("--shape", choices=["normal", "logistic", "gumbel"], help="default normal; gumbel with --log is the Weibull")
    add("--log", action=argparse.BooleanOptionalAction, help="fit on the logarithm of the stimulus")
    add("--guess", type=_number_or_word, metavar="RATE", help="0 if signed (default), chance, `shared` or `separate`")
    add("--lapse", type=_number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--overdispersion", action=argparse.BooleanOptionalAction, help="let the probability vary between blocks")
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's curves")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks, for --overdispersion")


def _feature_analysis(command: argparse.ArgumentParser) -> Any:
    _files(command)
    add = command.add_argument_group("analysis").add_argument
    help_text = "the template's columns; x1..x20 is a range, and NAME=FIRST,SECOND two intervals on one row"
    add("--features", required=True, nargs="+", metavar="COLUMN", help=help_text)
    add("--ideal", nargs="+", type=_number_or_word, metavar="W", help="each feature's ideal weight, or BLOCK=W,W,...")
    add("--category", metavar="COLUMN", help="the correct responses")
    add("--covariates", nargs="+", metavar="COLUMN", help="columns to fit that are not part of the template")
    add("--interval", metavar="COLUMN", help="with two rows per trial, the column that numbers the intervals")
    add("--trial", nargs="+", metavar="COLUMN", help="the columns that number the trials")
    _responses(add)
    add("--blank-features", choices=["error", "absent", "exclude"], help="what a blank feature means")
    _confidence(add)
    _jobs(add)
    return add


def drift(command: argparse.ArgumentParser) -> None:
    add = _feature_analysis(command)
    add("--session", nargs="+", metavar="COLUMN", help="the sessions, at whose start the weights may step further")
    add("--changes", nargs="+", metavar="TRIAL", help="where the task changed: trials, OBSERVER=TRIAL,..., or a column")
    add("--step-sd", nargs="+", metavar="[FEATURE=]SD", help="fixed step SDs; the others are learned")
    add("--history", nargs="+", choices=["choice", "stimulus", "reward"], help="add terms for the previous trial")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks that --ideal names, if they are not the sessions")


def models(command: argparse.ArgumentParser) -> None:
    _files(command, "the responses", nargs="+", metavar="[TASK=]COLUMN")
    add = command.add_argument_group("analysis").add_argument
    add("--task", required=True, help="`settings`, `choices` or `unity`, or a column of these")
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    add("--target", required=True, nargs="+", metavar="CUE=COLUMN", help="each of the two cues' values")
    _combined(add)
    add("--reported", metavar="CUE", help="the cue asked about, or a column of cues (default: the first in --target)")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--positive", nargs="+", metavar="[TASK=]VALUE", help="the choice that rises with the stimulus, or `same`")
    add("--missed", nargs="+", action="extend", metavar="[TASK=]VALUE", help="codes of missed trials")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--period", type=float, metavar="X", help="the period of stimuli on a circle, such as 360")
    _confidence(add)
    _jobs(add)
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


def weights(command: argparse.ArgumentParser) -> None:
    add = _feature_analysis(command)
    add("--block", nargs="+", metavar="COLUMN", help="the blocks")
    add("--n-references", type=int, metavar="N", help="fits of each reference observer per block (default 5)")
    add = command.add_argument_group("model").add_argument
    add("--prior", choices=["normal", "student-t", "smooth", "ridge", "horseshoe"], help="default normal")
    add("--n-nonzero", type=float, metavar="N", help="for horseshoe: the weights expected to matter")
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's template")
    add(
        "--scale",
        type=float,
        metavar="SD",
        help="the prior's scale, in the features' units (default automatic)",
    )
    add("--shape", nargs="+", type=int, metavar="N", help="rows and columns, if the template is an image")
    add("--fit-intercept", action=argparse.BooleanOptionalAction, help="add an intercept (default)")
    add("--link", choices=["logit", "probit"], help="default logit")
    add("--lapse", type=_number_or_word, metavar="RATE", help="a fixed rate, or `fit` (default 0)")
    add("--guess", type=float, metavar="RATE", help="the chance rate of a forced choice scored as correct or not")
    add("--sampler", choices=["auto", "hmc", "gibbs", "laplace"], help="default auto, which is hmc")
    add("--n-draws", type=int, metavar="N", help="draws that each of four chains keeps (default 1000)")
    add("--class-weight", choices=["balanced"], help="weigh the two responses equally")
    add("--thin", type=int, metavar="N", help="iterations for each draw kept (default 1)")


def power(command: argparse.ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group(required=True).add_argument
    source("--sigmas", nargs="+", metavar="CUE=SD", help="each cue's SD")
    source("--pilot", metavar="RECORD", help="the record.json of a settings or choices run")
    add = command.add_argument_group("design").add_argument
    add("--task", choices=["settings", "choices"], help="default settings")
    add("--n-trials", nargs="+", type=int, metavar="N", help="trials per condition to try")
    add("--n-observers", nargs="+", type=int, metavar="N", help="group sizes to try (default 1)")
    add("--conflicts", nargs="+", type=float, metavar="X", help="the conflicts that the combined trials share")
    add("--dimensions", type=int, choices=[1, 2, 3], help="the axes of a setting")
    add("--spread", type=float, metavar="SD", help="the SD between observers of each cue's log SD")
    add("--strategies", nargs="+", metavar="NAME", help="default: optimal correlated best-cue switching")
    add("--correlation", type=float, metavar="R", help="for the correlated strategy (default 0.5)")
    add("--cutoff", type=_number_or_word, metavar="Z", help="for settings: trimming, or `none` (default 2)")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--levels", nargs="+", type=float, metavar="X", help="for choices: the stimulus values")
    add("--lapse", type=float, metavar="RATE", help="for choices: the lapse rate (default 0.02)")
    add("--wanted-power", type=float, metavar="P", help="default 0.8")
    add("--n-experiments", type=int, metavar="N", help="experiments for each design and strategy (default 1000)")
    _tests(add)
    _jobs(add)
