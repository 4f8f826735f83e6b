"""The weights that an observer gave to cues in conflict, read from a regression on the cues' values.

The last cue's value is called the base, and each other cue's distance from it is that cue's offset. The model is

    response = gain × (base + Σ weight × offset) + constant error

so the slope on the base gives the gain, and each offset's slope over the gain is that cue's weight. A trial with no
conflict is called congruent.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cuewise._analysis.tables import Row
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.regression import Coefficients, CueSlopes, Regress
from cuewise.cues._experiment.sizes import Sizes

# Shares of the base's variance that must be independent of the offsets, for a gain to be estimated.
_LEAST_SHARE_FOR_GAIN = 0.02
_LEAST_SHARE_FOR_GROUP_GAIN = 0.01

_CONGRUENT = -1  # the group of the trials that have no conflict


@dataclass(frozen=True)
class ObservedWeights:
    """One combined condition's rows of three tables."""

    overall: list[Row]  # each cue's row in the table of weights
    by_size: list[list[Row]]  # each cue's rows in the table by size of conflict
    biases: list[Row]  # the shift toward the first cue at each signed conflict


class _SignedConflicts(NamedTuple):
    """The designed conflicts, each with the sign of the first cue's offset."""

    values: Floats  # the distinct ones, in ascending order
    of_row: Ints  # each row's place among them
    mean_offset: Floats  # for each row, the first cue's mean offset at that signed conflict


class _GainTerms(NamedTuple):
    """One way to model the gain."""

    columns: Floats  # of the design matrix, [row, term]
    used_by: Bools  # [group, term]


