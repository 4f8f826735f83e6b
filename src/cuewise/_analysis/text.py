"""A result in words: what was found, and how."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cuewise._core.text import paragraphs, plural


@dataclass
class Findings:
    """The summary and the report are two layouts of these sentences."""

    answer: list[str]
    details: list[str] = field(default_factory=list)
    by_observer: dict[Any, list[str]] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)  # each says what to do
    left_out: list[str] = field(default_factory=list)
    verdicts: dict[Any, str] = field(default_factory=dict)  # a word or two for each observer, to head their section
    overview: list[str] = field(
        default_factory=list
    )  # those of the sentences that give way to a question that is asked


@dataclass
class Methods:
    """A paragraph for a paper, and the works that it cites."""

    sentences: list[str] = field(default_factory=list)
    references: set[str] = field(default_factory=set)

    def add(self, sentence: str, *, citing: Iterable[str] = ()) -> None:
        self.sentences.append(sentence)
        self.references.update(citing)

    def __str__(self) -> str:
        return " ".join(self.sentences)


def summary(findings: Findings, methods: Methods) -> str:
    observers = [line for lines in findings.by_observer.values() for line in lines]
    cautions = findings.cautions + findings.left_out
    return paragraphs(findings.answer, findings.details, observers, cautions, [f"Methods. {methods}"])


def left_out(exclusions: pd.DataFrame) -> list[str]:
    counts = exclusions.groupby("reason")["n"].sum()
    reasons = "; ".join(f"{n:,} ({reason})" for reason, n in counts.items())
    return [f"Trials left out: {reasons}." if reasons else "No trial was left out."]


def poor_fits(p_values: pd.Series, advice: str) -> list[str]:
    """Count the curves that fail their check of fit, if any do."""
    n_poor = (p_values < 0.05).sum()
    if not n_poor:
        return []
    return [
        f"The curve fitted poorly (p < 0.05) in {n_poor} of {plural(p_values.count(), 'fit')}; "
        f"chance alone gives one in twenty. {advice}"
    ]
