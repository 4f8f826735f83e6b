"""The paragraph of methods for a comparison of observer models."""

from typing import Any

from cuewise._analysis import references
from cuewise._analysis.text import Methods
from cuewise._core.text import joined, label_text, plural
from cuewise.cues._models.adequacy import LEAST_EXPLAINED
from cuewise.cues._models.fitting.search import AGREEMENT
from cuewise.cues._models.fitting.strategies import CAUSAL, STRATEGIES
from cuewise.cues._models.tables import ModelTables
from cuewise.cues._models.text import SCORE_NAMES

_TASK_NAMES = {"settings": "settings", "choices": "left/right choices", "unity": "same/different judgements"}


def methods(result: ModelTables) -> Methods:
    text = Methods()
    options = result.options
    tasks = joined(_TASK_NAMES[task] for task in options["tasks"]) or "responses"
    strategies = [STRATEGIES[strategy] for strategy in options["strategies"].values() if strategy]
    models = f"{plural(len(options['models']), 'model')}: {joined(options['models'])}"
    opening = f"Each observer's {tasks} were fitted by maximum likelihood under {models}"
    if any(strategy.family == CAUSAL for strategy in strategies):
        text.add(
            f"{opening} (Körding et al., 2007; Wozny et al., 2010; Acerbi et al., 2018).",
            citing=[references.KOERDING_2007, references.WOZNY_2010, references.ACERBI_2018],
        )
    else:
        text.add(f"{opening}.")
    if strategies:
        _describe_observer(text, options)
    _describe_shapes(text, options)

    how = "computed by quadrature, and " * (len(strategies) == len(options["models"]))
    text.add(
        f"Likelihoods were {how}maximised from up to {plural(options['n_starts'], 'start')}, "
        f"which were said to agree within {AGREEMENT:g} nats."
    )
    text.add(f"Intervals are {100 * options['confidence']:g}% profile-likelihood intervals.")
    folds = f", over {options['n_folds']} folds" if options["score"] == "cv" else ""
    text.add(f"Models were compared by {SCORE_NAMES[options['score']]}{folds}.")
    if result.fits["above_guessing"].notna().any():
        text.add(
            "An observer had no winner if no model beat guessing, or if the best was clearly short of the data and "
            f"explained under {LEAST_EXPLAINED:.0%} of the log-likelihood between guessing and them."
        )
    if result.group["n_best"].sum() > 1:
        text.add(
            "The models' frequencies and protected exceedance probabilities come from random-effects model selection "
            "with a flat prior (Stephan et al., 2009; Rigoux et al., 2014), sampled without the variational "
            "approximation.",
            citing=[references.STEPHAN_2009, references.RIGOUX_2014],
        )
    if len(result.recovered):
        text.add(f"Recovery was checked on {plural(len(result.recovered), 'data set')} simulated from the fits.")
    text.add(f"The analysis used cuewise {options['version']}.")
    return text


def _describe_observer(text: Methods, options: dict[str, Any]) -> None:
    """Add the sentences that say what all the models assume."""
    noise = "grew with eccentricity" if options["noise_growth"] == "eccentricity" else "was constant"
    nuisances = ["a response bias", "an offset between the cues"] * options["biases"]
    if options["biases"] and options["is_centred"]:
        nuisances.append("a prior away from zero")
    if options["noise_growth"] == "auto" and not options["period"]:
        nuisances.append("noise that grew with eccentricity")
    text.add(f"Each single-cue condition had its own noise, which {noise}.")
    prior = "flat around the circle" if options["period"] else "Gaussian"
    if options["is_centred"]:
        prior += " and centred on zero"
    text.add(f"The observer's prior was {prior}, and each task had a lapse rate.")
    if nuisances:
        text.add(f"Where that improved its score for an observer, a model instead had {joined(nuisances, 'or')}.")
    if options["buttons"]:
        places = joined(f"{place:g}" for place in options["buttons"])
        text.add(f"The observer pressed whichever was nearest to the estimate, of buttons at {places}.")
    elif "settings" in options["tasks"]:
        text.add("Settings had Gaussian motor noise.")
    if options["intervals"] == 2:
        text.add("In choices, the observer judged each cue's difference between two intervals.")
    if options["reported"]:
        text.add(f"Combined trials asked about {joined(map(label_text, options['reported']), 'or')}.")


def _describe_shapes(text: Methods, options: dict[str, Any]) -> None:
    if limits := _shape_phrases(options):
        text.add(f"Of the parameters, {joined(limits)}.")
    for name, strategy in options["strategies"].items():
        limits = _shape_phrases(options["shapes"][name]) if options["shapes"] else []
        if strategy not in (name, None):
            text.add(f"The model {name} was {strategy}" + f", in which {joined(limits)}" * bool(limits) + ".")
        elif limits:
            text.add(f"In {name}, {joined(limits)}.")


def _shape_phrases(shape: dict[str, Any]) -> list[str]:
    phrases = [f"{name} differed by {joined(map(str, columns))}" for name, columns in shape["by"].items() if columns]
    phrases += [f"{joined(names)} took one value" for names in shape["tied"]]
    phrases += [f"{name} was fixed at {value:g}" for name, value in shape["fixed"].items()]
    return phrases + [f"{name} was kept from {low:g} to {high:g}" for name, (low, high) in shape["bounds"].items()]
