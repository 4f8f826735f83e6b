"""Which conditions combine which cues, and what was measured in them.

A combination is a condition in which several cues were shown together. Its cues are the conditions in which each of
them was shown alone.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cuewise import _table
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats, Ints

Combined = Mapping[Any, Sequence[Any]]
_Members = dict[Hashable, tuple[Hashable, ...]]  # each combination's cues, by label

MAX_CONDITIONS = 200


@dataclass(frozen=True)
class Design:
    """An experiment's conditions. Arrays that go with it hold them along axis 0."""

    conditions: tuple[Hashable, ...]  # their labels
    combined: Ints  # the combinations' places among the conditions
    cues: tuple[Ints, ...]  # for each combination, the places of its single-cue conditions

    @classmethod
    def from_labels(
        cls,
        present: Sequence[Hashable],
        combined: Combined | None,
        cue_names: Collection[Hashable] = (),
    ) -> Self:
        """Lay out the conditions that are `present` in the data, reading "A+B" as a combination.

        A cue in `cue_names` has a column of values, so it need not appear alone. If it does not, it is listed after
        the conditions that do.
        """
        if len(present) > MAX_CONDITIONS:
            raise ValueError(
                f"There are {len(present)} conditions, and the limit is "
                f"{MAX_CONDITIONS}. Is a stimulus value among the condition columns?"
            )
        members = _find_members(present, combined, cue_names)
        conditions = tuple(dict.fromkeys([*present, *_all_cues(members)]))

        def places(labels: Collection[Hashable]) -> Ints:
            return np.array([conditions.index(label) for label in labels], dtype=np.intp)

        return cls(conditions, combined=places(members), cues=tuple(places(cues) for cues in members.values()))

    @cached_property
    def tested(self) -> Ints:
        """The conditions that the tests need, which are the combinations and their cues."""
        return np.unique(np.concatenate([self.combined, *self.cues]))

    @cached_property
    def order(self) -> Ints:
        """The conditions in the order in which they are dealt random numbers."""
        return _table.fixed_order(self.conditions)

    def without(self, unusable: Collection[int]) -> Self:
        """Give the design that keeps only the combinations that need none of the `unusable` conditions."""
        kept = []
        for combination, cues in enumerate(self.cues):
            needed = {self.combined[combination], *cues}
            if needed.isdisjoint(unusable):
                kept.append(combination)
        return type(self)(self.conditions, self.combined[kept], tuple(self.cues[combination] for combination in kept))

    def members(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Give each combined condition's cues, by label."""
        members = {}
        for combined, cues in zip(self.combined, self.cues, strict=True):
            members[self.conditions[combined]] = tuple(self.conditions[cue] for cue in cues)
        return members

    def over_cues(self, reduce: np.ufunc, values: Floats) -> Floats:
        """Reduce `values`, [condition, ...], over each combination's cues, which gives [combination, ...]."""
        return np.array([reduce.reduce(values[cues]) for cues in self.cues])

    def with_combined(self, reliability: Floats, combined: Floats) -> Floats:
        """Give a copy of `reliability`, [condition], in which the combinations have the values in `combined`."""
        replaced = reliability.copy()
        replaced[self.combined] = combined
        return replaced


@dataclass(frozen=True)
class Measurement:
    """One observer's reliabilities, and a way to measure them again in simulation.

    Settings and choices both reduce to this. A reliability is one over a variance. `simulate` takes true
    reliabilities, [condition], and gives estimates of them, [condition, simulation]. A condition that could not be
    measured is NaN throughout.
    """

    reliability: Floats
    simulate: Callable[[Floats], Floats]
    # Where the optimum is not the sum of the cues' reliabilities, its ratio to that sum in each combined condition:
    # first as measured, [condition], and then as estimated in each simulation, [condition, simulation].
    gains: tuple[Floats, Floats] | None = None

    def optimum(self, design: Design, reliability: Floats) -> Floats:
        """Give each combination's optimal reliability, from the measured reliabilities or from simulated ones."""
        summed = design.over_cues(np.add, reliability)
        if self.gains is None:
            return summed
        measured_gains, simulated_gains = self.gains
        gains = measured_gains if reliability.ndim == 1 else simulated_gains
        return summed * gains[design.combined]

    @cached_property
    def simulated_ratios(self) -> Floats:
        """Simulated ratios of estimate to truth, [condition, simulation], had the estimates been the truth."""
        return self.simulate(self.reliability) / self.reliability[:, None]


def require_mapping(combined: Combined | None) -> None:
    if combined is not None and not isinstance(combined, Mapping):
        raise OptionError(named("combined"), f' must be a mapping such as {{"AV": ("A", "V")}}; got {combined!r}.')


def cue_name(condition: Hashable, cue_names: Collection[Hashable]) -> Hashable | None:
    """Find which of `cue_names` is this condition, or a part of its tuple. Give None if none is."""
    if condition in cue_names:
        return condition
    if isinstance(condition, tuple):
        for part in condition:
            if part in cue_names:
                return part
    return None


def counterpart(reference: Sequence[Hashable], cues: Sequence[Hashable]) -> Hashable:
    """Find which of one combination's `cues` plays the part that the first of the `reference` cues plays in another.

    That is the cue whose label is most like the first one's, and least like the others'.
    """
    first, *others = reference

    def preference(cue: Hashable) -> float:
        return _likeness(first, cue) - max(_likeness(other, cue) for other in others)

    return max(cues, key=preference)


def _likeness(one: Hashable, other: Hashable) -> float:
    """Give the share of two labels' parts that are equal."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return float(np.mean([part == other_part for part, other_part in zip(one, other, strict=False)]))
    return one == other


def _find_members(present: Sequence[Hashable], combined: Combined | None, cue_names: Collection[Hashable]) -> _Members:
    """Give the combinations that the user listed, and then those that are named like "A+V"."""
    require_mapping(combined)
    if combined is not None and not combined:  # the user asks for single cues only
        return {}
    members = _listed_members(combined or {})

    listed = {*members, *_all_cues(members)}
    for label in present:
        parts = () if label in listed else _named_cues(label, present)
        if not parts:
            continue
        # Beside a list of combinations, a "+" marks another only if its parts are cues.
        if combined is None or all(_is_known(part, present, cue_names) for part in parts):
            members[label] = parts

    if combined is None and not members:
        raise OptionError(
            'No condition is named like "A+V", so say which ones combine cues, as in ',
            Option("combined", {"AV": ("A", "V")}),
            ". To measure single cues only, pass ",
            Option("combined", {}),
            f". The conditions are {_table.listing(present)}.",
        )
    _check_members(members, present, cue_names)
    return members


def _named_cues(label: Hashable, present: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Give the cues of a condition that is named like "A+V" or ("A+V", "noisy"), or none if it is not."""
    if isinstance(label, str):
        names = tuple(name.strip() for name in label.split("+"))
        return names if len(names) > 1 and all(names) else ()
    if isinstance(label, tuple):
        for place, part in enumerate(label):
            if cues := _named_cues(part, present):
                return tuple(_cue_beside(label, place, name, present) for name in cues)
    return ()


def _cue_beside(combination: tuple[Any, ...], place: int, name: Hashable, present: Sequence[Hashable]) -> Hashable:
    """Find the condition that has the cue `name` at this `place`, and is otherwise like the combination.

    A factor that does not apply to the cue, such as visual noise to a sound, is blank there or has a value of its own.
    """
    alike = (*combination[:place], name, *combination[place + 1 :])
    if alike in present:
        return alike
    candidates = [label for label in present if isinstance(label, tuple) and label[place] == name]
    if len(candidates) > 1:
        candidates = [
            label
            for label in candidates
            if all(part in (None, wanted) for part, wanted in zip(label, alike, strict=True))
        ]
    # A cue that was shown at only one of the combination's levels is missing at the others.
    combinations = [label for label in present if isinstance(label, tuple) and label[place] == combination[place]]
    if len(candidates) == 1:
        (cue,) = candidates
        if (*cue[:place], combination[place], *cue[place + 1 :]) not in combinations:
            return cue
    return alike


def _listed_members(combined: Combined) -> _Members:
    """Read the user's mapping. A cue that is given as a list stands for the tuple that labels its condition."""
    members: _Members = {}
    for label, cues in combined.items():
        if not isinstance(cues, tuple | list):
            raise ValueError(
                f'combined[{label!r}] must list single-cue conditions, as in {{"AV": ("A", "V")}}, got {cues!r}.'
            )
        members[label] = tuple(tuple(cue) if isinstance(cue, list) else cue for cue in cues)
    return members


def _check_members(members: _Members, present: Sequence[Hashable], cue_names: Collection[Hashable]) -> None:
    for label, cues in members.items():
        if label not in present:
            raise _table.unknown("condition", label, present)
        if len(cues) < 2 or len(set(cues)) < len(cues):
            raise ValueError(f"{label!r} must combine two or more different cues.")
        for cue in cues:
            if not _is_known(cue, present, cue_names):
                raise _table.unknown("condition", cue, present, f", which {label!r} needs")
            if cue in members:
                raise ValueError(
                    f"{label!r} lists {cue!r}, which is itself a combination. List single-cue conditions only."
                )


def _is_known(cue: Hashable, present: Sequence[Hashable], cue_names: Collection[Hashable]) -> bool:
    """Say whether a cue was shown alone, or has a column of values."""
    return cue in present or cue_name(cue, cue_names) is not None


def _all_cues(members: _Members) -> list[Hashable]:
    return [cue for cues in members.values() for cue in cues]
