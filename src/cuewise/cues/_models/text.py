"""A comparison of models, in sentences."""

from collections import defaultdict
from typing import Any

import pandas as pd

from cuewise._core.text import joined, label_text, plural
from cuewise.cues._models.fitting.search import AGREEMENT
from cuewise.cues._models.fitting.strategies import CAUSAL, STRATEGIES

SCORE_NAMES = {"bic": "BIC", "aic": "AIC", "cv": "cross-validated log-likelihood"}
CLEAR = 3.0  # nats: a ratio of 20 to 1
_SURE, _CONFUSED = 0.95, 0.2
_TASK_NAMES = {"settings": "settings", "choices": "left/right choices", "unity": "same/different judgements"}


def group(
    models: pd.DataFrame, families: pd.DataFrame, separations: pd.DataFrame, options: dict[str, Any]
) -> list[str]:
    if len(models) < 2 or (size := int(models["n_best"].sum())) < 2:
        return []
    lines = []
    for table, kind in ((families, "family"), (models, "model")):
        if len(table) < 2 or (kind == "family" and len(table) == len(models)):
            continue
        top = table.loc[table["protected_exceedance"].idxmax()]
        if len(tied := table[table["n_best"] == table["n_best"].max()]) > 1 and top["protected_exceedance"] < 0.5:
            each = f"{tied['n_best'].iloc[0]} of {plural(size, 'observer')}"
            lines.append(f"The observers differ in {kind}: {joined(tied[kind])} are each best for {each}.")
            continue
        is_sure = top["protected_exceedance"] >= _SURE
        does = f", which {STRATEGIES[top[kind]].does}" if kind == "model" else ""
        opening = f"The commonest {kind} is" if is_sure else f"No {kind} is clearly the commonest. The likeliest is"
        if not is_sure and top["n_best"] == size:
            opening = f"There are too few observers to speak for a population, but the likeliest {kind} is"
        lines.append(
            f"{opening} {top[kind]}{does}. By {SCORE_NAMES[options['score']]} it is best for {top['n_best']} of "
            f"{plural(size, 'observer')}, with a frequency of {top['frequency']:.2f} ({top['low']:.2f} to "
            f"{top['high']:.2f}) and a protected exceedance probability of {min(top['protected_exceedance'], 0.99):.2f}"
            f"{' or more' * bool(top['protected_exceedance'] > 0.99)}."
        )
        if twins := [
            b if a == top[kind] else a for a, b in _alike(separations) if kind == "model" and top[kind] in (a, b)
        ]:
            lines[-1] += (
                f" But {joined(twins)} fit{'s' * (len(twins) == 1)} about as well, so that rests on simplicity."
            )
    return lines


def _alike(separations: pd.DataFrame) -> list[tuple[str, str]]:
    medians = separations.groupby(["model", "versus"], sort=False)["separation"].median()
    return list(medians.index[medians < CLEAR])


def observer(label: Any, fits: pd.DataFrame, is_alone: bool) -> str:
    name = "The observer" if is_alone else f"Observer {label_text(label)}"
    ranked = fits.dropna(subset="behind").sort_values("behind", kind="stable")
    if ranked.empty:
        return f"{name} has no fit: {fits['note'].iloc[0]}."
    best, *others = ranked.itertuples()
    text = f"{name} is fitted best by {best.model}" + f", which {STRATEGIES[str(best.model)].does}" * is_alone
    if close := [f"{row.model} ({row.behind:.1f})" for row in others if row.behind < CLEAR]:
        return f"{text}. Within {CLEAR:g} nats of it: {', '.join(close)}."
    return f"{text}, {others[0].behind:.1f} nats ahead of {others[0].model}." if others else f"{text}."


def confusions(separations: pd.DataFrame, recovered: pd.DataFrame) -> list[str]:
    """Name the models that the design cannot tell apart: by recovery if it was run, or else by their predictions."""
    if len(recovered):
        own = recovered[recovered["sits_on"] == ""]
        shares = own.groupby("model", sort=False)["chosen"].value_counts(normalize=True)
        lines = [
            f"This design cannot tell {model} from {chosen}: {share:.0%} of the data sets simulated from the first "
            "were given to the second."
            for (model, chosen), share in shares.items()
            if model != chosen and share >= _CONFUSED
        ]
        for (model, nested), n in recovered[recovered["sits_on"] != ""].groupby(["model", "sits_on"]).size().items():
            lines.append(f"{plural(n, 'simulated data set')} of {model} came from fits that are really {nested}.")
        return lines
    if not (pairs := [f"{a} from {b}" for a, b in _alike(separations)]):
        return []
    return [
        f"In a typical observer, this design cannot tell {joined(pairs, 'or')}: as fitted, their predictions differ by "
        f"under {CLEAR:g} nats. Either the simpler one is true, or it takes more trials or larger conflicts to "
        "show otherwise. Run a recovery."
    ]


