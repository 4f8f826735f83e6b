"""One observer's trials, as the kernel takes them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS

_SURE = 3.5  # standard errors of a trend


class Kind(NamedTuple):
    """Trials that share a task, a condition and a question. The first cue is the one reported."""

    task: int
    n_cues: int
    condition: int
    first_sigma: int
    second_sigma: int
    first_cue: int
    second_cue: int


class ObserverCells(NamedTuple):
    """A cell is one setting, or all the answers to one pair of stimuli. Cells are sorted by kind."""

    kinds: Ints  # [kind, field of Kind]
    kind: Ints  # by cell
    stimuli: Floats  # [first cue, second cue or setting; cell]
    counts: Floats  # [positive or other answer, cell]; a setting is one positive
    guesses: Floats  # the ends of the range over which a lapse scatters settings

    @classmethod
    def of(cls, kinds: Ints, stimuli: Floats, counts: Floats, period: float | None) -> Self:
        """Sort and merge trials, so that their own order changes nothing."""
        kinds, kind = np.unique(kinds, axis=0, return_inverse=True)
        keys, cell = np.unique(np.vstack([kind.ravel(), stimuli + 0.0]).T, axis=0, return_inverse=True)
        merged = np.array([np.bincount(cell.ravel(), row) for row in counts], float)
        kind = keys[:, 0].astype(np.intp)
        is_setting = kinds[kind, 0] == SETTINGS
        repeats = np.where(is_setting, merged[0], 1).astype(int)
        merged[0, is_setting] = 1
        shown = keys[is_setting, 1:] if is_setting.any() else np.array([0.0, 1.0])
        guesses = np.array([0, period] if period else [shown.min(), shown.max()], float)
        stimuli = np.ascontiguousarray(keys[:, 1:].repeat(repeats, axis=0).T)
        return cls(kinds, kind.repeat(repeats), stimuli, merged.repeat(repeats, axis=1), guesses)

    @property
    def n_trials(self) -> int:
        return int(self.counts.sum())

    @property
    def conflict(self) -> Floats:
        """How far the other cue lay from the one reported."""
        return self.stimuli[1] - self.stimuli[0]

    def runs_backwards(self, task: int) -> bool:
        """Say whether a task's answers are coded the other way round, which every model would fit as guessing."""
        if not (own := self.kinds[self.kind, 0] == task).any():
            return False
        x = (self.stimuli[0] + self.stimuli[1] if task == CHOICES else -np.abs(self.conflict))[own]
        positive, n = self.counts[0, own], self.counts[:, own].sum(axis=0)
        x = x - np.average(x, weights=n)
        return bool(x @ positive < -_SURE * np.sqrt(n @ x**2 / 4) - 1e-9 * np.abs(x) @ n)

    def thinned(self, most: int) -> Self:
        """Keep every answer, and up to `most` evenly spread settings of each kind."""
        kept = np.concatenate(
            [
                np.arange(span.start, span.stop, -((span.start - span.stop) // most) if kind.task == SETTINGS else 1)
                for kind, span in self.by_kind()
            ]
        )
        stimuli = np.ascontiguousarray(self.stimuli[:, kept])
        return self._replace(kind=self.kind[kept], stimuli=stimuli, counts=self.counts[:, kept])

    def by_kind(self) -> Iterator[tuple[Kind, slice]]:
        ends = np.searchsorted(self.kind, np.arange(len(self.kinds) + 1)).tolist()
        for kind, start, stop in zip(self.kinds.tolist(), ends, ends[1:], strict=False):
            yield Kind(*kind), slice(start, stop)
