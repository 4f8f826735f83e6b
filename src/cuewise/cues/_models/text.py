"""A comparison of observer models in sentences: the findings and the cautions."""

from collections import defaultdict
from typing import Any

import pandas as pd

from cuewise._analysis.text import Findings, left_out
from cuewise._core.text import joined, label_text, plural
from cuewise.cues._models.fitting.notes import GUESSING, NARROW_PRIOR, NONE_FITS
from cuewise.cues._models.fitting.strategies import CLEAR, STRATEGIES
from cuewise.cues._models.tables import ModelTables

SCORE_NAMES = {"bic": "BIC", "aic": "AIC", "cv": "cross-validated log-likelihood"}
_SURE = 0.95  # the protected exceedance probability at which a model is called the commonest
_CONFUSED = 0.2  # the share of a model's simulated data sets that another must win, for the pair to be named
_MOST_NAMED_OBSERVERS = 4


def findings(result: ModelTables) -> Findings:
    fits_by_observer = result.fits.groupby("observer", sort=False)
    is_alone = fits_by_observer.ngroups == 1
    by_observer = {}
    verdicts = {}
    doubts = {note.labels["observer"]: note.text for note in result._notes_of(GUESSING, NONE_FITS)}
    for label, fits in fits_by_observer:
        name = "The observer" if is_alone else f"Observer {label_text(label)}"
        if label in doubts:
            by_observer[label], verdicts[label] = [f"{name} has no winner: {doubts[label]}."], "no winner"
        else:
            by_observer[label] = [_about_observer(result, name, fits, is_alone)]
            verdicts[label] = ", ".join(_best(fits)["model"])
    return Findings(
        answer=[] if is_alone else _about_group(result),
        by_observer=by_observer,
        cautions=_confusions(result) + _cautions(result),
        left_out=left_out(result.exclusions),
        verdicts=verdicts,
    )


