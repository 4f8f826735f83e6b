"""Checking a `BayesianLogisticClassifier`'s options, once its classes are known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._ext.regression import is_compiled
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic._data.grouping_terms import set_prior
from cuewise.logistic._fitting.model import Model
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.links import LINKS
from cuewise.priors._by_term import places_of
from cuewise.priors._prior import Prior, checked_prior


def checked_run(classifier: Any, workers: Workers, progress: Progress) -> Run:
    n_chains = checks.whole("n_chains", classifier.n_chains, high=10_000)
    n_draws = checks.whole("n_draws", classifier.n_draws)
    n_warmup = None if classifier.n_warmup is None else checks.whole("n_warmup", classifier.n_warmup, low=0)
    thin = checks.whole("thin", classifier.thin, high=10**6)
    seed = seeding.seed_sequence(classifier.random_state)
    return Run(n_chains, n_draws, n_warmup, thin, seed, workers, progress)


def checked_model(classifier: Any, is_ordered: bool) -> Model:
    prior: Any = classifier.prior
    if isinstance(prior, Mapping):
        prior = {key: _checked_part(key, own) for key, own in prior.items()}
    else:
        prior = checked_prior(named("prior"), prior)
    intercept_prior = checked_prior(named("intercept_prior"), classifier.intercept_prior, for_any_terms=True)
    sampler = checks.one_of("sampler", classifier.sampler, ("auto", "hmc", "gibbs", "laplace"))
    return Model(
        likelihood=_checked_likelihood(classifier, is_ordered),
        prior=clone(prior, safe=False),
        intercept_prior=clone(intercept_prior, safe=False),
        has_intercept=bool(checks.one_of("fit_intercept", classifier.fit_intercept, (True, False))),
        sampler=sampler.replace("auto", "hmc"),
    )


def _checked_part(key: Any, prior: Any) -> Prior:
    if not (isinstance(prior, Prior) and prior._suits_any_terms):
        raise OptionError(named("prior"), f" needs priors.Normal or priors.StudentT for {key!r}; got {prior!r}.")
    return prior


def with_named_priors(model: Model, names: list[str]) -> Model:
    """Move to their own places the priors that a mapping gives the intercept and the groupings' SDs.

    The groupings are changed in place.
    """
    if not isinstance(model.prior, dict):
        return model
    by_term = dict(model.prior)
    for key in ("intercept", "Intercept"):
        if key in by_term and key not in names and model.has_intercept:
            if model.intercept_prior is not None:
                raise OptionError(
                    "The intercept is in ", named("prior"), ", so leave out ", named("intercept_prior"), "."
                )
            model = model._replace(intercept_prior=by_term.pop(key))
    of_groupings = set()
    for grouping in model.groupings:
        name = grouping["name"]
        first_name = next(other["name"] for other in model.groupings if other["columns"] == grouping["columns"])
        own_keys = [f"sd({term} | {name})" for term in grouping["terms"]]
        shared_keys = [key for key in (name, first_name) if key in by_term and not places_of(key, names)]
        if shared_keys or by_term.keys() & own_keys:
            for_all = by_term[shared_keys[0]] if shared_keys else None
            _set_prior_of_sds(grouping, {key: by_term.get(key, for_all) for key in own_keys})
        of_groupings.update(own_keys + shared_keys)
    by_term = {key: prior for key, prior in by_term.items() if key not in of_groupings}
    return model._replace(prior=by_term or None)


def _set_prior_of_sds(grouping: dict[str, Any], priors: dict[str, Any]) -> None:
    kinds = {None if prior is None else (getattr(prior, "df", np.inf), prior.autoscale) for prior in priors.values()}
    if len(kinds) > 1:
        raise OptionError(
            named("prior"), f" must give {listing(priors)} priors of one kind, which differ only in their scales."
        )
    if any(
        np.any(prior.mean) or np.ndim(prior.scale) or getattr(prior, "covariance", None) is not None
        for prior in priors.values()
    ):
        raise OptionError(named("prior"), " takes one scale for an SD, and no mean, since it is folded at zero.")
    ((df, autoscale),) = kinds  # type: ignore[misc]
    df = checks.number("The df of an SD's prior", df, low=1, ends="[]")
    set_prior(grouping, [prior.scale for prior in priors.values()], autoscale, df)


def _checked_likelihood(classifier: Any, is_ordered: bool) -> Likelihood:
    link = checks.one_of("link", classifier.link, LINKS)
    guess = checks.number("guess", classifier.guess, low=0, high=1, ends="[)")
    n_classes = len(classifier.classes_)
    has_cutpoints = is_ordered and n_classes > 2
    takes_many = is_compiled(link) if has_cutpoints else LINKS[link].for_many_classes
    if n_classes > 2 and (guess or not takes_many):
        binary_option = Option("guess", guess) if guess else Option("link", link)
        raise OptionError(
            "Only binary classification is supported with ",
            binary_option,
            f", which is for two classes, but y has {n_classes}: {listing(classifier.classes_, 10)}.",
        )
    likelihood = Likelihood(n_classes, link, guess=guess, is_ordered=has_cutpoints)
    if isinstance(classifier.lapse, str) and classifier.lapse == "fit":
        likelihood = replace(likelihood, lapse_prior=_checked_lapse_prior(classifier))
    else:
        lapse = checks.number(checks.unless("lapse", '"fit"'), classifier.lapse, low=0, high=1, ends="[)")
        likelihood = replace(likelihood, lapse=lapse)
    return _with_lapse_bias(likelihood, classifier.lapse_bias)


def _with_lapse_bias(likelihood: Likelihood, given: Any) -> Likelihood:
    lapse_bias = checks.number("lapse_bias", given, low=0, high=1)
    if lapse_bias == 0.5:
        return likelihood
    if likelihood.n_classes > 2 or likelihood.guess:
        raise OptionError(
            Option("lapse_bias", given), " is for two classes, with no ", named("guess"), ". Leave it out."
        )
    if not likelihood.is_mixed:
        raise OptionError(Option("lapse_bias", given), " needs lapses, so add ", Option("lapse", "fit"), ".")
    return replace(likelihood, lapse_bias=lapse_bias)


def _checked_lapse_prior(classifier: Any) -> tuple[float, float]:
    if np.array(classifier.lapse_prior, dtype=object).shape != (2,):
        raise OptionError(
            named("lapse_prior"), f" must be the two parameters of a Beta prior; got {classifier.lapse_prior!r}."
        )
    a, b = [
        checks.number("Each of lapse_prior", value, low=0.1, high=1e9, ends="[]") for value in classifier.lapse_prior
    ]
    return a, b
