"""The block-by-block logistic analysis: its options, and the scheduling of its fits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks, seeding
from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.progress import Progress, Verbose, run_jobs
from cuewise._core.typing import RandomState
from cuewise._table import Columns, as_list
from cuewise.learning._blocks.fit import BlockFit, Plan, fit_block
from cuewise.learning._blocks.pooled import FEWEST_OBSERVERS, OBSERVER_SD_PRIOR, fit_together
from cuewise.learning._blocks.result import BlockResult, collect, ideal_of
from cuewise.learning._features.trials import Block, FeatureChoices, FeatureColumns
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.priors._learned import DESCRIPTION as LEARNED
from cuewise.priors._prior import checked_prior


@_table.recorded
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
) -> BlockResult:
    """Find the weight that each observer gave each feature in each block, and how far that is from ideal.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or with `interval`, one per interval.
    features : list of str, or mapping
        The template's columns. For two intervals on one row, map each name to its (first, second) columns.
    response : str
        The column of binary responses. With `interval`, it says whether the row's interval was chosen.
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

    Returns
    -------
    BlockResult
        The tables and the draws.

    Warns
    -----
    ConvergenceWarning
        Once, if any block's fit is unreliable. The `flag` of each says why.
    """
    names, others = [str(name) for name in as_list(features)], [str(name) for name in as_list(covariates)]
    choices = FeatureChoices(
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
    )
    checks.confidence(confidence)
    n_references = checks.whole("n_references", n_references, low=0, high=10**4)
    pool = bool(checks.one_of("pool", pool, (True, False)))
    plan = Plan(_model(model, names), names, others, 0 if pool else n_references, confidence)

    blocks = list(choices.by_block())
    if not blocks:
        raise ValueError("Every row has a blank observer or block, so there is nothing to fit.")
    n_draws = checks.whole("n_chains", plan.model.n_chains) * checks.whole("n_draws", plan.model.n_draws)
    checks.fits_in_memory(
        f"The draws of {len(blocks):,} blocks",
        len(blocks) * n_draws * len(names),
        "Lower the model's ",
        named("n_draws"),
        ".",
    )

    schedule = _Schedule(seeding.seed_sequence(random_state), n_jobs, verbose)
    if pool:
        fits, population = _fit_pooled(blocks, ideal, plan, schedule)
    else:
        fits, population = _fit_apart(blocks, ideal, plan, schedule), []
    if doubtful := [fit.row for fit in fits if fit.draws is not None and fit.row["flag"]]:
        warn(
            Message(
                f"{len(doubtful)} of {len(fits)} fits are unreliable; see .blocks['flag']. The first is observer "
                f"{doubtful[0]['observer']!r}, block {doubtful[0]['block']!r}. ",
                doubtful[0]["flag"],
            ),
            category=ConvergenceWarning,
        )
    if noted := [fit.row for fit in fits if fit.row.get("note")]:
        warn(
            f"{len(noted)} of {len(fits)} blocks have doubtful features; see .blocks['note']. The first is observer "
            f"{noted[0]['observer']!r}, block {noted[0]['block']!r}. {noted[0]['note']}"
        )
    options = {
        "positive": choices.answers[0],
        "two_intervals": choices.two_intervals,
        "paired_rows": interval is not None,
        "pool": pool,
        "prior": LEARNED if plan.model.prior is None else plan.model.prior._description(),
        "observer_sd_prior": OBSERVER_SD_PRIOR,
    }
    return collect(fits, population, choices.exclusions(), plan, options)


def _fit_apart(blocks: list[Block], ideal: Any, plan: Plan, schedule: "_Schedule") -> list[BlockFit]:
    labels = [(one.observer, one.block) for one in blocks]
    return schedule.run(fit_block, labels, [(one, ideal_of(one.block, ideal, plan.features), plan) for one in blocks])


def _fit_pooled(blocks: list[Block], ideal: Any, plan: Plan, schedule: "_Schedule") -> tuple[list[BlockFit], list[Row]]:
    if (n := len({one.observer for one in blocks})) < FEWEST_OBSERVERS:
        cause = f" needs at least {FEWEST_OBSERVERS} observers, and there are {n}. "
        raise OptionError(named("pool"), cause, "Name their column in ", named("observer"), ", or leave it out.")
    if not plan.model.fit_intercept:
        raise OptionError(
            named("pool"), " gives each observer an intercept, so it needs ", Option("fit_intercept", True), "."
        )
    together = defaultdict(list)
    for one in blocks:
        together[one.block].append(one)
    jobs = [(own, ideal_of(label, ideal, plan.features), plan) for label, own in together.items()]
    found = schedule.run(fit_together, list(together), jobs)
    fits = {(fit.row["observer"], fit.row["block"]): fit for own, _ in found for fit in own}
    return [fits[one.observer, one.block] for one in blocks], [row for _, rows in found for row in rows]


class _Schedule(NamedTuple):
    seed: np.random.SeedSequence
    n_jobs: int | None
    verbose: Verbose

    def run(self, function: Callable[..., Any], labels: list[Any], jobs: list[tuple]) -> list[Any]:
        seeds, found = _table.seeds_for(labels, self.seed), []
        with Progress(len(jobs), "Blocks", self.verbose) as progress:
            for one in run_jobs(function, [(*job, seed) for job, seed in zip(jobs, seeds, strict=True)], self.n_jobs):
                found.append(one)
                progress.update()
        return found


def _model(model: BayesianLogisticClassifier | None, features: list[str]) -> BayesianLogisticClassifier:
    if not isinstance(model, BayesianLogisticClassifier | None):
        raise OptionError(named("model"), f" must be a BayesianLogisticClassifier; got {model!r}.")
    copy = BayesianLogisticClassifier() if model is None else clone(model).set_params(random_state=None)
    if copy.varying or copy.formula is not None:
        raise OptionError(named("model"), " takes no varying effects or formula here. Use ", Option("pool", True), ".")
    if (prior := checked_prior(named("prior"), copy.prior)) is not None:
        copy.prior = prior._for_template(features)
    return copy
