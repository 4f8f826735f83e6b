"""Effects in sentences that a results section could use."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.effects import tables
from cuewise._analysis.effects.tables import EffectsTables
from cuewise._analysis.effects.wording import (
    MOST_LISTED,
    comparison,
    f_test,
    interval,
    listed_means,
    mean_of,
    size_of,
    some_of,
    t_test,
    units_of,
)
from cuewise._analysis.text import Findings
from cuewise._core.text import capitalised, joined, label_text, plural
from cuewise._table import listing

_MOST_MEANS = 4  # of combinations of factors, in a sentence


def findings(effects: EffectsTables) -> Findings:
    by, covariates, measure = effects.options["by"], effects.options["covariates"], effects._measure
    answer = [_question(effects)]
    # A factor of more than two levels has its means in its own sentence, and a long list is better read in the table.
    if len(effects.means) <= 2 or (len(by) > 1 and len(effects.means) <= _MOST_MEANS):
        answer.append(f"The {mean_of(measure)} was {_means(effects, by, effects.means)}.")
    answer += [_term(effects, term) for term in tables.factor_terms(by)]
    for covariate in covariates:
        answer += _covariate(effects, covariate)
    details = [f"Brackets hold {100 * effects.options['confidence']:g}% confidence intervals for the population."]
    if n_unbracketed := int(effects._model.is_unbracketed.sum()):
        details.append(
            f"The stimuli do not bracket {plural(n_unbracketed, 'curve')}. Such a curve counts here for what its "
            "trials say, and not for what its prior does."
        )
    return Findings(answer, details, cautions=_cautions(effects))


def _question(effects: EffectsTables) -> str:
    scope = plural(len(effects._model.design.observers), "observer")
    if kept := [f"{name} {joined(map(label_text, of), 'or')}" for name, of in effects.options["where"].items()]:
        scope += f", with {joined(kept)}"
    design = effects._model.design
    by = effects.options["by"]
    averaged = [name for name in design.parts if name not in by and len(design.levels[name]) > 1]
    if averaged and (design.whole not in by or design.whole in design.parts):
        scope += f", averaged over {joined(averaged)}"
    if about := joined([*effects.options["by"], *effects.options["covariates"]]):
        return f"Does the {effects._measure.words} depend on {about}? ({scope}.)"
    return f"What is the {effects._measure.words}? ({scope}.)"


def _units(effects: EffectsTables) -> str:
    return units_of(effects._measure, effects.options["units"])


def _means(effects: EffectsTables, by: list[str], means: pd.DataFrame) -> str:
    rows = means.to_dict("records")
    places = [_place(by, [row[tables.own_name(tables.MEANS, name)] for name in by]) for row in rows]
    return listed_means(list(zip(places, rows, strict=True)), _units(effects))


def _place(names: list[str], levels: list[Any]) -> str:
    """A number means little without its factor's name, and a word is clear by itself."""
    words = [_level(name, level) for name, level in zip(names, levels, strict=True)]
    return f"for {'/'.join(words)}" if words else ""


def _level(name: str, level: Any) -> str:
    return f"{name} {label_text(level)}" if isinstance(level, int | float) else label_text(level)


def _term(effects: EffectsTables, term: tuple[str, ...]) -> str:
    words, levels = effects._measure.words, effects._model.design.levels
    row = effects.terms.loc[":".join(term)]
    pair = next((name for name in term if len(levels[name]) == 2), None)
    *first, last = sorted(term, key=lambda name: name != pair)  # the factor whose contrasts follow is the subject
    if np.isnan(row["p_value"]):
        return f"The {'interaction' if first else 'effect'} of {joined(term)} could not be tested, since {row['note']}."
    is_found = row["p_value"] < effects._alpha
    if first:
        subject = f"The {'effect' if len(first) == 1 else 'interaction'} of {joined(first)}"
        sentence = f"{subject} {'differed' if is_found else 'was not shown to differ'} by {last}, {f_test(row)}"
    else:
        sentence = f"The {words} {'depended' if is_found else 'was not shown to depend'} on {last}, {f_test(row)}"

    if len(term) == 1 and len(levels[last]) > 2:
        means = tables.means(effects._model, effects._measure, [last], effects._alpha)
        kind = "geometric mean" if effects._measure.scale == "log" else "mean"
        return f"{sentence}: its {kind} was {_means(effects, [last], means)}."
    if pair is None or len(term) > 2:
        return f"{sentence}."
    others = [name for name in term if name != pair]
    a, b = _larger_first(effects, pair)
    return f"{sentence}: {_contrast_words(effects, pair, a, b, others)}."


