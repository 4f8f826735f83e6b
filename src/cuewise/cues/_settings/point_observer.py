"""One observer's settings in two or three dimensions, measured condition by condition."""

from functools import partial

import numpy as np

from cuewise._core import seeding
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.regression import least_squares
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._settings.basis import orthonormal
from cuewise.cues._settings.cloud import Cloud
from cuewise.cues._settings.guesses import Attention
from cuewise.cues._settings.observer import Measured, ObserverNotes, SettingsAnalysis, SigmaEstimate
from cuewise.cues._settings.points import PointNull, ResidualPoints, log_sigma_moments, residual_points
from cuewise.cues._settings.stray_points import cloud_of_points

_MOST_CONFOUNDED = 0.9  # the share of the conflicts' sum of squares that a constant error may explain


class PointAnalysis(SettingsAnalysis):
    """Settings in two or three dimensions."""

    def describe(self, measured: Measured, seed: np.random.SeedSequence) -> Observer:
        cells, attention, points, problems = measured
        design = self.trials.design
        rng = np.random.Generator(np.random.SFC64(int(seeding.stream(seed)[0])))
        observer_notes = ObserverNotes()

        details, exclusions = self._count_trials(cells, points, observer_notes)
        null = PointNull(points, design, self.method.trimming.cutoff, self.protocol.n_simulations, rng)
        measurement = null.measurement(anisotropic=self.method.anisotropic)

        weights = {}
        matrix_weights = {}
        for combined, cues in zip(design.combined.tolist(), design.cues, strict=True):
            cell = cells[combined]
            if self.trials.conflict[cell].any():
                rows = self._attentive(attention, combined, self._rows_with_baseline(combined, cells))
                weights[combined] = self._weights(combined, rows, observer_notes)
            if self.method.anisotropic and all(points[cue] is not None for cue in cues):
                matrix_weights[combined] = null.matrix_weights(cues, self._conflict_directions(combined, cell))

        return Observer(
            measurement,
            details,
            problems=problems,
            weights=weights,
            rows={"exclusions": exclusions},
            by_size=self._growth_with_conflict(partial(self._sigma_at_size, attention), cells),
            matrix_weights=matrix_weights,
            cautions=observer_notes.cautions,
            asides=observer_notes.asides,
        )

    def _cloud(self, condition: int, rows: Ints) -> Cloud:
        return cloud_of_points(self.settings[rows], self.trials.place[rows], self._layout(condition, rows))

    def _residuals(
        self, attention: dict[int, Attention], condition: int, rows: Ints, *, is_one_size: bool = False
    ) -> ResidualPoints:
        layout = self._layout(condition, rows)
        measure = partial(residual_points, self.settings[rows], self.trials.place[rows], layout, self.method)
        return self._without_guesses(measure, attention, condition, rows, is_one_size=is_one_size)

    def _sigma_at_size(self, attention: dict[int, Attention], condition: int, rows: Ints) -> SigmaEstimate:
        points = self._residuals(attention, condition, rows, is_one_size=True)
        log_bias, log_variance = log_sigma_moments(points, self.method.trimming.cutoff)
        return SigmaEstimate(points.variance**0.5, log_bias, log_variance)

    def _conflict_directions(self, condition: int, rows: Ints) -> Floats:
        """Give the cues' offsets as [offset, axis]. If there are no conflicts, every axis counts alike."""
        n_axes = self.settings.shape[1]
        offsets = self.trials.offsets(condition, rows).reshape(-1, n_axes)
        return offsets if offsets.any() else np.eye(n_axes)

    def _rows_with_baseline(self, condition: int, cells: list[Ints]) -> Ints:
        """Give a combination's rows, with some congruent trials from which its shifts can be measured.

        If it has none of its own, it borrows those of the other combinations of the same cues.
        """
        own_rows = cells[condition]
        if (self.trials.conflict[own_rows] == 0).any():
            return own_rows

        design = self.trials.design
        members = design.members()
        own_cues = members[design.conditions[condition]]
        rows = [own_rows]
        for other in design.order:
            if members.get(design.conditions[other]) == own_cues:
                is_congruent = self.trials.conflict[cells[other]] == 0
                rows.append(cells[other][is_congruent])
        return np.concatenate(rows)

    def _weights(self, condition: int, rows: Ints, observer_notes: ObserverNotes) -> ObservedWeights | None:
        """Project the points on lines, and regress them on the cues' offsets as if they were settings on one axis."""
        offsets = self.trials.offsets(condition, rows)  # [trial, cue, axis]
        responses = self.recorded[rows] - self.trials.cue_values(condition, rows)[:, -1]  # from the last cue
        errors_from_mean_cue = self.recorded[rows] - self.trials.place[rows]
        usable = self._usable_for_weights(condition, rows, errors_from_mean_cue, observer_notes)
        rows, offsets, responses = rows[usable], offsets[usable], responses[usable]
        in_conflict = self.trials.conflict[rows] > 0
        if not in_conflict.any():
            return None

        trial, direction = _projections(offsets, in_conflict)
        projected_offsets = np.einsum("rca,ra->rc", offsets[trial], direction)
        projected_responses = np.sum(responses[trial] * direction, axis=1)

        # Each group has a constant error on each axis, of which a projection sees the part along its direction.
        in_group = indicators(self.trials.bias_group[rows[trial]])
        constants = (in_group[:, :, None] * direction[:, None]).reshape(trial.size, -1)
        if in_conflict.all():
            constants = orthonormal(constants)
            explained = np.square(constants.T @ projected_offsets).sum()
            if explained > _MOST_CONFOUNDED * np.square(projected_offsets).sum():
                return None  # conflicts that all point one way cannot be told from a constant error

        is_first_projection = np.append(True, np.diff(trial) != 0)  # so that no trial is counted twice
        conflict_trials = ConflictTrials(
            base=None,
            offsets=projected_offsets,
            constants=constants,
            conflict=self.trials.conflict[rows[trial]],
            counts=np.where(is_first_projection, self.trials.counts[rows[trial]], 0),
            regress=partial(least_squares, projected_responses),
            known_gain=1.0,
        )
        return conflict_trials.weights(self.protocol.alpha, self.trials.sizes, self.trials.for_weights(rows)[trial])


def _projections(offsets: Floats, in_conflict: Bools) -> tuple[Ints, Floats]:
    """Choose the lines on which trials are projected, from the cues' `offsets`, [trial, cue, axis].

    A conflict trial is projected on its own conflict. A congruent trial shows the constant error on every axis, so it
    is projected on each. This gives each projection's trial, and its unit vector as [projection, axis].
    """
    n_trials, _, n_axes = offsets.shape
    furthest_cue = np.linalg.norm(offsets, axis=2).argmax(axis=1)
    conflicts = offsets[np.arange(n_trials), furthest_cue][in_conflict]  # [conflict trial, axis]

    # The conflicts' first principal axis says which way is positive, so that opposite conflicts get opposite signs.
    principal_axes = np.linalg.svd(conflicts.T @ conflicts).Vh
    largest_loading = principal_axes[0, np.abs(principal_axes[0]).argmax()]
    principal_axes[0] *= np.sign(largest_loading)
    signs = np.where(conflicts @ principal_axes[0] < 0, -1, 1)
    along_conflicts = conflicts / np.linalg.norm(conflicts, axis=1, keepdims=True) * signs[:, None]

    congruent = np.flatnonzero(~in_conflict)
    trial = np.append(np.flatnonzero(in_conflict), congruent.repeat(n_axes))
    direction = np.vstack([along_conflicts, np.tile(principal_axes, (congruent.size, 1))])
    return trial, direction
