"""The scikit-learn estimator: its options, and `fit`. Its other methods come from the classes it extends."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, validate_data

from cuewise import _table
from cuewise._core.errors import warn
from cuewise._core.progress import Progress, Verbose
from cuewise._core.storage import Stored, all_or_nothing
from cuewise._core.threads import Workers, single_threaded_blas
from cuewise._core.typing import RandomState
from cuewise._table.order import Ordered, declared_order
from cuewise.logistic import _migrations
from cuewise.logistic._data import grammar
from cuewise.logistic._data.coding import columns_read, learn_coding
from cuewise.logistic._data.design import Coding, Inputs, as_frame, read_inputs
from cuewise.logistic._data.group_checks import caution_about_far_slopes, require_repeats
from cuewise.logistic._data.left_side import responses_in
from cuewise.logistic._data.responses import (
    kind_of_counts,
    read_ordered_responses,
    read_responses,
    warn_if_counts,
    with_class_weights,
)
from cuewise.logistic._fitting.convergence import LONGER, needs_only_time, warning_about_draws
from cuewise.logistic._fitting.fit import Fit, fit
from cuewise.logistic._fitting.model import Model, with_guessed_class
from cuewise.logistic._inference.reading import ACCEPTED_X
from cuewise.logistic._model.links import LINKS
from cuewise.logistic._options import checked_model, checked_run, with_named_priors
from cuewise.logistic._prediction.effects import scale_draws
from cuewise.logistic._reporting.method import ReportMixin
from cuewise.priors import Horseshoe, Normal, Ridge, Smooth, StudentT, Varying


class BayesianLogisticClassifier(Stored, ReportMixin, ClassifierMixin, BaseEstimator, home="cuewise"):
    """Bayesian logistic, probit, softmax or ordinal regression, with optional lapses.

    Parameters
    ----------
    prior : one of cuewise.priors, or a mapping, optional
        The prior of the coefficients. The default learns its scales from the data, so it suits a few steep weights,
        many faint ones, or a mixture, in any units. A mapping, as in ``{"level": Normal(1)}``, sets terms by name, and
        a grouping's SDs by its name. The other terms' scales are learned, unless it has the key "others".
    fit_intercept : bool, default True
        Whether to add an intercept.
    intercept_prior : priors.Normal or priors.StudentT, optional
        The prior of the linear predictor at the features' mean. The default is ``Normal(5)``, which a
        learned prior widens to suit the weights.
    link : {"logit", "probit"}, default "logit"
        With more than two classes that have no order, "logit" is the softmax.
    lapse : float or "fit", default 0
        The share of trials on which the response is at chance, whatever the stimulus.
    lapse_prior : (float, float), default (1, 10)
        The parameters of the Beta prior of a fitted lapse rate.
    lapse_bias : float, default 0.5
        The share of lapses that give the second of two classes. Over 0.5, they are mostly false alarms.
    guess : float, default 0
        In a forced choice scored as correct or not, the chance rate, such as 0.5. Of two numbers, the larger means
        correct. Words are read for their meaning.
    sampler : {"auto", "hmc", "gibbs", "laplace"}, default "auto"
        "auto" is Hamiltonian Monte Carlo. "gibbs" is the sampler of Holmes & Held (2006), for the plain
        two-class model. "laplace" is a Gaussian approximation for very large data.
    n_chains : int, default 4
        HMC runs four chains for the price of one.
    n_draws : int, default 1000
        The draws that each chain keeps.
    n_warmup : int, optional
        Iterations dropped from the start of each chain. By default there are as many as the posterior needs.
    thin : int, default 1
        Iterations for each draw that is kept.
    n_jobs : int, optional
        Threads, with -1 for all cores. The draws do not depend on it.
    random_state : None, int, Generator or RandomState
        The source of randomness.
    verbose : bool or "auto", default "auto"
        Whether to show a progress bar. "auto" shows one for long fits on a terminal or in a notebook.
    varying : list of priors.Varying, optional
        Intercepts and slopes that vary between groups, such as observers. Each names its columns of X.
    formula : str, optional
        The terms, from the columns of X, as in ``"response ~ level * cue + (1 + level | observer)"``. It is run as
        code, so never take one from a source that you do not trust.
    class_weight : mapping or "balanced", optional
        How many trials each trial of a class counts as. "balanced" makes the classes' totals equal. Probabilities are
        then those of a world with the weighted base rates, and intervals are no longer those of the data.
    ordered : bool or list, optional
        The classes from low to high, or True to sort them. The model is then ``P(y <= k) = F(cutpoints_[k] - x @
        coef_[0])``. By default that is the model for an ordered Categorical of three classes or more.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted or in their own order. Of two, the second is the positive class.
    coef_, intercept_ : ndarray of shape (n_outputs, n_features) and (n_outputs,)
        Posterior means. There is one output for two classes, or ordered ones. Otherwise there is one per class, and
        they sum to 0. The intercept of ordered classes is 0.
    coef_draws_, intercept_draws_ : ndarray
        The draws, with (n_chains, n_draws) in front of those shapes.
    cutpoints_, cutpoint_draws_ : ndarray of shape (n_classes - 1,) and (n_chains, n_draws, n_classes - 1), or None
        The cutpoints of ordered classes: their posterior means, and their draws.
    lapse_ : float
        The lapse rate, or its posterior mean.
    lapse_draws_ : ndarray of shape (n_chains, n_draws)
        Its draws.
    terms_ : list of str
        The name of each coefficient. A grouping's column has none.
    varying_draws_ : dict of ndarray of shape (n_chains, n_draws, n_levels, n_terms)
        By grouping, each level's departure from the population. With more than two classes, one for each class.
    varying_sd_draws_, varying_correlation_draws_ : dict of ndarray
        The terms' SDs, (n_chains, n_draws, n_terms), and their correlation matrices.
    varying_levels_, varying_terms_ : dict of list
        The levels, sorted, and the terms, with the intercept first.
    prior_scale_draws_ : ndarray of shape (n_chains, n_draws), or None
        The draws of τ, under ``Ridge`` or ``Horseshoe``.
    prior_, intercept_prior_ : prior
        The priors, with whatever the data chose at its most typical value. The default gives a ``Normal``.
    converged_ : bool
        False if `fit` gave a `ConvergenceWarning`.
    sampler_stats_ : dict
        The sampler's own figures, such as `n_warmup`, `acceptance` and `n_divergent`.
    n_features_in_ : int
        The number of columns of X or, with a formula, of those that it reads.
    feature_names_in_ : ndarray
        Their names, if X had them. If a formula has as many terms, these are the terms' names.

    Examples
    --------
    >>> from cuewise import BayesianLogisticClassifier
    >>> model = BayesianLogisticClassifier(random_state=0).fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.5]]).tolist()
    ['yes']
    """

    _migrations = (
        _migrations.add_sampler_draws,
        _migrations.add_groupings,
        _migrations.add_refit_options,
        _migrations.add_cutpoints,
        _migrations.add_offsets,
    )

    def __init__(
        self,
        prior: Normal | StudentT | Smooth | Ridge | Horseshoe | Mapping[Any, Normal | StudentT] | None = None,
        *,
        fit_intercept: bool = True,
        intercept_prior: Normal | StudentT | None = None,
        link: Literal["logit", "probit"] = "logit",
        lapse: float | Literal["fit"] = 0.0,
        lapse_prior: tuple[float, float] = (1.0, 10.0),
        lapse_bias: float = 0.5,
        guess: float = 0.0,
        sampler: Literal["auto", "hmc", "gibbs", "laplace"] = "auto",
        n_chains: int = 4,
        n_draws: int = 1000,
        n_warmup: int | None = None,
        thin: int = 1,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        varying: Sequence[Varying] | None = None,
        formula: str | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        ordered: Ordered = None,
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.link = link
        self.lapse = lapse
        self.lapse_prior = lapse_prior
        self.lapse_bias = lapse_bias
        self.guess = guess
        self.sampler = sampler
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.n_warmup = n_warmup
        self.thin = thin
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.varying = varying
        self.formula = formula
        self.class_weight = class_weight
        self.ordered = ordered

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
    ) -> Self:
        """Draw from the posterior. A `ConvergenceWarning` says when the draws cannot be trusted.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The features, and the columns of any groups.
        y : array_like of shape (n_samples,)
            Labels of any type. They can be left out if the formula names their column.
        sample_weight : array_like of shape (n_samples,), optional
            Counts: a row of weight 3 is three trials. So the weights' scale sets the posterior's width.
        n_trials : int or array_like of shape (n_samples,), optional
            For binomial data, each row's trials. `y` is then its successes, and the classes are 0 and 1.

        Returns
        -------
        self
            The fitted classifier. A fit that fails or is interrupted leaves it as it was.
        """
        with all_or_nothing(self):
            convergence_warning, caution = self._fit(X, y, sample_weight, n_trials)
        if caution:
            warn(caution)
        if convergence_warning:
            warn(convergence_warning, category=ConvergenceWarning)
        return self

    def sample_prior(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
    ) -> Self:
        """Give a copy of the classifier whose draws are from its prior, to see what that implies.

        Its `summary`, `predictions`, `check` and figures are then those of the prior. This classifier is left as it is.

        Parameters
        ----------
        X, y, sample_weight, n_trials
            As for `fit`. The responses only name the classes, and set any scales that the prior learns.

        Returns
        -------
        BayesianLogisticClassifier
        """
        copy = clone(self).set_params(sampler="auto")
        convergence_warning, _ = copy._fit(X, y, sample_weight, n_trials, is_prior_only=True)
        if convergence_warning:
            warn(convergence_warning, category=ConvergenceWarning)
        return copy

    def _fit(
        self,
        X: ArrayLike,
        y: Any,
        sample_weight: ArrayLike | None,
        n_trials: Any = None,
        *,
        is_prior_only: bool = False,
    ) -> tuple[str | None, str]:
        """Fit, and return two warnings in place of issuing them: one about convergence, and one about the data."""
        if self.formula is not None:
            parsed = grammar.parse(self.formula)
            y, n_trials = responses_in(as_frame(X), parsed.response, parsed.counts, y, n_trials)
        y_name = getattr(y, "name", None)
        order = declared_order(self.ordered, y)
        is_ordered = order is not None or bool(self.ordered)
        checked_X, y = self._checked_data(X, y)
        weights = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(y))
        n_trials_by_row = _table.per_row("n_trials", n_trials, X)
        if is_ordered:
            responses, self.classes_ = read_ordered_responses(y, weights, n_trials_by_row, order)
        else:
            responses, self.classes_ = read_responses(y, weights, n_trials_by_row)
        model = checked_model(self, is_ordered)

        coding = None
        if self._has_groups_or_formula:
            coding = self._learn_coding(checked_X, responses.trials > 0, y_name)
            design = read_inputs(checked_X, coding)
            names: NDArray | None = np.array(coding["names"], object)
            require_repeats(coding, design, responses.trials)
            model = model.with_coding(coding)
        else:
            design = Inputs(checked_X)
            names = getattr(self, "feature_names_in_", None)
        model = with_named_priors(model, [] if names is None else list(names))._replace(is_prior_only=is_prior_only)
        if is_ordered and not model.has_intercept:
            raise ValueError("The cutpoints of ordered classes take the intercept's place, so it cannot be left out.")

        with (
            single_threaded_blas(),
            Progress(0, "Sampling", self.verbose) as progress,
            Workers(self.n_jobs, lambda: progress.update(0)) as workers,
        ):
            run = checked_run(self, workers, progress)
            unique_rows = responses.unique_rows(design.keys())
            unique_rows = with_class_weights(unique_rows, self.class_weight, self.classes_)
            if self.ordered is None and not is_ordered:
                warn_if_counts(design.features, unique_rows, self.classes_)
            model = with_guessed_class(design, unique_rows, self.classes_, model, run)

            result = fit(design, names, unique_rows, model, run)
            convergence_warning = self._set_attributes(result, model, names)
            if convergence_warning and needs_only_time(run, model.sampler, self.sampler_stats_):
                run = run._replace(thin=LONGER * run.thin)
                result = fit(design, names, unique_rows, model, run)
                result.posterior.stats.setdefault("thin", run.thin)
                convergence_warning = self._set_attributes(result, model, names)
            is_plain = design.offset is None and not is_prior_only
            quadrature = result.quadrature(model, unique_rows.weights.sum()) if is_plain else None

        self._set_cutpoints(result, is_ordered)
        self._fitted = {
            "likelihood": asdict(model.likelihood),
            "has_intercept": model.has_intercept,
            "model": {"prior": model.prior, "intercept_prior": model.intercept_prior, "sampler": model.sampler},
            "n_warmup": run.n_warmup,
            "thin": run.thin,
            "n_learned": result.n_learned,
            "coding": coding,
            "counts": kind_of_counts(n_trials),
            "has_class_weights": self.class_weight is not None,
            "digest": None if is_prior_only else unique_rows.digest,
            "per_draw": result.posterior.per_draw,
            "quadrature": quadrature,
        }
        about_slopes = "" if coding is None else caution_about_far_slopes(coding, design)
        cautions = [caution for caution in (about_slopes, result.caution) if caution]
        return convergence_warning, " ".join(cautions)

    @property
    def _has_groups_or_formula(self) -> bool:
        has_groups = self.varying is not None and self.varying not in ([], ())
        return self.formula is not None or has_groups

    def _checked_data(self, X: ArrayLike, y: Any) -> tuple[Any, NDArray]:
        """Give X and y. X is a table if the model has groups or a formula, and otherwise a matrix."""
        if not self._has_groups_or_formula:
            return validate_data(self, _table.features(X), _table.per_row("y", y, X), **ACCEPTED_X)

        table = as_frame(X)
        y = validate_data(self, y=_table.per_row("y", y, X))
        validate_data(self, table, y, skip_check_array=True)  # which only records the columns' number and names
        check_consistent_length(table, y)
        return table, y

    def _learn_coding(self, table: pd.DataFrame, is_used: NDArray, y_name: Hashable) -> Coding:
        """Learn how to read the table, and record which of its columns a formula takes."""
        coding = learn_coding(table, self.varying, self.formula, self.fit_intercept, is_used, y_name)
        terms = coding["names"]
        if not (coding["has_intercept"] or terms):
            raise ValueError("The model needs an intercept or a feature, for the groups to vary about.")
        if self.formula is not None and hasattr(self, "feature_names_in_"):
            # Tools such as SelectFromModel pair these names with coef_ by position, and refuse only another length.
            # So if there are as many terms as columns, the names have to be the terms'.
            columns = columns_read(coding)
            self.feature_names_in_ = np.array(terms if len(columns) == len(terms) else columns, object)
            self.n_features_in_ = len(columns)
        return coding

    def _set_attributes(self, result: Fit, model: Model, names: NDArray | None) -> str | None:
        """Set the public attributes from a fit, and give its convergence warning if it has one."""
        posterior = result.posterior
        self.coef_draws_ = posterior.coef
        self.intercept_draws_ = posterior.intercept
        self.lapse_draws_ = posterior.lapse
        self.coef_ = posterior.coef.mean(axis=(0, 1))
        self.intercept_ = posterior.intercept.mean(axis=(0, 1))
        self.lapse_ = float(posterior.lapse.mean()) if model.likelihood.fits_lapse else model.likelihood.lapse
        self.terms_ = [f"x{feature}" for feature in range(self.coef_.shape[1])] if names is None else list(names)

        self.prior_ = clone(result.prior)
        self.prior_scale_draws_ = posterior.tau
        self.intercept_prior_ = clone(result.intercept_prior) if model.has_intercept else None

        groupings = result.effects(model)
        self.varying_draws_ = {grouping.name: grouping.draws for grouping in groupings}
        self.varying_sd_draws_ = {grouping.name: grouping.sd for grouping in groupings}
        self.varying_correlation_draws_ = {grouping.name: grouping.correlation for grouping in groupings}
        self.varying_levels_ = {grouping.name: grouping.levels for grouping in groupings}
        self.varying_terms_ = {grouping.name: grouping.terms for grouping in groupings}

        self.sampler_stats_ = posterior.stats
        scales = scale_draws(posterior.tau, groupings)
        convergence_warning = warning_about_draws(posterior.sampled, model.sampler, posterior.stats, scales)
        self.converged_ = convergence_warning is None
        return convergence_warning

    def _set_cutpoints(self, result: Fit, is_ordered: bool) -> None:
        """Move the intercept of ordered classes into their cutpoints."""
        self.cutpoints_ = self.cutpoint_draws_ = None
        if is_ordered:
            about_intercept = 0 if result.posterior.cutpoints is None else result.posterior.cutpoints
            self.cutpoint_draws_ = about_intercept - self.intercept_draws_
            self.cutpoints_ = self.cutpoint_draws_.mean(axis=(0, 1))
            self.intercept_draws_ = np.zeros_like(self.intercept_draws_)
            self.intercept_ = np.zeros(1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        multi_class_links = [name for name, link in LINKS.items() if link.for_many_classes]
        is_ordered = self.ordered is not None and self.ordered is not False
        takes_many = is_ordered or self.link in multi_class_links
        tags.classifier_tags.multi_class = takes_many and self.sampler != "gibbs" and not self.guess
        tags.classifier_tags.poor_score = is_ordered  # on the checks' classes, which have no order
        return tags
