"""The block-by-block logistic analysis."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, Unit, collect, fit_each, notes_of
from cuewise._analysis.notes import describe, of_kind
from cuewise._analysis.provenance import recorded
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise._table import Columns, as_list
from cuewise._table.order import Ordered
from cuewise.learning._blocks import notes, tables
from cuewise.learning._blocks.data import Block, split_into_blocks
from cuewise.learning._blocks.fit import FitOptions, fit_alone, fit_block
from cuewise.learning._blocks.pooled import FEWEST_OBSERVERS, OBSERVER_SD_PRIOR, fit_together
from cuewise.learning._blocks.result import BlockResult
from cuewise.learning._blocks.screening import FEWEST_TRIALS, screen
from cuewise.learning._features.guessing import checked_lapse
from cuewise.learning._features.history import (
    History,
    Source,
    as_option,
    past_of_every_row,
    sessions_of,
    sources,
    term_names,
)
from cuewise.learning._features.templates import ideal_of
from cuewise.learning._features.trials import FeatureColumns, FeatureTrials
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.priors._learned import DESCRIPTION as LEARNED
from cuewise.priors._prior import Prior, checked_prior


@recorded
def analyze_blocks(
    trials: pd.DataFrame,
    *,
    features: FeatureColumns,
    response: Hashable,
    block: Columns | None = None,
    observer: Columns | None = None,
    ideal: ArrayLike | Mapping[Any, Any] | None = None,
    category: Hashable | None = None,
    covariates: Sequence[Hashable] = (),
    interval: Hashable | None = None,
    trial: Columns | None = None,
    positive: Any = None,
    missed: Any = (),
    blank_features: Literal["error", "absent", "exclude"] = "error",
    model: BayesianLogisticClassifier | None = None,
    n_references: int = 5,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    pool: bool = False,
    lapse: str | float = "auto",
    bias_by: Columns | None = None,
    history: History = None,
    session: Columns | None = None,
    where: Mapping[Hashable, Any] | None = None,
    ordered: Ordered = None,
) -> BlockResult:
    """Find the weight that each observer gave each feature in each block, and how far that is from ideal.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or with `interval`, one per interval.
    features : list of str, or mapping
        The template's columns. For two intervals on one row, map each name to its (first, second) columns.
    response : str
        The column of binary responses, or of ratings. With `interval`, it says whether the row's interval was chosen.
    block, observer : str or list of str, optional
        The columns that divide the trials. Each observer's block is fitted by itself.
    ideal : array_like or mapping, optional
        The ideal weights: a vector, a mapping from feature to weight, or a mapping from block to either.
    category : str, optional
        The column of correct responses, coded as `response` is. It brings the measures of accuracy.
    covariates : list of str, optional
        Columns that are fitted but are not part of the template, such as the signal or the last response.
    interval, trial : str, optional
        For two rows per trial: the column that numbers the intervals, and the columns that identify the trial.
        The model is then of choosing the second, from the features' differences, and its intercept is the bias.
    positive : optional
        The response that positive weights favour. Of two numbers, the default is the larger.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    blank_features : {"error", "absent", "exclude"}, default "error"
        What a blank feature means. "absent" is a feature not shown, which adds no evidence.
    model : BayesianLogisticClassifier, optional
        An unfitted classifier whose prior, link, sampler and other options are used for every block.
    n_references : int, default 5
        Extra fits per block for each of the shuffled baseline and the perfect observer. 0 leaves them out.
    confidence : float, default 0.95
        The level of intervals and bands.
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    random_state : None, int, Generator or RandomState
        The source of randomness. The model's own is not used.
    verbose : bool or "auto", default "auto"
        Whether to show progress.
    pool : bool, default False
        Whether each block's observers are fitted together, with every weight varying between them. The result then has
        the `population`'s template too, and no reference fits.
    lapse : "auto", "fit" or float, default "auto"
        The share of trials on which an observer guesses. "auto" keeps the `model`'s. If that has none, and is a plain
        logistic one with the default prior and sampler, a rate is fitted for each observer who seems to guess.
    bias_by : str or list of str, optional
        The sessions within a block, each of which gets a bias of its own in an observer whose bias clearly moves. By
        default they are any column named like "session" or "run", unless there is `history`. False keeps one bias, as
        `pool` and a prior do.
    history : mapping, optional
        How many past trials of some columns to add as features. ``{"response": 2, "stimulus": 1}`` adds
        ``response_1``, ``response_2`` and ``stimulus_1``. Each observer's rows must be in the order they were run. A
        past response is −1 or 1. Nothing is remembered across a session or a missed trial: a term of ±1 is then 0,
        and any other is the observer's mean. These features are no part of the template that `ideal` is about.
    session : str or list of str, optional
        The columns at whose changes `history` starts afresh. By default they are those named like "session" or "block".
    where : mapping, optional
        The value, or list of values, that a trial must have in each of some columns. Unlike rows that are dropped
        beforehand, the others still count as `history`.
    ordered : bool or list, optional
        For ratings, the responses from low to high, or True to sort them. An ordered Categorical needs neither. Each
        block then has cutpoints in the intercept's place. A past rating runs from −1 to 1, and accuracy is that of the
        scale's two halves. `positive` is the `category` that high ratings stand for.

    Returns
    -------
    BlockResult
        The tables and the draws.

    Warns
    -----
    ConvergenceWarning
        Once, if any block's fit is unreliable. The `flag` of each says why.
    """
    rows = FeatureTrials(
        trials,
        features=features,
        response=response,
        covariates=covariates,
        category=category,
        observer=observer,
        block=block,
        interval=interval,
        trial=trial,
        positive=positive,
        missed=missed,
        blank_features=blank_features,
        where=where,
        ordered=ordered,
    )
    checks.confidence(confidence)
    n_references = checks.whole("n_references", n_references, low=0, high=10**4)
    pool = bool(checks.one_of("pool", pool, (True, False)))
    feature_names = [str(name) for name in as_list(features)]
    covariate_names = [str(name) for name in as_list(covariates)]
    model = _checked_model(model, feature_names)
    if rows.scale is not None:
        if pool:
            raise OptionError(
                named("pool"),
                " would give all observers the same cutpoints, which ratings do not have. Leave it out, "
                "and take the population's weights from the result's effects.",
            )
        model.set_params(ordered=rows.scale)
    if checked_lapse(lapse, ["auto", "fit"]) != "auto":
        model.set_params(lapse=lapse)
    n_template = len(feature_names)
    feature_names += _add_history(rows, sources(history, rows, response, feature_names), session, covariate_names)
    fit_options = FitOptions(model, feature_names, covariate_names, 0 if pool else n_references, confidence, n_template)

    blocks = split_into_blocks(rows)
    if not blocks:
        raise ValueError("Every row has a blank observer or block, so there is nothing to fit.")
    n_draws = checks.whole("n_chains", model.n_chains) * checks.whole("n_draws", model.n_draws)
    fix = "Lower the model's ", named("n_draws"), "."
    checks.fits_in_memory(f"The draws of {len(blocks):,} blocks", len(blocks) * n_draws * len(feature_names), *fix)

    seeks_guessing = lapse == "auto" and _could_take_lapses(model)
    seeks_sessions = bias_by is not False and model.prior is None and model.fit_intercept and not pool
    if bias_by is None and n_template < len(feature_names):
        # A short session's own bias would take up part of the last response's effect (Nickell 1981).
        seeks_sessions = False
    with single_threaded_blas():
        blocks = screen(
            blocks, _sessions(rows, bias_by) if seeks_sessions else [], seeks_guessing=seeks_guessing, are_pooled=pool
        )

    joint_fits, unpooled = [], []
    if pool:
        units = _pooled_units(blocks, ideal, fit_options, random_state)
        joint_fits = fit_each(fit_together, units, fit_options, title="Blocks", n_jobs=n_jobs, verbose=verbose)
        by_labels = {tuple(fit.labels.values()): fit for joint in joint_fits for fit in joint.kept}
        fits = [by_labels[one.observer, one.block] for one in blocks]
        units = _separate_units(blocks, ideal, fit_options, random_state)
        unpooled = fit_each(fit_alone, units, fit_options, title="Observers alone", n_jobs=n_jobs, verbose=verbose)
    else:
        units = _separate_units(blocks, ideal, fit_options, random_state)
        fits = fit_each(fit_block, units, fit_options, title="Blocks", n_jobs=n_jobs, verbose=verbose)
    _warn_of_doubts(fits)

    options = {
        "positive": rows.answers[0],
        "two_intervals": rows.two_intervals,
        "paired_rows": interval is not None,
        "pool": pool,
        "history": as_option(history),
        "n_template": n_template,
        "covariates": covariate_names,
        "n_guessing": len({one.observer for one in blocks if one.lapse_prior}),
        "prior": LEARNED if model.prior is None else cast(Prior, model.prior)._description(),
        "observer_sd_prior": OBSERVER_SD_PRIOR,
        "n_references": fit_options.n_references,
        "confidence": float(confidence),
        "version": version(),
        "analysis": "blocks",
        "shape": None,  # rows and columns, where the command line was told that the template is an image
    }
    return BlockResult(
        weights=collect(tables.WEIGHTS, fits),
        covariates=collect(tables.COVARIATES, fits),
        blocks=collect(tables.BLOCKS, fits),
        population=collect(tables.POPULATION, joint_fits),
        exclusions=tables.EXCLUSIONS.build(rows.exclusions()),
        features=feature_names,
        model=model,
        options=options | rows.names(),
        _notes=[note.stored() for note in notes_of(fits)],
        _observer_columns=rows.observer_columns(),
        _unpooled=collect(tables.UNPOOLED, unpooled),
        _draws={(fit.labels["observer"], fit.labels["block"]): fit.kept for fit in fits if fit.kept is not None},
    )


def _add_history(rows: FeatureTrials, past: list[Source], session: Columns | None, covariates: list[str]) -> list[str]:
    """Add the terms for earlier trials to the rows' features, and give their names."""
    names = term_names(past)
    if not names:
        _table.groups(rows.table, session)  # which raises an error if that column is missing
        return []
    if taken := set(names) & {*map(str, rows.feature_of), *covariates}:
        raise OptionError(
            named("history"), f" would add {_table.listing(taken)}, which is a column's name. Rename that."
        )
    rows.features = np.column_stack([rows.features, past_of_every_row(past, rows, sessions_of(rows, session))])
    return names


