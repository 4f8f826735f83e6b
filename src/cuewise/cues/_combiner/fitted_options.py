"""What a combiner keeps for its predictions in `_fitted`, where `set_params` cannot reach, and older forms of that.

`_fitted` is stored in pickles, so it holds only plain values:

    "prior"          the prior's mean and reliability, which are both zero if there is no prior
    "nonnegative"    whether negative weights are ruled out
    "estimated"      the fields of `uncertainty.Estimated`, or None if the covariance is taken as known
"""

from typing import Any

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise.priors._prior import Prior


def kept(prior: Any, nonnegative: bool) -> dict[str, Any]:
    """Check the prior, and give `_fitted` as it is before any covariance has been estimated."""
    return {"prior": _prior_mean_and_reliability(prior), "nonnegative": nonnegative, "estimated": None}


def _prior_mean_and_reliability(prior: Any) -> tuple[float, float]:
    if prior is None:
        return 0.0, 0.0
    pair = prior._mean_and_sd() if isinstance(prior, Prior) else prior
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise OptionError(named("prior"), f" must be priors.Normal(sd, mean=mean), or (mean, sd); got {prior!r}.")
    mean, sd = pair
    mean = checks.number("The prior's mean", mean)
    sd = checks.number("The prior's SD", sd, low=1e-150)
    return mean, sd**-2


def _keep_fitted_options(values: dict[str, Any]) -> None:
    """Format 1 read these options afresh for each prediction."""
    if "weights_" in values:
        values["_fitted"] = {
            "prior": _prior_mean_and_reliability(values["prior"]),
            "nonnegative": values["nonnegative"],
        }


def _take_covariance_as_known(values: dict[str, Any]) -> None:
    """Format 2 did not keep how many rows it had seen, and its SDs stay as they were."""
    if "weights_" in values:
        values["_fitted"] = values["_fitted"] | {"estimated": None}


MIGRATIONS = (_keep_fitted_options, _take_covariance_as_known)
