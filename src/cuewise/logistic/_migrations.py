"""What each stored format of the classifier lacked. See `Stored`."""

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
    unnamed = [f"x{j}" for j in range(values["n_features_in_"])]
    values["terms_"], values["prior_scale_draws_"] = list(values.get("feature_names_in_", unnamed)), None
    for name in ("draws", "sd_draws", "correlation_draws", "levels", "terms"):
        values[f"varying_{name}_"] = {}


def add_refit_options(values: dict[str, Any]) -> None:
    """Format 3 could not fit again for `loo`, had fixed default priors, and ran a formula's text as it was typed."""
    if "_fitted" not in values:
        return
    if isinstance(prior := values["prior_"], Smooth) and prior.others is None:
        values["prior_"] = clone(prior).set_params(others=Normal(autoscale=True))
    fitted = values["_fitted"] = dict(values["_fitted"])
    intercept_prior = values["intercept_prior"] or Normal(5.0)
    values["intercept_prior_"] = intercept_prior if fitted["has_intercept"] else None
    sampler = values["sampler"].replace("auto", "hmc")
    fitted["model"] = {"prior": values["prior_"], "intercept_prior": intercept_prior, "sampler": sampler}
    fitted |= {"n_warmup": values["n_warmup"], "thin": values["thin"], "n_learned": 0.0, "counts": None}
    fitted["quadrature"] = None  # so that it predicts from the draws, as it did
    if (coding := fitted["coding"]) is not None:
        coding["response"] = grammar.parse(values["formula"])[0] if values["formula"] else None
        formulas = [coding["formula"], *(grouping.get("formula") for grouping in coding["groupings"])]
        for formula in filter(None, formulas):
            _add_inputs(formula, list(values.get("feature_names_in_", [])))


def _add_inputs(formula: dict[str, Any], columns: list[str]) -> None:
    used = [name for name in columns if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", formula["terms"])]
    formula["inputs"] = {name: {"column": name, "kind": "as typed"} for name in used}
    formula["typed"] = formula["terms"]
    formula["contained"] = [[] for _ in formula["names"]]