@dataclass(frozen=True)
class ConflictTrials:
    """All the trials of one combined condition.

    The gain is `known_gain` plus the slope on `base`. Where `base` is None or cannot be told from the offsets, the
    known gain stands alone.
    """

    base: Floats | None  # [row]
    offsets: Floats  # [row, every cue but the last]
    constants: Floats  # the design matrix's columns for the constant error, [row, term]
    conflict: Floats  # each row's designed size of conflict
    counts: Floats  # the trials that each row stands for
    regress: Regress
    known_gain: float  # 1 for settings, from which the base has been subtracted, and 0 for choices

    def weights(self, alpha: float, sizes: Sizes, within: Bools) -> ObservedWeights | None:
        """Estimate the weights, or give None if the trials cannot tell the cues apart.

        The overall weights come from the rows that are `within` the user's limit on conflict. The weights by size, and
        the biases, come from all the rows.
        """
        within_limit = self._subset(within)
        if not within_limit._is_identified():
            return None
        if self.known_gain and self._has_one_target():
            return replace(self, base=None).weights(alpha, sizes, within)
        overall = within_limit._fit_as_one_group()
        if overall is None:
            return None

        in_conflict = self.conflict > 0
        distinct_sizes = np.unique(self.conflict[in_conflict])
        size_group = np.where(in_conflict, np.searchsorted(distinct_sizes, self.conflict), _CONGRUENT)
        by_size = None
        if distinct_sizes.size > 1:
            congruent_offsets = self.offsets * (size_group == _CONGRUENT)[:, None]  # zero, but for any jitter
            by_size = self._with_nuisance(congruent_offsets)._fit(size_group)

        shared_columns = {
            "n": round(self.counts[within & in_conflict].sum()),
            "conflict_p_value": np.nan if by_size is None else by_size.p_value_of_change(),
        }
        overall_rows = [shared_columns | overall.weight(0, cue, alpha) for cue in range(self._n_cues)]

        size_rows: list[list[Row]] = [[] for _ in range(self._n_cues)]
        if by_size is not None:
            for group, size in enumerate(distinct_sizes.tolist()):
                low, high = sizes.ends(size)
                labels = {"conflict": size, "n": round(self.counts[size_group == group].sum())}
                ends = {"conflict_low": low, "conflict_high": high}
                for cue, rows in enumerate(size_rows):
                    rows.append(labels | by_size.weight(group, cue, alpha) | ends)
        return ObservedWeights(overall_rows, size_rows, self._biases())

    @property
    def _n_cues(self) -> int:
        return self.offsets.shape[1] + 1

    def _subset(self, rows: Bools) -> Self:
        if rows.all():
            return self
        is_still_used = self.constants[rows].any(axis=0)
        return replace(
            self,
            base=None if self.base is None else self.base[rows],
            offsets=self.offsets[rows],
            constants=self.constants[np.ix_(rows, is_still_used)],
            conflict=self.conflict[rows],
            counts=self.counts[rows],
            regress=lambda design, _: self.regress(design, rows),
        )

    def _with_nuisance(self, columns: Floats) -> Self:
        """Add terms, [row, term], for offsets that a fit leaves out. The gain would otherwise take them up."""
        is_nonzero = np.abs(columns).max(axis=0) > 1e-9 * np.abs(self.offsets).max()
        return replace(self, constants=np.column_stack([self.constants, columns[:, is_nonzero]]))

    def _signed_conflicts(self) -> _SignedConflicts:
        first_offset = self.offsets[:, 0]
        signed = np.sign(first_offset) * self.conflict + 0.0  # adding zero turns −0 into 0
        values, of_row = np.unique(signed, return_inverse=True)
        means = np.bincount(of_row, first_offset) / np.bincount(of_row)
        return _SignedConflicts(values, of_row, means[of_row])

    def _is_identified(self) -> bool:
        """Say whether the design tells a weight from a constant error. A jitter alone does not."""
        if self._n_cues > 2:
            return True
        designed = self._signed_conflicts().mean_offset
        jitter = self.offsets[:, 0] - designed
        unexplained = designed - self.constants @ np.linalg.lstsq(self.constants, designed)[0]
        rounding_error = 1e-12 * designed @ designed
        return bool(unexplained @ unexplained > jitter @ jitter / 10 + rounding_error)

    def _has_one_target(self) -> bool:
        """Say whether the base moves only as the cues spread about one target, with at most a jitter besides."""
        if self.base is None:
            return False
        return bool(self._variance_apart_from_offsets(self.base) < _LEAST_SHARE_FOR_GAIN * self.base.var())

    def _variance_apart_from_offsets(self, base: Floats, rows: Bools | slice = slice(None)) -> float:
        """Give the variance that is left in the base once it is regressed on the offsets. Only that shows a gain."""
        offsets = self.offsets[rows] - self.offsets[rows].mean(axis=0)
        base = base[rows]
        residuals = base - offsets @ np.linalg.lstsq(offsets, base)[0]
        return float(np.var(residuals))

    def _biases(self) -> list[Row]:
        """Give the shift from the other cues toward the first, at each signed conflict, less the constant error."""
        others_disagree = np.ptp(self.offsets[:, 1:], axis=0).any()
        if others_disagree:  # so there is no one line along which to measure a shift
            return []

        # Each signed conflict gets a term of its own, but for a reference from which the others' shifts are measured.
        signed = self._signed_conflicts()
        reference = int(np.argmin(np.abs(signed.values)))
        terms = np.eye(signed.values.size)  # [signed conflict, term]
        if self.constants.size:
            terms = np.delete(terms, reference, axis=1)
        else:
            terms = np.delete(terms, signed.values == 0, axis=1)
        if not terms.size:
            return []

        jitter = self.offsets[:, :1] - signed.mean_offset[:, None]
        fitted = replace(self._with_nuisance(jitter), offsets=terms[signed.of_row])._fit_as_one_group()
        if fitted is None:
            return []
        gain = fitted.slopes.sum()
        if not gain:
            return []
        biases = terms @ fitted.slopes[0, :-1] / gain
        counts = np.bincount(signed.of_row, self.counts)

        # The constant error is the shift at no conflict. Without congruent trials, it is read off a fitted line.
        if self.constants.size:
            if signed.values[reference] == 0:
                constant_error = biases[reference]
            else:
                _, constant_error = np.polyfit(signed.values, biases, 1, w=np.sqrt(counts))
            biases -= constant_error
        return [
            {"conflict": conflict, "n": round(n), "bias": bias}
            for conflict, n, bias in zip(signed.values, counts, biases, strict=True)
        ]

    def _fit_as_one_group(self) -> CueSlopes | None:
        return self._fit(np.zeros(len(self.offsets), np.intp))

    def _fit(self, group: Ints) -> CueSlopes | None:
        """Fit the freest model that the trials support, with separate weights for each `group` of rows.

        Rows in the group `_CONGRUENT` get no weights, and serve to anchor the constant error.
        """
        n_groups = group.max() + 1
        is_member = group[:, None] == np.arange(n_groups)
        offset_columns = (is_member[:, :, None] * self.offsets[:, None]).reshape(group.size, -1)

        for gain_terms in self._gain_models(group, n_groups):
            design = np.column_stack([offset_columns, gain_terms.columns, self.constants])
            scale = np.sqrt(np.mean(design**2, axis=0))
            if scale.min() == 0 or np.linalg.matrix_rank(design / scale, rtol=1e-6) < scale.size:
                continue
            coefficients = self.regress(design / scale, slice(None))
            if coefficients is not None:
                return self._cue_slopes(coefficients, scale, gain_terms)
        return None

    def _gain_models(self, group: Ints, n_groups: int) -> list[_GainTerms]:
        """List the ways to model the gain, freest first: one for each group, one for all, or the known gain alone."""
        models = []
        if self.base is not None:
            base = (self.base - self.base.mean())[:, None]
            groups = np.unique(group)
            least_variance = _LEAST_SHARE_FOR_GROUP_GAIN * base.var()
            if all(self._variance_apart_from_offsets(base, group == one) > least_variance for one in groups):
                base_by_group = base * (group[:, None] == groups)
                models.append(_GainTerms(base_by_group, used_by=np.arange(n_groups)[:, None] == groups))
            models.append(_GainTerms(base, used_by=np.ones((n_groups, 1), bool)))
        if self.known_gain:
            models.append(_GainTerms(np.empty((group.size, 0)), used_by=np.empty((n_groups, 0), bool)))
        return models

    def _cue_slopes(self, coefficients: Coefficients, scale: Floats, gain_terms: _GainTerms) -> CueSlopes:
        """Turn the coefficients of a design whose columns were divided by `scale` into each cue's slope, by group."""
        n_groups, n_gain_terms = gain_terms.used_by.shape
        n_offsets = self.offsets.shape[1]
        n_offset_terms = n_groups * n_offsets

        # Each cue but the last has its offset's coefficient for a slope. The last has the gain less all of those.
        jacobian = np.zeros((n_groups, self._n_cues, scale.size))
        jacobian[:, :-1, :n_offset_terms] = np.eye(n_offset_terms).reshape(n_groups, n_offsets, -1)
        jacobian[:, -1] = -jacobian.sum(axis=1)
        jacobian[:, -1, n_offset_terms : n_offset_terms + n_gain_terms] = gain_terms.used_by
        jacobian /= scale

        slopes = jacobian @ coefficients.values
        slopes[:, -1] += self.known_gain
        return CueSlopes(slopes, jacobian, coefficients)
