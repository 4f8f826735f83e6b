"""The questions that a command asks of its result: effects across observers, and contrasts."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import pandas as pd

from cuewise._analysis.effects import tables, text
from cuewise._analysis.effects.result import Effects, leading
from cuewise._analysis.layout import Layout
from cuewise._analysis.means import holm
from cuewise._analysis.tables import P_HOLM, Column, Table
from cuewise._core.errors import Message, Option, OptionError
from cuewise._table import as_list, listing
from cuewise.cli import _reading, _words
from cuewise.cli._command import Typed

_CONTRASTS = "chosen_contrasts", "The contrasts asked for"


class Answers(NamedTuple):
    effects: list[Effects]
    sentences: list[str]  # on the contrasts
    contrasts: tuple[Table, pd.DataFrame] | None

    def placed_in(self, layout: Layout) -> Layout:
        """Put the answers at the top of a result's page."""
        if self.effects:
            layout = leading(layout, self.effects)
        if self.contrasts is None:
            return layout
        declared, rows = self.contrasts
        answer = layout.findings.answer
        answer = answer + self.sentences if self.effects else self.sentences + answer
        return layout._replace(
            findings=replace(layout.findings, answer=list(dict.fromkeys(answer))),
            tables=layout.tables | {declared.name: rows},
            group_views=(declared.whole_view(declared.doc), *layout.group_views),
        )


class Questions(NamedTuple):
    pairs: list[list[str]]  # the words of each --contrast
    how: Typed  # the other options of a contrast
    measure: str | None
    by: list[str]
    covariates: list[str]
    observers: pd.DataFrame | None
    units: dict[str | None, str]  # by column. Those of the stimulus have no name

    @classmethod
    def taken_from(cls, options: Typed) -> Self:
        pairs = options.pop("contrast", [])
        how: Typed = {flag: options.pop(flag) for flag in ("between", "ratio") if flag in options}
        by, covariates = options.pop("by", []), options.pop("observer_covariates", [])
        if how and not pairs:
            raise ValueError(f"--{next(iter(how))} goes with --contrast.")
        if by and "ratio" in how:
            raise ValueError("With --by, a measure of scale always gives a ratio. Leave out --ratio or --no-ratio.")
        if "observers" in options and not (by or covariates):
            raise ValueError("--observers goes with --by or --observer-covariates.")
        observer = as_list(options.get("observer") or [])
        observers = _reading.observers(options.pop("observers"), observer) if "observers" in options else None
        words = [word.rpartition("=") for word in options.pop("units", [])]
        units = {name or None: own for name, _, own in words}
        return cls(pairs, how, options.pop("measure", None), by, covariates, observers, units)

    def answered(self, result: Any) -> Answers:
        if None in self.units:
            result.options["units"] = self.units[None]
        effects = []
        if self.by or self.covariates or (self.measure and not self.pairs):
            effects = [self._effects(result, measure) for measure in self._measures(result)]
        if not self.pairs:
            return Answers(effects, [], None)
        if self.by and "between" not in self.how:
            return Answers(effects, *_contrasts_of_levels(effects, self.pairs))
        return Answers(effects, *self._contrasts_of_conditions(result))

    def _measures(self, result: Any) -> list[str]:
        measures = [self.measure] if self.measure else result._usual_measures()
        if not measures:
            raise ValueError(f"Say with --measure which of {listing(result.measure_names, 6)} the question is about.")
        return [result._measure_named(name).name for name in measures]

    def _effects(self, result: Any, measure: str) -> Effects:
        units = {name: own for name, own in self.units.items() if name is not None}
        try:
            found: Effects = result.effects(
                measure, by=self.by, covariates=self.covariates, observers=self.observers, units=units
            )
        except OptionError as error:
            message: Message = error.args[0]
            raise OptionError(*map(_as_typed, message.parts)) from None
        return found

    def _contrasts_of_conditions(self, result: Any) -> tuple[list[str], tuple[Table, pd.DataFrame]]:
        """Stack each --contrast's rows under its name."""
        own_columns = result._contrast_table.columns
        has_every_measure = "measure" in own_columns
        labels = {} if has_every_measure else {"measure": self.measure or result.measure_names[0]}
        added = [Column(name, "text") for name in ("contrast", *labels)]
        declared = Table(*_CONTRASTS, [*added, *own_columns.values(), P_HOLM.if_given()])

        conditions, pairs, found = result._conditions(), [], []
        for words in self.pairs:
            if not (len(words) == 2 or (len(words) == 1 and "between" in self.how)):
                raise ValueError(f"--contrast takes two conditions, or one with --between; got {listing(words)}.")
            pair = [_words.label("condition", word, conditions) for word in words]
            found.append(
                result.contrast(*pair, **self.how, **labels).assign(contrast=" against ".join(words), **labels)
            )
            pairs.append([*pair, None][:2])
        rows = pd.concat(found, keys=range(len(found)))
        if len(found) > 1:  # each observer's tests are one family, and so are the group's of each measure
            family = [rows[name].astype(str) for name in ("observer", "measure") if name in rows]
            rows["p_holm"] = rows["p_value"].groupby(family, dropna=False).transform(holm)
        sentences = []
        for number, pair in enumerate(pairs):
            sentences += result._contrast_sentences(*pair, rows.loc[number], self.measure)
        return sentences, (declared, declared.build(rows.reset_index(drop=True)))


def _as_typed(part: str | Option) -> str | Option:
    is_covariates = isinstance(part, Option) and part.name == "covariates"
    return Option("observer_covariates", bare=True) if is_covariates else part


def _contrasts_of_levels(
    effects: list[Effects], pairs: list[list[str]]
) -> tuple[list[str], tuple[Table, pd.DataFrame]]:
    """Compare levels of whichever factor has them."""
    rows = []
    for one in effects:
        asked = [_levels_named(one, words) for words in pairs]
        found = [one.contrast(*own).iloc[0].to_dict() for own in asked]
        for words, (factor, a, b), row, adjusted in zip(
            pairs, asked, found, holm([row["p_value"] for row in found]), strict=True
        ):
            row |= {"contrast": " against ".join(words), "measure": one._measure.name, "p_holm": adjusted}
            rows.append((text.asked_contrast(one, factor, a, b, row), row))
    declared = Table(
        *_CONTRASTS, [Column("contrast", "text"), Column("measure", "text"), *tables.CONTRAST.columns.values()]
    )
    return [sentence for sentence, _ in rows], (declared, declared.build([row for _, row in rows]))


def _levels_named(effects: Effects, words: list[str]) -> tuple[str, Any, Any]:
    if len(words) != 2:
        raise ValueError(f"With --by, --contrast takes two levels of one factor; got {listing(words)}.")
    levels = effects._model.design.levels
    for factor in [*effects.options["by"], *levels]:
        with suppress(ValueError):
            a, b = (_words.label("level", word, levels[factor]) for word in words)
            return factor, a, b
    known = "; ".join(f"{factor} has {listing(levels[factor])}" for factor in effects.options["by"])
    raise ValueError(f"No factor has both of the levels {listing(words)}: {known}.")
