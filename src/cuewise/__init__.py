"""Bayesian logistic regression and cue combination for perception science."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import cuewise.cues as cues
    import cuewise.learning as learning
    import cuewise.logistic as logistic  # noqa: F401
    import cuewise.priors as priors
    import cuewise.psychometric as psychometric
    import cuewise.random as random
    import cuewise.reliability as reliability
    from cuewise._analysis.effects.result import Effects  # noqa: F401
    from cuewise.cues._combiner.estimator import CueCombiner
    from cuewise.logistic import BayesianLogisticClassifier
    from cuewise.trials import read_trials

__all__ = [
    "BayesianLogisticClassifier",
    "CueCombiner",
    "cues",
    "learning",
    "priors",
    "psychometric",
    "random",
    "read_trials",
    "reliability",
]

_UNSTARRED = ("logistic", "plot")  # `import *` must neither load an extra nor hide a user's own `logistic`
_HOMES = {
    "BayesianLogisticClassifier": "logistic",
    "CueCombiner": "cues._combiner.estimator",
    "read_trials": "trials",
    "Effects": "_analysis.effects.result",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `cuewise --help` answers without the scientific stack.
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__ or name in _UNSTARRED:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "logistic", "__version__"]
