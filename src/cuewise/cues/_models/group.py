"""The standing of each model, and of each family of models, in the group of observers."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from cuewise._analysis.tables import Row
from cuewise._core.errors import warn
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.strategies import STRATEGIES
from cuewise.cues._models.frequencies import frequencies
from cuewise.cues._models.observers import FittedObserver
from cuewise.cues._models.rivals import Rival
from cuewise.cues._models.tables import FAMILIES, GROUP


def group_evidence(fitted: list[FittedObserver], score: str) -> Floats:
    """Give the log evidence as [observer, model], for the observers who have every fit and a winner."""
    evidence = np.array([observer.evidence(score) for observer in fitted])
    if np.isnan(evidence).all():
        raise ValueError(f"No observer could be fitted: {fitted[0].first_failure}.")
    has_every_fit = ~np.isnan(evidence).any(axis=1)
    for observer, is_complete in zip(fitted, has_every_fit, strict=True):
        if not is_complete:
            warn(f"Observer {label_text(observer.label)} is left out of the group, since {observer.first_failure}.")
    doubts = [observer.doubt(score) for observer in fitted]
    has_winner = [not (doubt and doubt.is_flag) for doubt in doubts]
    return evidence[has_every_fit & has_winner]


def group_tables(
    evidence: Floats, rivals: list[Rival], confidence: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the table of models and the table of families, from log evidences as [observer, model]."""
    if not len(evidence):
        return GROUP.build(), FAMILIES.build()
    of_models = GROUP.build(_standing("model", [rival.name for rival in rivals], evidence, confidence, rng))
    families, family_evidence = _by_family(rivals, evidence)
    if len(families) == 1:
        return of_models, FAMILIES.build()
    return of_models, FAMILIES.build(_standing("family", families, family_evidence, confidence, rng))


def _by_family(rivals: list[Rival], evidence: Floats) -> tuple[list[str], Floats]:
    """Give the families, and their log evidences as [observer, family]. A family's is the mean of its members'."""
    family_of_model = np.array([one.name if one.is_own else STRATEGIES[one.model].family for one in rivals])
    families = list(dict.fromkeys(family_of_model.tolist()))
    log_means = []
    for family in families:
        is_member = family_of_model == family
        log_means.append(logsumexp(evidence[:, is_member], axis=1, b=1 / np.sum(is_member)))
    return families, np.column_stack(log_means)


def _standing(
    column: str, names: list[str], evidence: Floats, confidence: float, rng: np.random.Generator
) -> list[Row]:
    """Give a row for each model or family, whose name goes in `column`."""
    n_best = np.bincount(evidence.argmax(axis=1), minlength=len(names)).tolist()
    shares = frequencies(evidence, confidence, rng)
    return [{column: name, "n_best": n} | share for name, n, share in zip(names, n_best, shares, strict=True)]