def _best(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep each observer's best fit, or those that tie for it."""
    return fits[fits["behind"] == 0]


def _about_group(result: ModelTables) -> list[str]:
    """Say which family and which model are the commonest, if there are several observers and models."""
    models, families = result.group, result.families
    n_winners, n_unfitted = int(models["n_best"].sum()), len(result._notes_of(NONE_FITS))
    lines = []
    if n_guessing := len(result._guessers()):
        lines.append(f"No model fits {plural(n_guessing, 'observer')} better than guessing, and they have no winner.")
    if n_unfitted:
        opening = f"No model fits the responses of {n_unfitted} of {plural(n_unfitted + n_winners, 'observer')}"
        if n_unfitted >= n_winners:
            return [f"{opening}, so there is no winner.", *lines]
        lines.append(f"{opening}, who are left out of the comparison.")
    if len(models) < 2 or n_winners < 2:
        return lines
    if 1 < len(families) < len(models):  # with one model in each, the families would only repeat the models
        lines.append(_commonest(result, families, "family"))
    lines.append(_commonest(result, models, "model"))
    return lines


def _commonest(result: ModelTables, standing: pd.DataFrame, noun: str) -> str:
    """Name the leader of the table of models or of families. `noun` is "model" or "family", and names its column."""
    n_observers = int(result.group["n_best"].sum())
    observers = plural(n_observers, "observer")
    top = standing.loc[standing["protected_exceedance"].idxmax()]
    exceedance = top["protected_exceedance"]

    tied = standing[standing["n_best"] == standing["n_best"].max()]
    if len(tied) > 1 and exceedance < 0.5:
        n_each = tied["n_best"].iloc[0]
        return f"The observers differ in {noun}: {joined(tied[noun])} are each best for {n_each} of {observers}."

    if exceedance >= _SURE:
        opening = f"The commonest {noun} is"
    elif top["n_best"] == n_observers:
        opening = f"There are too few observers to speak for a population, but the likeliest {noun} is"
    else:
        opening = f"No {noun} is clearly the commonest. The likeliest is"
    name = top[noun]
    probability = "0.99 or more" if exceedance > 0.99 else f"{exceedance:.2f}"
    support = (
        f"By {SCORE_NAMES[result.options['score']]} it is best for {top['n_best']} of {observers}, with a frequency of "
        f"{top['frequency']:.2f} ({top['low']:.2f} to {top['high']:.2f}) and a protected exceedance probability of "
        f"{probability}."
    )
    if noun == "family":
        return f"{opening} {name}. {support}"

    text = f"{opening} {name}{_which(result, name)}. {support}"
    if similar := _similar_to(name, result.separations):
        verb = "fits" if len(similar) == 1 else "fit"
        text += f" But {joined(similar)} {verb} about as well, so that rests on simplicity."
    return text


def _which(result: ModelTables, model: str) -> str:
    strategy = result.options["strategies"][model]
    return f", which {STRATEGIES[strategy].description}" if strategy else ""


def _similar_pairs(separations: pd.DataFrame) -> list[tuple[str, str]]:
    """List the pairs of models whose predictions cannot be told apart in the median observer."""
    medians = separations.groupby(["model", "versus"], sort=False)["separation"].median()
    return list(medians.index[medians < CLEAR])


def _similar_to(model: str, separations: pd.DataFrame) -> list[str]:
    similar = []
    for first, second in _similar_pairs(separations):
        if first == model:
            similar.append(second)
        elif second == model:
            similar.append(first)
    return similar


def _about_observer(result: ModelTables, name: str, fits: pd.DataFrame, is_alone: bool) -> str:
    """Name an observer's best model, and its close rivals or else the runner-up."""
    ranked = fits.dropna(subset="behind").sort_values("behind", kind="stable")
    if ranked.empty:
        return f"{name} has no fit: {fits['note'].iloc[0]}."

    best, *others = ranked.itertuples()
    text = f"{name} is fitted best by {best.model}"
    if is_alone:
        text += _which(result, str(best.model))
    if not others:
        return f"{text}."
    close = [f"{row.model} ({row.behind:.1f})" for row in others if row.behind < CLEAR]
    if close:
        return f"{text}. Within {CLEAR:g} nats of it: {', '.join(close)}."
    runner_up = others[0]
    return f"{text}, {runner_up.behind:.1f} nats ahead of {runner_up.model}."


def _confusions(result: ModelTables) -> list[str]:
    """Name the models that the design cannot tell apart: by recovery if it was run, or else by their predictions."""
    if len(result.recovered):
        return _confusions_in_recovery(result.recovered)
    pairs = [f"{first} from {second}" for first, second in _similar_pairs(result.separations)]
    if not pairs:
        return []
    return [
        f"In a typical observer, this design cannot tell {joined(pairs, 'or')}: as fitted, their predictions differ by "
        f"under {CLEAR:g} nats. Either the simpler one is true, or it takes more trials or larger conflicts to "
        "show otherwise. Run a recovery."
    ]


def _confusions_in_recovery(recovered: pd.DataFrame) -> list[str]:
    """A fit that has become a nested model simulates that one, so its data sets are counted apart."""
    is_nested = recovered["sits_on"] != ""
    lines = []
    shares = recovered[~is_nested].groupby("model", sort=False)["chosen"].value_counts(normalize=True)
    for (model, chosen), share in shares.items():
        if model != chosen and share >= _CONFUSED:
            lines.append(
                f"This design cannot tell {model} from {chosen}: {share:.0%} of the data sets simulated from the first "
                "were given to the second."
            )
    n_nested = recovered[is_nested].groupby(["model", "sits_on"]).size()
    for (model, nested), n in n_nested.items():
        lines.append(f"{plural(n, 'simulated data set')} of {model} came from fits that are really {nested}.")
    return lines


def _cautions(result: ModelTables) -> list[str]:
    return [
        *_models_left_out(result.options),
        *_unchecked_models(result),
        *result._cautions(),
        *_fits_that_are_nested(result),
        *_maxima_reached_once(result),
        *_unidentified_parameters(result),
        *_narrow_priors(result),
    ]


def _whose(rows: pd.DataFrame, result: ModelTables) -> str:
    """Name the observers of some rows, or count them if there are many."""
    labels = list(dict.fromkeys(rows["observer"]))
    if len(labels) == result.fits["observer"].nunique():
        return "every observer" if len(labels) > 1 else "the observer"
    if len(labels) > _MOST_NAMED_OBSERVERS:
        return plural(len(labels), "observer")
    noun = "observers" if len(labels) > 1 else "observer"
    return f"{noun} {joined(map(label_text, labels))}"


def _models_left_out(options: dict[str, Any]) -> list[str]:
    models_by_reason = defaultdict(list)
    for model, reason in options["left_out"].items():
        models_by_reason[reason].append(model)
    return [f"Left out, since {reason}: {joined(models)}." for reason, models in models_by_reason.items()]


def _unchecked_models(result: ModelTables) -> list[str]:
    fitted = result.fits.dropna(subset="above_guessing")
    if models := list(dict.fromkeys(fitted.loc[fitted["explained"].isna(), "model"])):
        return [f"Without a function to `simulate` with, {joined(models)} could not be held against the data."]
    return []


def _fits_that_are_nested(result: ModelTables) -> list[str]:
    """Models that became the same nested model in the same observers share a sentence."""
    nested_fits = result.fits[result.fits["sits_on"] != ""]
    models_by_outcome = defaultdict(list)
    for (model, nested), rows in nested_fits.groupby(["model", "sits_on"], sort=False):
        models_by_outcome[_whose(rows, result), nested].append(model)
    return [
        f"For {observers}, the best fit of {joined(models)} is just {nested}. Report it as that."
        for (observers, nested), models in models_by_outcome.items()
    ]


def _maxima_reached_once(result: ModelTables) -> list[str]:
    leading = result.fits[result.fits["behind"] < CLEAR]
    doubtful = leading[(leading["n_agreeing"] == 1) & (leading["sits_on"] == "")]
    if doubtful.empty:
        return []
    return [f"For {_whose(doubtful, result)}, only one start reached the peak of a leading model. Use more starts."]


def _unidentified_parameters(result: ModelTables) -> list[str]:
    of_best_models = result.parameters.merge(_best(result.fits)[["observer", "model"]])
    unidentified = of_best_models[~of_best_models["identified"].astype(bool)]
    if unidentified.empty:
        return []
    places = [f"{name} in {_whose(rows, result)}" for name, rows in unidentified.groupby("parameter", sort=False)]
    return [f"Not identified in the observer's best model: {'; '.join(places)}. Do not report those estimates."]


def _narrow_priors(result: ModelTables) -> list[str]:
    noted = {(note.labels["observer"], note.labels["model"]) for note in result._notes_of(NARROW_PRIOR)}
    best = _best(result.fits)
    is_noted = [(row.observer, row.model) in noted for row in best.itertuples()]
    if not any(is_noted):
        return []
    observers = _whose(best.loc[is_noted], result)
    return [
        f"The best model of {observers} has a prior that is implausibly narrow beside the stimuli. It may "
        "stand in for something that the model lacks. Put a bound on prior_sd before you read it."
    ]