def _ideal(block: Any, ideal: Any, fit_options: FitOptions) -> Floats | None:
    """Give a block's ideal weights, which are zero for the terms of history."""
    weights = ideal_of(block, ideal, fit_options.features[: fit_options.n_template])
    return None if weights is None else np.pad(weights, (0, len(fit_options.features) - weights.size))


def _could_take_lapses(model: BayesianLogisticClassifier) -> bool:
    is_plain = model.link == "logit" and not (model.lapse or model.guess) and model.class_weight is None
    return is_plain and model.prior is None and model.sampler in ("auto", "hmc")


def _sessions(rows: FeatureTrials, bias_by: Columns | None) -> list[tuple[str, Ints]]:
    """Give each way to divide the blocks into sessions, with its name."""
    partitions = rows.partitions(bias_by, FEWEST_TRIALS) + rows.stretches(bias_by, FEWEST_TRIALS)
    return [(" and ".join(map(str, as_list(columns))), codes) for columns, codes in partitions if columns is not None]


def _separate_units(blocks: list[Block], ideal: Any, fit_options: FitOptions, random_state: RandomState) -> list[Unit]:
    seeds = _table.seeds_for([(one.observer, one.block) for one in blocks], seeding.seed_sequence(random_state))
    return [
        Unit(one.labels, (one, _ideal(one.block, ideal, fit_options)), seed)
        for one, seed in zip(blocks, seeds, strict=True)
    ]