def _larger_first(effects: EffectsTables, factor: str) -> list[Any]:
    """Numbers are compared from low to high. Words are put so that the ratio is over 1, or the difference positive."""
    first, second = effects._model.design.levels[factor]
    if isinstance(first, int | float) or effects._contrast(factor, second, first, None, ())["statistic"][0] > 0:
        return [second, first]
    return [first, second]


def _contrast_words(effects: EffectsTables, factor: str, a: Any, b: Any, by: list[str]) -> str:
    """Word a contrast, at each level of any factors `by`."""
    rows, units = effects._contrast(factor, a, b, None, by).to_dict("records"), _units(effects)
    if not by:
        return comparison(_level(factor, a), _level(factor, b), rows[0], units)
    places = [_place(by, [row[tables.own_name(tables.CONTRAST, name)] for name in by]) for row in rows]
    first = f"{comparison(_level(factor, a), _level(factor, b), rows[0], units)} {places[0]}"
    rest = [f"{size_of(row, units)} {place}" for row, place in list(zip(rows, places, strict=True))[1:MOST_LISTED]]
    return joined([first, *rest, *([f"{len(rows) - MOST_LISTED} more"] if len(rows) > MOST_LISTED else [])])


def asked_contrast(effects: EffectsTables, factor: str, a: Any, b: Any, row: Any) -> str:
    words = comparison(_level(factor, a), _level(factor, b), row, _units(effects), "that for ")
    return f"The {effects._measure.words} for {words}{t_test(row)}."


def _covariate(effects: EffectsTables, covariate: str) -> list[str]:
    measure, row, units = effects._measure, effects.slopes.loc[covariate], effects.options["units"]
    if np.isnan(row["p_value"]):
        return [f"The slope on {covariate} could not be tested, since {row['note']}."]
    step = f"unit of {covariate}"
    if isinstance(units, dict) and covariate in units:
        step += f" ({units[covariate]})"
    if row["p_value"] >= effects._alpha:
        finding = "was not shown to change"
    else:
        finding = "rose" if row["slope"] > 0 else "fell"
    subject = "its natural logarithm changed" if measure.scale == "log" else "it changed"
    slope = interval(row["slope"], row["low"], row["high"], "" if measure.scale == "log" else _units(effects))
    lines = [f"The {measure.words} {finding} with {covariate}{t_test(row)}: {subject} by {slope} per {step}."]
    for term in tables.factor_terms(effects.options["by"]):
        name = ":".join([*term, covariate])
        if name in effects.terms.index and np.isfinite((test := effects.terms.loc[name])["p_value"]):
            differed = "differed" if test["p_value"] < effects._alpha else "was not shown to differ"
            lines.append(f"That slope {differed} by {joined(term)}{' together' * (len(term) > 1)}, {f_test(test)}.")
    return lines


def _cautions(effects: EffectsTables) -> list[str]:
    model, by = effects._model, effects.options["by"]
    used = np.sum(list(model.design.averages(by).values()), axis=0)
    cautions = []
    if causes := some_of([cause for stratum, (cause, _) in model.doubts.items() if used[stratum]]):
        cautions.append(f"{capitalised(causes)}. Nothing that rests on such a mean has an interval or a test.")
    if lacking := effects.options["unmeasured"]:
        cautions.append(
            f"These results leave out {plural(len(lacking), 'observer')} whose trials gave no "
            f"{effects._measure.words}: {listing(lacking)}."
        )
    if unused := [model.design.name_of(stratum) for stratum in model.design.strata if not used[stratum]]:
        left_out = some_of(unused)
        cautions.append(f"The means leave out {left_out}, to compare the levels of {joined(by)} on equal terms.")
    if model.n_unknown:
        cautions.append(
            f"In {plural(model.n_unknown, 'fit')}, the trials say nothing of the {effects._measure.words}. "
            "Those count as missing, and their observers' other conditions still count."
        )
    for term in tables.factor_terms(by):
        contrasts = tables.term_contrasts(model, by, term)
        for observer in filter(None, dict.fromkeys(map(model.dominant_observer, contrasts))):
            cautions.append(
                f"Observer {observer} supplies most of the variance of an effect of {joined(term)}, "
                "and so may hide it. Check their trials."
            )
    return cautions
