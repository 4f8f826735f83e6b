"""Bring the attributes of a stored classifier up to date, one format at a time.

Each function takes the attributes as a dict, and adds in place what one format lacked. A classifier that was never
fitted has no `_fitted`, and needs nothing. See `Stored`.
"""

import math
import re
from typing import Any

from sklearn.base import clone

from cuewise.logistic._data import grammar
from cuewise.priors import Normal, Smooth


def add_sampler_draws(values: dict[str, Any]) -> None:
    """Format 1 kept no statistics of each draw."""
    if "_fitted" in values:
        values["_fitted"] = values["_fitted"] | {"per_draw": {}}


def add_groupings(values: dict[str, Any]) -> None:
    """Format 2 had no varying effects, formulas or learned scales."""
    if "_fitted" not in values:
        return
    values["_fitted"] = values["_fitted"] | {"coding": None, "has_class_weights": False}
    default_names = [f"x{feature}" for feature in range(values["n_features_in_"])]
    values["terms_"] = list(values.get("feature_names_in_", default_names))
    values["prior_scale_draws_"] = None
    for name in ("draws", "sd_draws", "correlation_draws", "levels", "terms"):
        values[f"varying_{name}_"] = {}


def add_refit_options(values: dict[str, Any]) -> None:
    """Format 3 could not fit again for `loo`, had fixed default priors, and ran a formula's text as it was typed."""
    if "_fitted" not in values:
        return
    fitted = dict(values["_fitted"])
    values["_fitted"] = fitted

    # The defaults of format 3 are spelt out, so that a refit has the priors that the fit had.
    prior = values["prior_"]
    if isinstance(prior, Smooth) and prior.others is None:
        prior = clone(prior).set_params(others=Normal(autoscale=True))
        values["prior_"] = prior
    intercept_prior = values["intercept_prior"] or Normal(5.0)
    values["intercept_prior_"] = intercept_prior if fitted["has_intercept"] else None

    sampler = values["sampler"].replace("auto", "hmc")
    fitted["model"] = {"prior": prior, "intercept_prior": intercept_prior, "sampler": sampler}
    fitted["n_warmup"] = values["n_warmup"]
    fitted["thin"] = values["thin"]
    fitted["n_learned"] = 0.0
    fitted["counts"] = None
    fitted["quadrature"] = None  # so that it predicts from the draws, as it did
    if fitted["coding"] is not None:
        _update_coding(fitted["coding"], values["formula"], list(values.get("feature_names_in_", [])))


def add_cutpoints(values: dict[str, Any]) -> None:
    """Format 4 had no ordered classes."""
    if "_fitted" in values:
        values["cutpoints_"] = values["cutpoint_draws_"] = None


def add_offsets(values: dict[str, Any]) -> None:
    """Format 5 had no counts or offsets in a formula, and a grouping's own scale was that of a half-normal."""
    coding = values.get("_fitted", {}).get("coding")
    if coding is not None:
        coding |= {"counts": None, "success_columns": [], "trial_columns": [], "offset": None}
        for grouping in coding["groupings"]:
            grouping["df"] = math.inf


def _update_coding(coding: dict[str, Any], formula_text: str | None, columns: list[str]) -> None:
    coding["response"] = grammar.parse(formula_text).response if formula_text else None
    if coding["formula"]:
        _update_formula(coding["formula"], columns)
    for grouping in coding["groupings"]:
        if grouping.get("formula"):
            _update_formula(grouping["formula"], columns)


def _update_formula(formula: dict[str, Any], columns: list[str]) -> None:
    """Let the formula run as it was typed, with each column that its text mentions as its own alias."""
    formula["inputs"] = {}
    for name in columns:
        as_whole_word = rf"(?<![\w.]){re.escape(name)}(?!\w)"
        if re.search(as_whole_word, formula["terms"]):
            formula["inputs"][name] = {"column": name, "kind": "as typed"}
    formula["typed"] = formula["terms"]
    formula["contained"] = [[] for _ in formula["names"]]