def _pooled_units(blocks: list[Block], ideal: Any, fit_options: FitOptions, random_state: RandomState) -> list[Unit]:
    """A unit is one block of all observers."""
    n_observers = len({one.observer for one in blocks})
    if n_observers < FEWEST_OBSERVERS:
        cause = f" needs at least {FEWEST_OBSERVERS} observers, and there are {n_observers}. "
        raise OptionError(named("pool"), cause, "Name their column in ", named("observer"), ", or leave it out.")
    if not fit_options.model.fit_intercept:
        raise OptionError(
            named("pool"), " gives each observer an intercept, so it needs ", Option("fit_intercept", True), "."
        )
    together = defaultdict(list)
    for one in blocks:
        together[one.block].append(one)
    seeds = _table.seeds_for(list(together), seeding.seed_sequence(random_state))
    return [
        Unit({"block": label}, (own, _ideal(label, ideal, fit_options)), seed)
        for (label, own), seed in zip(together.items(), seeds, strict=True)
    ]


def _warn_of_doubts(fits: list[ObserverFit]) -> None:
    """Count the doubtful blocks, and give the first in full."""
    if unreliable := of_kind(notes_of(fits), notes.NOT_CONVERGED):
        count = f"{len(unreliable)} of {len(fits)} fits are unreliable; see .blocks['flag']. "
        warn(count, *describe(unreliable[:1]), category=ConvergenceWarning)
    by_block = [of_kind(fit.notes, notes.CONSTANT_FEATURES, notes.DOUBTFUL_DATA) for fit in fits]
    if doubtful := [own for own in by_block if own]:
        count = f"{len(doubtful)} of {len(fits)} blocks have doubtful features; see .blocks['note']. "
        warn(count, " ".join(describe(doubtful[0])))


def _checked_model(model: BayesianLogisticClassifier | None, features: list[str]) -> BayesianLogisticClassifier:
    if not isinstance(model, BayesianLogisticClassifier | None):
        raise OptionError(named("model"), f" must be a BayesianLogisticClassifier; got {model!r}.")
    copy = BayesianLogisticClassifier() if model is None else clone(model).set_params(random_state=None)
    if copy.varying or copy.formula is not None:
        raise OptionError(named("model"), " takes no varying effects or formula here. Use ", Option("pool", True), ".")
    if copy.ordered not in (None, False):
        raise OptionError(
            "Give ", named("ordered"), " to the analysis, which reads the responses, and not to its model."
        )
    if (prior := checked_prior(named("prior"), copy.prior)) is not None:
        copy.prior = prior._for_template(features)
    return copy
