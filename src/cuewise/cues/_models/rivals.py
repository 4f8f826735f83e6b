"""From the user's `models`, and the options that shape them, to each rival's own list of parameters."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise.cues._models.custom import Model, name_of, variant
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.shaping import Groups, split, tie
from cuewise.cues._models.fitting.strategies import STRATEGIES, unfit_for_unity

MOST_MODELS = 50
_RESERVED = ("data", "model")  # which the tables use beside the models' names


class Shape(NamedTuple):
    by: dict[str, list[Hashable]]
    tied: list[list[str]]
    fixed: dict[str, Any]
    bounds: dict[str, Any]

    @classmethod
    def of(cls, by: Any = None, tied: Any = (), fixed: Any = None, bounds: Any = None) -> Self:
        by = checks.mapping("by", by, "parameters to the columns that they differ by")
        fixed = checks.mapping("fixed", fixed, "parameters' names to values")
        bounds = checks.mapping("bounds", bounds, "parameters' names to pairs of values")
        if in_both := sorted(map(str, set(fixed) & set(bounds))):
            raise OptionError(
                f"{in_both[0]} is in both ", named("fixed"), " and ", named("bounds"), ". Keep it in one."
            )
        groups = [] if tied is None else _table.as_list(tied)
        are_names = all(isinstance(name, str) for group in groups for name in _table.as_list(group))
        if isinstance(tied, Mapping) or not are_names:
            raise OptionError(
                "List the parameters that are one, as in ", Option("tied", [("sigma[A]", "sigma[B]")]), "."
            )
        if groups and all(isinstance(name, str) for name in groups):
            groups = [groups]
        columns = {name: [] if own is None else _table.as_list(own) for name, own in by.items()}
        return cls(columns, list(map(_table.as_list, groups)), dict(fixed), dict(bounds))

    def names(self) -> list[Any]:
        return [*self.by, *(name for group in self.tied for name in group), *self.fixed, *self.bounds]

    def stored(self) -> dict[str, Any]:
        return self._asdict() | {
            "fixed": {name: float(value) for name, value in self.fixed.items()},
            "bounds": {name: (float(low), float(high)) for name, (low, high) in self.bounds.items()},
        }

    def within(self, space: Parameters) -> "Shape":
        """Keep what names the parameters of one rival."""

        def kept(given: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in given.items() if space.called(name)}

        tied = [group for group in self.tied if all(map(space.called, group))]
        return Shape(kept(self.by), tied, kept(self.fixed), kept(self.bounds))


class Wanted(NamedTuple):
    model: str | Model
    shape: Shape


class Rival(NamedTuple):
    name: str
    model: Any  # a key of `STRATEGIES`, or the user's own `Model`
    space: Parameters

    @property
    def is_own(self) -> bool:
        return self.space.is_own


def wanted_models(models: Any) -> dict[str, Wanted]:
    """Name each model. A list of built-in ones is put in their standard order."""
    if not isinstance(models, Mapping) or "model" in models:
        models = _named([models] if isinstance(models, Mapping | Model) else models)
    checks.whole("The number of models", len(models), high=MOST_MODELS)
    wanted = {}
    for name, given in models.items():
        if not isinstance(name, str) or not name.strip() or name in _RESERVED:
            raise OptionError(named("models"), f" needs names that are text, but not 'data' or 'model'; got {name!r}.")
        options = dict(given) if isinstance(given, Mapping) else {"model": given}
        model = options.pop("model", None)
        if callable(model):
            raise OptionError(named("models"), f" has a bare function for {name!r}. Wrap it in cues.Model.")
        for option in options:
            checks.one_of(f"An option of {name!r}", option, Shape._fields)
        wanted[name] = Wanted(variant(model)["model"], Shape.of(**options))
        _require_own_rule(name, wanted[name])
    return wanted


def _require_own_rule(name: str, wanted: Wanted) -> None:
    """The built-in models share one list of parameters, so a variant could name another's rule to no effect."""
    if isinstance(wanted.model, Model):
        return
    others = {strategy.rule for strategy in STRATEGIES.values()} - {STRATEGIES[wanted.model].rule}
    for parameter in wanted.shape.names():
        if str(parameter).partition("[")[0] in others:
            raise ValueError(f"The variant {name!r} names {parameter}, which {wanted.model} does not have.")


def _named(models: Any) -> dict[str, Any]:
    asked = list(STRATEGIES) if models is None else _table.as_list(models)
    own = [model for model in asked if isinstance(model, Model)]
    names = [name_of(model.likelihood) for model in own]
    built_in = [model for model in asked if not isinstance(model, Model)]
    is_unnamed = any(isinstance(model, Mapping) or callable(model) for model in built_in)
    if is_unnamed or len(set(names) - set(STRATEGIES)) < len(names):
        raise OptionError(named("models"), " must map a name to each variant, and to each cues.Model of your own.")
    for name in built_in if asked else [None]:  # an empty list is refused like a wrong name
        checks.one_of("models", name, STRATEGIES)
    return {name: name for name in STRATEGIES if name in built_in} | dict(zip(names, own, strict=True))


def columns_of(wanted: dict[str, Wanted], shared: Shape) -> list[Hashable]:
    """List the columns that any parameter differs by."""
    shapes = [shared, *(one.shape for one in wanted.values())]
    return list(dict.fromkeys(column for shape in shapes for columns in shape.by.values() for column in columns))


def own_parameters(model: Model) -> Parameters:
    bounds = [(name, *ends) for name, ends in model.parameters.items()]
    return Parameters.of(bounds, is_users=np.ones(len(bounds), bool), is_own=True)


def shaped_rivals(wanted: dict[str, Wanted], shared: Shape, built_in: Parameters | None, groups: Groups) -> list[Rival]:
    """A name in the `shared` shape applies to the rivals that have it, and must be known to one of them.

    Built-in models of one shape share one list of parameters, and with it their searches of simpler models.
    """
    rivals, spaces = [], {}
    for name, (model, shape) in wanted.items():
        key = name if isinstance(model, Model) else (repr(shape),)
        if key not in spaces:
            plain = own_parameters(model) if isinstance(model, Model) else built_in
            assert plain is not None
            spaces[key] = _shaped(plain, shared, shape, groups)
        rivals.append(Rival(name, model, spaces[key]))

    for name in shared.names():
        if not any(space.called(name) for space in spaces.values()):
            rivals[0].space.require(name)
    for group in shared.tied:
        if not any(group in shared.within(space).tied for space in spaces.values()):
            raise OptionError(
                f"No one model has all of {_table.listing(group)}, so they cannot be ", named("tied"), "."
            )
    return rivals


def _shaped(space: Parameters, shared: Shape, own: Shape, groups: Groups) -> Parameters:
    space = split(space, shared.within(space).by | own.by, groups)
    shared = shared.within(space)
    for shape in (shared, own):
        space = space.limited("bounds", shape.bounds).limited("fixed", shape.fixed)
    for names in shared.tied + own.tied:
        space = tie(space, names)
    if space.is_own and not np.isfinite(space.high).all():
        raise OptionError(named("bounds"), " must be finite for a model of your own.")
    return space


def unfit_for_unity_alone(rivals: list[Rival]) -> dict[str, str]:
    """Give the rivals that same/different judgements alone cannot fit, each with the reason."""
    reasons = {}
    for rival in rivals:
        alike = [other.model for other in rivals if other.space is rival.space]
        if not rival.is_own and (reason := unfit_for_unity(alike).get(rival.model)):
            reasons[rival.name] = reason
    return reasons
