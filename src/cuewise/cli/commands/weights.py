"""`cuewise weights`: the features that drive choices or ratings, block by block."""

import argparse
import math
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed

_MODEL_FLAGS = ("fit_intercept", "link", "guess", "sampler", "n_draws", "thin", "class_weight")


def add_flags(command: argparse.ArgumentParser) -> None:
    add = _flags.add_feature_analysis(command)
    add("--block", nargs="+", metavar="COLUMN", help="the blocks")
    _flags.add_ordered(add, "for ratings, the responses")
    add("--bias-by", nargs="+", metavar="COLUMN", help="sessions within a block (default: found by name)")
    _flags.add_insistence(add, "bias-by", "keep one bias in a block, even if it moves between sessions")
    add("--history", nargs="+", metavar="COLUMN=N", help="add features for a column's N past trials")
    add("--session", nargs="+", metavar="COLUMN", help="where --history starts afresh (default: found by name)")
    _flags.add_contrast(add)
    add("--n-references", type=int, metavar="N", help="fits of each reference observer per block (default 5)")
    add = command.add_argument_group("model").add_argument
    add("--prior", choices=["normal", "student-t", "smooth", "ridge", "horseshoe"], help="default normal")
    add("--n-nonzero", type=float, metavar="N", help="for horseshoe: the weights expected to matter")
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's template")
    add(
        "--scale",
        type=float,
        metavar="SD",
        help="the prior's scale, in the features' units (default automatic)",
    )
    add("--shape", nargs="+", type=int, metavar="N", help="rows and columns, if the template is an image")
    add("--fit-intercept", action=argparse.BooleanOptionalAction, help="add an intercept (default)")
    add("--link", choices=["logit", "probit"], help="default logit")
    add("--lapse", type=_flags.number_or_word, metavar="RATE", help="a fixed rate, or `fit` (default: if it is clear)")
    add("--guess", type=float, metavar="RATE", help="the chance rate of a forced choice scored as correct or not")
    add("--sampler", choices=["auto", "hmc", "gibbs", "laplace"], help="default auto, which is hmc")
    add("--n-draws", type=int, metavar="N", help="draws that each of four chains keeps (default 1000)")
    add("--class-weight", choices=["balanced"], help="weigh the two responses equally")
    add("--thin", type=int, metavar="N", help="iterations for each draw kept (default 1)")


def run(options: Typed) -> Any:
    from cuewise.cli import _reading

    trials = _reading.feature_trials(options)
    n_features = len(options["features"])
    shape = options.pop("shape", [n_features])
    if math.prod(shape) != n_features:
        raise ValueError(f"--shape {' '.join(map(str, shape))} does not hold {n_features} features.")
    prior = _prior(options.pop("prior", "normal"), options.pop("scale", None), shape, options.pop("n_nonzero", None))
    of_model = {name: options.pop(name) for name in _MODEL_FLAGS if name in options}
    model = cuewise.BayesianLogisticClassifier(prior, **of_model)
    result = cuewise.learning.analyze_blocks(trials, model=model, **options)
    if len(shape) == 2:  # so that the report draws the templates as images
        result.options["shape"] = shape
    return result


def _prior(family: str, scale: float | None, shape: list[int], n_nonzero: float | None) -> Any:
    """Without a scale, a prior does not depend on the features' units. None is the classifier's default."""
    if n_nonzero is not None and family != "horseshoe":
        raise ValueError("--n-nonzero goes with --prior horseshoe.")
    if family == "smooth":
        return cuewise.priors.Smooth(shape, scale=scale)
    if family == "horseshoe":
        return cuewise.priors.Horseshoe(n_nonzero, slab_scale=scale)
    if family == "ridge":
        return cuewise.priors.Ridge(scale)
    if family == "student-t":
        return cuewise.priors.StudentT(autoscale=True) if scale is None else cuewise.priors.StudentT(scale)
    return None if scale is None else cuewise.priors.Normal(scale)


COMMAND = Command(
    name="weights",
    purpose="the features that drive choices or ratings, block by block",
    example="demo/simulated-learning.csv --features x1..x20 --response response --block block --category category",
    add_flags=add_flags,
    run=run,
)
