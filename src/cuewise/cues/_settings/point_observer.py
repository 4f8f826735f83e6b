"""One observer's points, measured condition by condition."""

from functools import partial

import numpy as np

from cuewise._core import seeding
from cuewise._core.typing import Ints
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights, least_squares
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._settings.bias import orthonormal
from cuewise.cues._settings.observer import Doubts, SettingsAnalysis
from cuewise.cues._settings.points import PointNull, ResidualPoints, log_moments, residual_points


class PointAnalysis(SettingsAnalysis):
    """Settings in two or three dimensions."""

    def measure(self, cells: list[Ints], seed: np.random.SeedSequence) -> Observer:
        design, doubts = self.trials.design, Doubts()
        rng = np.random.Generator(np.random.SFC64(int(seeding.stream(seed)[0])))
        clouds, problems = self._each(self._cloud, cells)
        details, exclusions = self._count(cells, clouds, doubts)
        null = PointNull(clouds, design, self.method.trimming.cutoff, self.protocol.n_simulations, rng)
        measurement = null.measurement(anisotropic=self.method.anisotropic)
        weights, matrix_weights = {}, {}
        for combined, cues in zip(design.combined.tolist(), design.cues, strict=True):
            offsets = self.trials.offsets(combined, cells[combined]).reshape(-1, self.settings.shape[1])
            if self.trials.conflict[cells[combined]].any():
                weights[combined] = self._weights(combined, self._with_baseline(combined, cells), doubts)
            if self.method.anisotropic and all(clouds[cue] for cue in cues):
                directions = offsets if offsets.any() else np.eye(offsets.shape[1])
                matrix_weights[combined] = null.matrix_weights(cues, directions)
        by_size = self._by_size(self._at_size, cells)
        rows = {"exclusions": exclusions}
        return Observer(
            measurement,
            details,
            problems,
            weights,
            rows,
            by_size,
            matrix_weights=matrix_weights,
            cautions=doubts.cautions,
            asides=doubts.asides,
        )

    def _cloud(self, condition: int, rows: Ints) -> ResidualPoints:
        return residual_points(self.settings[rows], self.trials.place[rows], self._layout(condition, rows), self.method)

    def _at_size(self, condition: int, rows: Ints) -> tuple[float, float, float]:
        cloud = self._cloud(condition, rows)
        return cloud.variance**0.5, *log_moments(cloud, self.method.trimming.cutoff)

    def _with_baseline(self, condition: int, cells: list[Ints]) -> Ints:
        """A shift needs somewhere to start from: failing its own, the congruent trials of the same cues elsewhere."""
        design, own = self.trials.design, cells[condition]
        if not self.trials.conflict[own].all():
            return own
        members = design.members()
        alike = [i for i in design.order if members.get(design.conditions[i]) == members[design.conditions[condition]]]
        return np.concatenate([own, *(cells[i][self.trials.conflict[cells[i]] == 0] for i in alike)])

    def _weights(self, condition: int, rows: Ints, doubts: Doubts) -> ObservedWeights | None:
        """Project each conflict trial on its own conflict. A congruent trial shows the constant error on every axis."""
        offsets = self.trials.offsets(condition, rows)
        errors = self.settings[rows] - self.trials.cue_values(condition, rows)[:, -1]
        kept = self._tame(condition, rows, self.settings[rows] - self.trials.place[rows], doubts)
        rows, offsets, errors = rows[kept], offsets[kept], errors[kept]
        apart, n_axes = self.trials.conflict[rows] > 0, errors.shape[1]
        if not apart.any():
            return None
        widest = offsets[np.arange(rows.size), np.linalg.norm(offsets, axis=2).argmax(axis=1)][apart]
        axes = np.linalg.svd(widest.T @ widest)[2]
        axes[0] *= np.sign(axes[0, np.abs(axes[0]).argmax()])
        along = widest / np.linalg.norm(widest, axis=1, keepdims=True) * np.where(widest @ axes[0] < 0, -1, 1)[:, None]
        trial = np.append(np.flatnonzero(apart), np.flatnonzero(~apart).repeat(n_axes))
        direction = np.vstack([along, np.tile(axes, ((~apart).sum(), 1))])

        constants = (indicators(self.trials.bias_group[rows[trial]])[:, :, None] * direction[:, None]).reshape(
            trial.size, -1
        )
        projected = np.einsum("rca,ra->rc", offsets[trial], direction)
        if apart.all():
            constants = orthonormal(constants)
            if np.square(constants.T @ projected).sum() > 0.9 * np.square(projected).sum():
                return None  # conflicts that all point one way cannot be told from a constant error
        is_first = np.append(True, np.diff(trial) != 0)
        return ConflictTrials(
            base=None,
            offsets=projected,
            constants=constants,
            conflict=self.trials.conflict[rows[trial]],
            counts=self.trials.counts[rows[trial]] * is_first,
            regress=partial(least_squares, np.sum(errors[trial] * direction, axis=1)),
            known_gain=1.0,
        ).weights(self.protocol.alpha, self.trials.sizes, self.trials.for_weights(rows)[trial])
