"""The model that is to be fitted: its options, whether they can be met, and the problem that they make of the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._ext.density import CHAINS
from cuewise._sampling.run import Run
from cuewise.logistic._data.design import Coding, GroupRows, Inputs, contained
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._fitting import default_prior, guessing
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.problem import Problem
from cuewise.priors import Normal, Smooth
from cuewise.priors._prior import Prior, Standardised, Terms
from cuewise.priors._shrinkage import Shrinkage


class Model(NamedTuple):
    """The classifier's options, once they are checked. A prior of None is the default one."""

    likelihood: Likelihood
    prior: Prior | dict[Any, Prior] | None
    intercept_prior: Prior | None
    has_intercept: bool
    sampler: str
    groupings: Sequence[dict[str, Any]] = ()  # as in a coding
    contained: Sequence[Sequence[int]] = ()  # for each feature, the features that it contains, as x:c contains x and c
    is_prior_only: bool = False

    def with_coding(self, coding: Coding) -> "Model":
        """Take the intercept, the groupings and the terms' structure from the way that a table's columns were coded."""
        return self._replace(
            has_intercept=coding["has_intercept"], groupings=coding["groupings"], contained=contained(coding)
        )


def problem_of(design: Inputs, unique_rows: UniqueRows, model: Model, run: Run) -> Problem:
    if design.groups or model.likelihood.is_ordered:
        unique_rows = _sorted_by_level(unique_rows, design.groups, by_class=model.likelihood.is_ordered)
    features = Features(design.features, unique_rows, run.workers, design.offset)
    groupings = [
        Grouping.of(options, rows, unique_rows) for options, rows in zip(model.groupings, design.groups, strict=True)
    ]
    intercept = standardised_intercept(intercept_prior_of(model)) if model.has_intercept else None
    may_stay_sparse = model.sampler != "gibbs"
    return Problem(features, model.likelihood, intercept, groupings, run.workers, may_stay_sparse, model.is_prior_only)


def _sorted_by_level(unique_rows: UniqueRows, groups: Sequence[GroupRows], *, by_class: bool) -> UniqueRows:
    """Put each level's rows together, since the kernel is quickest on runs from one level, or one class."""

    def priority(group: GroupRows) -> tuple[int, int]:
        """The grouping with the most terms counts most, and among equals the one with the fewest levels."""
        n_terms = group.values.shape[1]
        return n_terms, -group.level.max()

    keys = [group.level[unique_rows.rows] for group in sorted(groups, key=priority)]
    order = np.lexsort([unique_rows.labels, *keys] if by_class else keys)  # whose last key is the main one
    return unique_rows._replace(
        rows=unique_rows.rows[order], labels=unique_rows.labels[order], weights=unique_rows.weights[order]
    )


def mean_offset_of(design: Inputs, unique_rows: UniqueRows, model: Model) -> float:
    """The intercept's prior is on the linear predictor at the mean row, and so it takes up the offsets' mean."""
    if design.offset is not None and model.likelihood.n_outputs > 1:
        raise ValueError("With more than two classes that have no order, an offset cancels between them. Leave it out.")
    if design.offset is None or not model.has_intercept:
        return 0.0
    return float(np.average(design.offset[unique_rows.rows], weights=unique_rows.weights))


def with_guessed_class(design: Inputs, unique_rows: UniqueRows, classes: NDArray, model: Model, run: Run) -> Model:
    """If the model has a guess rate, settle which class it applies to."""
    if not model.likelihood.guess:
        return model
    with_usual_intercept = model._replace(has_intercept=True, intercept_prior=None)
    problem = problem_of(design, unique_rows, with_usual_intercept, run)
    weak_prior = Normal(autoscale=True)._standardise(Terms(problem.features.spread))

    def log_evidence(likelihood: Likelihood) -> float:
        return problem._replace(likelihood=likelihood).log_evidence(weak_prior)

    likelihood = guessing.with_guessed_class(model.likelihood, classes, unique_rows, log_evidence)
    return model._replace(likelihood=likelihood)


def intercept_prior_of(model: Model, default_sd: float = default_prior.INTERCEPT_SD) -> Prior:
    return Normal(default_sd) if model.intercept_prior is None else model.intercept_prior


def standardised_intercept(intercept_prior: Prior) -> Standardised:
    return intercept_prior._standardise(Terms(np.ones(1)))


def require_suitable_sampler(model: Model) -> None:
    has_sampled_scales = model.groupings or isinstance(model.prior, Shrinkage)
    if has_sampled_scales and model.sampler != "hmc":
        raise OptionError(
            Option("sampler", model.sampler),
            " cannot sample the SDs of varying effects, or the scale of Ridge or Horseshoe. Use ",
            Option("sampler", "hmc"),
            ".",
        )


def require_room(n_features: int, model: Model, run: Run) -> None:
    """Refuse a run whose draws would not fit in memory."""
    n_outputs = model.likelihood.n_outputs
    n_effects = sum(len(grouping["levels"]) * len(grouping["terms"]) for grouping in model.groupings)
    n_copies = 3 if isinstance(model.prior, Shrinkage | Smooth) else 1  # of the weights' draws
    floats_per_draw = n_outputs * (n_copies * n_features + 2 * n_effects + 2)
    n_kept = run.n_chains * run.n_draws
    advice = ("Lower ", named("n_draws"), " or ", named("n_chains"), "; ", named("thin"), " keeps long chains small.")
    checks.fits_in_memory(
        f"{n_kept:,} draws of {n_outputs * (n_features + n_effects):,} coefficients",
        (n_kept + CHAINS * run.n_chains) * floats_per_draw,
        *advice,
    )
