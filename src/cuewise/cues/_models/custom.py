"""Models that users shape or write."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.storage import Stored
from cuewise._table import Columns
from cuewise.cues._models.fitting.shaping import MOST_PARAMETERS
from cuewise.cues._models.fitting.strategies import STRATEGIES


@dataclass(frozen=True, repr=False)
class Model(Stored, home="cuewise.cues"):
    """An observer model of your own, for `compare_models`.

    Parameters
    ----------
    parameters : mapping
        Each parameter's lowest and highest value, by name.
    likelihood : callable
        ``likelihood(trials, **values)`` gives, for each row, the probability or the density of the response that was
        given. `trials` is one observer's usable rows, in order and with all your columns, and each value is a number.
        If parameters differ ``by`` a column, it gets the rows of one level at a time.
    simulate : callable, optional
        ``simulate(trials, rng, **values)`` gives a new response for each row. A recovery needs it if the responses are
        continuous, or depend on those of other trials.
    """

    parameters: Mapping[str, tuple[float, float]]
    likelihood: Callable[..., Any]
    simulate: Callable[..., Any] | None = None

    reads_every_column = True  # so the record of a call covers them all

    def __post_init__(self) -> None:
        given = checks.mapping("parameters", self.parameters, "names to their lowest and highest values")
        checks.whole("The number of parameters", len(given), high=MOST_PARAMETERS)
        object.__setattr__(self, "parameters", {name: _bounds(name, ends) for name, ends in given.items()})
        _require_arguments("likelihood", self.likelihood, ["trials"], list(given))
        if self.simulate is not None:
            _require_arguments("simulate", self.simulate, ["trials", "rng"], list(given))

    def __repr__(self) -> str:
        simulate = f", simulate={name_of(self.simulate)}" if self.simulate else ""
        return f"cues.Model(parameters={self.parameters!r}, likelihood={name_of(self.likelihood)}{simulate})"


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "function"


def _bounds(name: Any, ends: Any) -> tuple[float, float]:
    if not (isinstance(name, str) and name.isidentifier()):
        raise OptionError(named("parameters"), f" are passed to the function by name, and {name!r} cannot be.")
    numbers = _table.finite(f"The bounds of {name}", ends)
    if numbers.shape != (2,) or np.diff(numbers) < 0:
        raise OptionError(named("parameters"), f" needs a lowest and then a highest value for {name}; got {ends!r}.")
    return float(numbers[0]), float(numbers[1])


def _require_arguments(option: str, function: Any, leading: list[str], names: list[str]) -> None:
    try:
        inspect.signature(function).bind(*leading, **dict.fromkeys(names))
    except TypeError as error:
        raise OptionError(named(option), f" must be a function of ({', '.join(leading + names)}): {error}.") from None


def variant(
    model: str | Model,
    *,
    by: Mapping[str, Columns] | None = None,
    tied: Sequence[Sequence[str]] = (),
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, Any]:
    """Shape the parameters of one rival in `compare_models`.

    Parameters
    ----------
    model : str or Model
        A built-in model's name, or a model of your own.
    by, tied, fixed, bounds : optional
        As in `compare_models`, to whose own they are added. Where both name a parameter, these prevail.

    Returns
    -------
    dict
        To pass as one of `models`, under a name of your choice.
    """
    if not isinstance(model, Model):
        checks.one_of("model", model, STRATEGIES)
    shape = {"by": by, "tied": tied, "fixed": fixed, "bounds": bounds}
    return {"model": model} | {option: value for option, value in shape.items() if value not in (None, ())}