def cautions(fits: pd.DataFrame, parameters: pd.DataFrame, options: dict[str, Any]) -> list[str]:
    def whose(rows: pd.DataFrame) -> str:
        labels = list(dict.fromkeys(rows["observer"]))
        if len(labels) == fits["observer"].nunique():
            return "every observer" if len(labels) > 1 else "the observer"
        listed = f"observer{'s' * (len(labels) > 1)} {joined(map(label_text, labels))}"
        return listed if len(labels) < 5 else plural(len(labels), "observer")

    reasons = pd.Series(options["left_out"], dtype=object)
    lines = [f"Left out, since {reason}: {joined(own.index)}." for reason, own in reasons.groupby(reasons, sort=False)]
    if options["assumed_report"]:
        cue = label_text(options["reported"][0])
        lines.append(f"Combined trials are taken to ask about {cue}, the first cue. If not, say which was `reported`.")
    for note, rows in fits[fits["note"] != ""].groupby("note", sort=False):
        lines.append(f"Not fitted for {whose(rows)}, since {note}: {joined(dict.fromkeys(rows['model']))}.")
    alike = defaultdict(list)
    for (model, nested), rows in fits[fits["sits_on"] != ""].groupby(["model", "sits_on"], sort=False):
        alike[whose(rows), nested].append(model)
    for (who, nested), models in alike.items():
        lines.append(f"For {who}, the best fit of {joined(models)} is just {nested}. Report it as that.")
    leading = fits[fits["behind"] < CLEAR]
    if len(lone := leading[(leading["n_agreeing"] == 1) & (leading["sits_on"] == "")]):
        lines.append(f"For {whose(lone)}, only one start reached the peak of a leading model. Use more starts.")
    of_best = parameters.merge(fits.loc[fits["behind"] == 0, ["observer", "model"]])
    if len(unknown := of_best[~of_best["identified"].astype(bool)]):
        names = "; ".join(f"{name} in {whose(rows)}" for name, rows in unknown.groupby("parameter", sort=False))
        lines.append(f"Not identified in the observer's best model: {names}. Do not report those estimates.")
    if len(narrow := of_best[of_best["note"].str.contains("implausibly")]):
        lines.append(
            f"The best model of {whose(narrow)} has a prior that is implausibly narrow beside the stimuli. It may "
            "stand in for noise that grows with eccentricity. Try that, or put a bound on prior_sd."
        )
    return lines


def methods(options: dict[str, Any], has_group: bool, n_recovered: int) -> str:
    tasks = joined(_TASK_NAMES[task] for task in options["tasks"])
    has_causal = any(STRATEGIES[model].family == CAUSAL for model in options["models"])
    noise = "grew with eccentricity" if options["noise_growth"] == "eccentricity" else "was constant"
    prior = "flat around the circle" if options["period"] else "Gaussian"
    limits = [f"{name} was fixed at {value:g}" for name, value in options["fixed"].items()]
    limits += [f"{name} was kept from {low:g} to {high:g}" for name, (low, high) in options["bounds"].items()]
    sentences = [
        f"Each observer's {tasks} were fitted by maximum likelihood under {plural(len(options['models']), 'model')}: "
        f"{joined(options['models'])}"
        + " (Körding et al., 2007; Wozny et al., 2010; Acerbi et al., 2018)"
        * has_causal,
        f"Each single-cue condition had its own noise, which {noise}. The observer's prior was {prior}"
        + " and centred on zero" * options["is_centred"]
        + ", and each task had a lapse rate"
        + ". Settings had Gaussian motor noise" * ("settings" in options["tasks"]),
        "In choices, the observer judged each cue's difference between two intervals" * (options["intervals"] == 2),
        f"Combined trials asked about {joined(map(label_text, options['reported']), 'or')}" * bool(options["reported"]),
        f"Of the parameters, {joined(limits)}" * bool(limits),
        f"Likelihoods were computed by quadrature, and maximised from up to {plural(options['n_starts'], 'start')}, "
        f"which were said to agree within {AGREEMENT:g} nats. Intervals are {100 * options['confidence']:g}% "
        "profile-likelihood intervals",
        f"Models were compared by {SCORE_NAMES[options['score']]}"
        + f", over {options['n_folds']} folds" * (options["score"] == "cv"),
        "Their frequencies and protected exceedance probabilities come from random-effects model selection with a flat "
        "prior (Stephan et al., 2009; Rigoux et al., 2014), sampled without the variational approximation" * has_group,
        f"Recovery was checked on {plural(n_recovered, 'data set')} simulated from the fits" * bool(n_recovered),
        f"The analysis used cuewise {options['version']}",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)
