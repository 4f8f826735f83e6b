"""A comparison of models, in sentences."""

from collections import defaultdict
from typing import Any

import pandas as pd

from cuewise._analysis import references
from cuewise._analysis.text import Findings, Methods, left_out
from cuewise._core.text import joined, label_text, plural
from cuewise.cues._models.fitting.notes import NARROW_PRIOR
from cuewise.cues._models.fitting.search import AGREEMENT
from cuewise.cues._models.fitting.strategies import CAUSAL, STRATEGIES
from cuewise.cues._models.tables import ModelTables

SCORE_NAMES = {"bic": "BIC", "aic": "AIC", "cv": "cross-validated log-likelihood"}
CLEAR = 3.0  # nats: a ratio of 20 to 1
_SURE, _CONFUSED = 0.95, 0.2
_TASK_NAMES = {"settings": "settings", "choices": "left/right choices", "unity": "same/different judgements"}


def findings(result: ModelTables) -> Findings:
    by_observer = dict(list(result.fits.groupby("observer", sort=False)))
    is_alone = len(by_observer) == 1
    return Findings(
        answer=group(result.group, result.families, result.separations, result.options),
        by_observer={label: [observer(label, fits, is_alone)] for label, fits in by_observer.items()},
        cautions=confusions(result.separations, result.recovered) + cautions(result),
        left_out=left_out(result.exclusions),
        verdicts={label: ", ".join(fits.loc[fits["behind"] == 0, "model"]) for label, fits in by_observer.items()},
    )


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


def cautions(result: ModelTables) -> list[str]:
    fits, parameters, options = result.fits, result.parameters, result.options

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
    lines += result._cautions()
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
    with_narrow_prior = {(note.labels["observer"], note.labels["model"]) for note in result._notes_of(NARROW_PRIOR)}
    best = fits[fits["behind"] == 0]
    narrow = best.loc[[(row.observer, row.model) in with_narrow_prior for row in best.itertuples()]]
    if len(narrow):
        lines.append(
            f"The best model of {whose(narrow)} has a prior that is implausibly narrow beside the stimuli. It may "
            "stand in for noise that grows with eccentricity. Try that, or put a bound on prior_sd."
        )
    return lines


def methods(result: ModelTables) -> Methods:
    text, options = Methods(), result.options
    tasks = joined(_TASK_NAMES[task] for task in options["tasks"])
    models = f"{plural(len(options['models']), 'model')}: {joined(options['models'])}"
    opening = f"Each observer's {tasks} were fitted by maximum likelihood under {models}"
    if any(STRATEGIES[model].family == CAUSAL for model in options["models"]):
        text.add(
            f"{opening} (Körding et al., 2007; Wozny et al., 2010; Acerbi et al., 2018).",
            citing=[references.KOERDING_2007, references.WOZNY_2010, references.ACERBI_2018],
        )
    else:
        text.add(f"{opening}.")
    _describe_observer(text, options)

    text.add(
        f"Likelihoods were computed by quadrature, and maximised from up to {plural(options['n_starts'], 'start')}, "
        f"which were said to agree within {AGREEMENT:g} nats."
    )
    text.add(f"Intervals are {100 * options['confidence']:g}% profile-likelihood intervals.")
    folds = f", over {options['n_folds']} folds" if options["score"] == "cv" else ""
    text.add(f"Models were compared by {SCORE_NAMES[options['score']]}{folds}.")
    if result.group["n_best"].sum() > 1:
        text.add(
            "Their frequencies and protected exceedance probabilities come from random-effects model selection with a "
            "flat prior (Stephan et al., 2009; Rigoux et al., 2014), sampled without the variational approximation.",
            citing=[references.STEPHAN_2009, references.RIGOUX_2014],
        )
    if len(result.recovered):
        text.add(f"Recovery was checked on {plural(len(result.recovered), 'data set')} simulated from the fits.")
    text.add(f"The analysis used cuewise {options['version']}.")
    return text


def _describe_observer(text: Methods, options: dict[str, Any]) -> None:
    """Say what all the models assume."""
    noise = "grew with eccentricity" if options["noise_growth"] == "eccentricity" else "was constant"
    text.add(f"Each single-cue condition had its own noise, which {noise}.")
    prior = "flat around the circle" if options["period"] else "Gaussian"
    if options["is_centred"]:
        prior += " and centred on zero"
    text.add(f"The observer's prior was {prior}, and each task had a lapse rate.")
    if "settings" in options["tasks"]:
        text.add("Settings had Gaussian motor noise.")
    if options["intervals"] == 2:
        text.add("In choices, the observer judged each cue's difference between two intervals.")
    if options["reported"]:
        text.add(f"Combined trials asked about {joined(map(label_text, options['reported']), 'or')}.")
    limits = [f"{name} was fixed at {value:g}" for name, value in options["fixed"].items()]
    limits += [f"{name} was kept from {low:g} to {high:g}" for name, (low, high) in options["bounds"].items()]
    if limits:
        text.add(f"Of the parameters, {joined(limits)}.")
