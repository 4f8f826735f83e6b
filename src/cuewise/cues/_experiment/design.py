"""Which conditions combine which cues, and what was measured in them."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cuewise import _table
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats, Ints

Combined = Mapping[Any, Sequence[Any]]

MAX_CONDITIONS = 200


@dataclass(frozen=True)
class Design:
    """An experiment's conditions. Arrays that go with it hold them along axis 0."""

    conditions: tuple[Hashable, ...]
    combined: Ints
    cues: tuple[Ints, ...]  # for each combined condition, its single-cue conditions

    @classmethod
    def from_labels(
        cls,
        present: Sequence[Hashable],
        combined: Combined | None,
        cue_names: Collection[Hashable] = (),
    ) -> Self:
        """Lay out the conditions ``present``, reading "A+B" as a combination.

        A cue in ``cue_names`` has a column of values, so it need not appear alone.
        """
        if len(present) > MAX_CONDITIONS:
            raise ValueError(
                f"There are {len(present)} conditions, and the limit is "
                f"{MAX_CONDITIONS}. Is a stimulus value among the condition columns?"
            )
        members = _members(present, combined, cue_names)
        unseen = (cue for cues in members.values() for cue in cues)
        conditions = tuple(dict.fromkeys([*present, *unseen]))
        return cls(
            conditions,
            np.array([conditions.index(label) for label in members], dtype=np.intp),
            tuple(np.array([conditions.index(cue) for cue in cues], dtype=np.intp) for cues in members.values()),
        )

    @cached_property
    def tested(self) -> Ints:
        """The conditions that the tests need."""
        return np.unique(np.concatenate([self.combined, *self.cues]))

    @cached_property
    def order(self) -> Ints:
        """The conditions in the order in which they are dealt random numbers."""
        return _table.fixed_order(self.conditions)

    def without(self, unusable: Collection[int]) -> Self:
        """Keep the combinations that need none of these conditions."""
        kept = [i for i, cues in enumerate(self.cues) if not {self.combined[i], *cues} & {*unusable}]
        return type(self)(self.conditions, self.combined[kept], tuple(self.cues[i] for i in kept))

    def members(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Return each combined condition's cues, by label."""
        return {
            self.conditions[combined]: tuple(self.conditions[cue] for cue in cues)
            for combined, cues in zip(self.combined, self.cues, strict=True)
        }

    def over_cues(self, reduce: np.ufunc, values: Floats) -> Floats:
        """Reduce the single-cue values of each combination."""
        return np.array([reduce.reduce(values[cues]) for cues in self.cues])

    def with_combined(self, reliability: Floats, combined: Floats) -> Floats:
        """Keep the single-cue reliabilities and replace the combined ones."""
        replaced = reliability.copy()
        replaced[self.combined] = combined
        return replaced


@dataclass(frozen=True)
class Measurement:
    """One observer's reliabilities, and a way to measure them again in simulation.

    Settings and choices both reduce to this. ``simulate`` takes true reliabilities
    and returns estimates of shape (n_conditions, n_simulations). A condition that
    could not be measured is NaN throughout.
    """

    reliability: Floats
    simulate: Callable[[Floats], Floats]
    # Where the optimum is not the sum of the cues' reliabilities, their ratio in each combined condition: as measured,
    # and as estimated in each simulation.
    gains: tuple[Floats, Floats] | None = None

    def optimum(self, design: Design, reliability: Floats) -> Floats:
        """Predict each combination from the measured reliabilities, or from simulated ones."""
        total = design.over_cues(np.add, reliability)
        return total if self.gains is None else total * self.gains[reliability.ndim - 1][design.combined]

    @cached_property
    def simulated_ratios(self) -> Floats:
        """Simulated ratios of estimate to truth, had the estimates been the truth."""
        return self.simulate(self.reliability) / self.reliability[:, None]


def require_mapping(combined: Combined | None) -> None:
    if combined is not None and not isinstance(combined, Mapping):
        raise OptionError(named("combined"), f' must be a mapping such as {{"AV": ("A", "V")}}; got {combined!r}.')


def _members(
    present: Sequence[Hashable],
    combined: Combined | None,
    cue_names: Collection[Hashable],
) -> dict[Hashable, tuple[Hashable, ...]]:
    require_mapping(combined)
    members: dict[Hashable, tuple[Hashable, ...]] = {}
    for label, cues in (combined or {}).items():
        if not isinstance(cues, tuple | list):
            raise ValueError(
                f'combined[{label!r}] must list single-cue conditions, as in {{"AV": ("A", "V")}}, got {cues!r}.'
            )
        members[label] = tuple(tuple(c) if isinstance(c, list) else c for c in cues)

    def is_known(cue: Hashable) -> bool:
        return cue in present or cue_name(cue, cue_names) is not None

    if combined is not None and not combined:
        return members
    stated = {*members, *(cue for cues in members.values() for cue in cues)}
    for label in present:
        if isinstance(label, str) and "+" in label and label not in stated:
            parts = tuple(part.strip() for part in label.split("+"))
            if all(parts) and (combined is None or all(map(is_known, parts))):
                members[label] = parts

    if combined is None and not members:
        raise OptionError(
            'No condition is named like "A+V", so say which ones combine cues, as in ',
            Option("combined", {"AV": ("A", "V")}),
            ". To measure single cues only, pass ",
            Option("combined", {}),
            f". The conditions are {_table.listing(present)}.",
        )
    for label, cues in members.items():
        if label not in present:
            raise _table.unknown("condition", label, present)
        if len(cues) < 2 or len(set(cues)) < len(cues):
            raise ValueError(f"{label!r} must combine two or more different cues.")
        for cue in cues:
            if not is_known(cue):
                raise _table.unknown("condition", cue, present, f", which {label!r} needs")
            if cue in members:
                raise ValueError(
                    f"{label!r} lists {cue!r}, which is itself a combination. List single-cue conditions only."
                )
    return members


def cue_name(condition: Hashable, cue_names: Collection[Hashable]) -> Hashable | None:
    """Find which of ``cue_names`` is this condition, or a part of its tuple."""
    parts = condition if isinstance(condition, tuple) else ()
    return next((name for name in (condition, *parts) if name in cue_names), None)


def counterpart(reference: Sequence[Hashable], cues: Sequence[Hashable]) -> Hashable:
    """Find which of `cues` stands for the first in `reference`: the most like it, and the least like the others."""

    def likeness(one: Hashable, other: Hashable) -> float:
        if isinstance(one, tuple) and isinstance(other, tuple):
            return float(np.mean([x == y for x, y in zip(one, other, strict=False)]))
        return one == other

    return max(cues, key=lambda cue: likeness(reference[0], cue) - max(likeness(x, cue) for x in reference[1:]))
