"""One observer's settings on a line or a circle, measured condition by condition."""

import math
from functools import partial

import numpy as np
from scipy.special import digamma, zeta

from cuewise._analysis.fitting import Unit
from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.circles import wrap
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, Ints, Stream
from cuewise._table.trimming import gaussian_moments
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.regression import least_squares
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._result import notes
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._settings import skew, targets
from cuewise.cues._settings.bias import Bias, along_arc
from cuewise.cues._settings.cloud import Cloud
from cuewise.cues._settings.guesses import Attention
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.observer import Measured, ObserverNotes, SettingsAnalysis, SigmaEstimate
from cuewise.cues._settings.scatter import Scatter, require_enough, scatter_about_bias

_UNWRAPPING_ROUNDS = 5
_NO_SLOPE = (
    "its targets give no slope, so its SD cannot be compared with the slope-corrected ones "
    "(correct_slope=False compares them all uncorrected)"
)


class LineAnalysis(SettingsAnalysis):
    """Settings on a line or a circle."""

    _shares_found: Floats  # of each condition's variance, where trimming takes off a long tail

    def measure_everyone(self, observers: list[Unit], verbose: Verbose) -> list[Unit]:
        units = super().measure_everyone(observers, verbose)
        self._shares_found = np.ones(len(self.trials.conditions))
        if not units or not self.method.trimming.sets_wild_aside:
            return units
        # Setting guesses aside cuts off a long tail too, and so hides most of the skew.
        hints = skew.skews_of([unit.data.residuals for unit in units], skew.HINTED)
        if not hints.any():
            return units
        with_tails = [unit._replace(data=self._sparing_long_tails(unit.data, hints)) for unit in units]
        study = [unit.data.residuals for unit in with_tails]
        skews = skew.skews_of(study, skew.CLEAR)
        self._shares_found = skew.shares_found(study, skews, self.method.trimming)
        return with_tails if skews.any() else units

    def describe(self, measured: Measured, seed: np.random.SeedSequence) -> Observer:
        cells, attention, as_if_gaussian, problems = measured
        scatters = [
            None if one is None else self._with_skew(one, condition) for condition, one in enumerate(as_if_gaussian)
        ]
        design = self.trials.design
        stream = seeding.stream(seed)
        observer_notes = ObserverNotes()

        details, exclusions = self._count_trials(cells, scatters, observer_notes)
        for condition in design.order.tolist():
            scatter = scatters[condition]
            if scatter is None:
                continue
            details[condition]["slope"] = scatter.slope
            if self._shares_found[condition] < 1:
                observer_notes.asides.append(notes.CORRECTED_FOR_SKEW.note())
            if self.protocol.published and not scatter.slope_error:
                details[condition] |= self._bootstrap_interval(scatter, stream)
        rows = {"exclusions": exclusions, "targets": self._rows_by_target(scatters)}
        noise_growth = targets.noise_growth(scatters, self.method.period)

        slopes = [1.0 if math.isnan(row["slope"]) else row["slope"] for row in details]
        by_size = self._growth_with_conflict(partial(self._sigma_at_size, attention, slopes), cells)
        weights = {}
        for condition, cell in enumerate(cells):
            if self.trials.conflict[cell].any():
                attentive = self._attentive(attention, condition, cell)
                weights[condition] = self._weights(condition, attentive, observer_notes)

        self._drop_incomparable(scatters, problems)
        measurement = measure_settings(
            scatters,
            self.protocol.null_trimming(self.method.trimming),
            resample=not self.protocol.published,
            n_simulations=self.protocol.n_simulations,
            stream=stream,
            order=design.order,
        )
        return Observer(
            measurement,
            details,
            problems=problems,
            weights=weights,
            rows=rows,
            by_size=by_size,
            columns=noise_growth,
            cautions=observer_notes.cautions,
            asides=observer_notes.asides,
        )

    def _cloud(self, condition: int, rows: Ints) -> Cloud:
        require_enough(rows.size)
        settings, targets = self.settings[rows], self.trials.place[rows]
        layout, period = self._layout(condition, rows), self.method.period
        bias = Bias(settings[:, 0], targets[:, 0], layout, period, self.method.bias)
        used = bias.screen()[1] if bias.has_mean_per_cell else np.ones(rows.size, bool)  # a curve gets a resistant fit
        residuals, leverage = bias.fit(used)
        curve = bias.smooth_terms(layout.resistant())
        return Cloud.of(settings, bias.error[:, None], curve, residuals[:, None], leverage)

    def _residuals(
        self, attention: dict[int, Attention], condition: int, rows: Ints, *, is_one_size: bool = False
    ) -> Scatter:
        """One size of conflict gets no slope."""
        method = self.method._replace(correct_slope=False) if is_one_size else self.method
        response, target = self.settings[rows, 0], self.trials.place[rows, 0]
        layout = self._layout(condition, rows)
        measure = partial(scatter_about_bias, response, target, layout, method)
        return self._without_guesses(measure, attention, condition, rows, is_one_size=is_one_size)

    def _sparing_long_tails(self, measured: Measured, skews: Floats) -> Measured:
        """Measure again an observer who guesses, without taking the errors' long tail for guesses too."""
        if not measured.attention:
            return measured
        attention = {key: skew.sparing_tail(own, skews[key]) for key, own in measured.attention.items()}
        return self._measure(measured.cells, attention)

    def _with_skew(self, scatter: Scatter, condition: int) -> Scatter:
        return skew.with_tail(scatter, self._shares_found[condition], len(self.trials.observers))

    def _bootstrap_interval(self, scatter: Scatter, stream: Stream) -> Row:
        """Give the published protocol's interval on a reliability, which is the percentile bootstrap's."""
        n_resamples = self.protocol.n_simulations
        variances = self.method.trimming.resampled(scatter.residuals, scatter.n_free, n_resamples, stream)
        with np.errstate(divide="ignore"):
            high, low = 1 / self.protocol.interval(variances)
        return {"high": high, "low": low}

    def _rows_by_target(self, scatters: list[Scatter | None]) -> list[Row]:
        rows = []
        for label, scatter in zip(self.trials.design.conditions, scatters, strict=True):
            if scatter is not None:
                rows += [{"condition": label} | row for row in targets.by_target(scatter)]
        return rows

    def _sigma_at_size(
        self, attention: dict[int, Attention], slopes: list[float], condition: int, rows: Ints
    ) -> SigmaEstimate:
        """Measure the SD at one size of conflict.

        The condition's one slope serves every size, so that the slope's error cannot look like growth.
        """
        scatter = self._with_skew(self._residuals(attention, condition, rows, is_one_size=True), condition)
        # The log SD errs as half the log of χ² / df does.
        _, df = gaussian_moments(scatter.n_free, self.method.trimming.cutoff)
        return SigmaEstimate(
            sigma=scatter.reliability**-0.5 / slopes[condition],
            log_bias=(digamma(df / 2) - math.log(df / 2)) / 2,
            log_variance=zeta(2, df / 2) / 4,
        )

    def _drop_incomparable(self, scatters: list[Scatter | None], problems: dict[int, str]) -> None:
        """Mark as unusable, in place, each condition with no slope that would be compared with one that has a slope."""
        design = self.trials.design
        has_slope = set()
        for condition, scatter in enumerate(scatters):
            if scatter is not None and not math.isnan(scatter.slope):
                has_slope.add(condition)

        for combined, cues in zip(design.combined, design.cues, strict=True):
            compared = {int(condition) for condition in (combined, *cues) if scatters[condition] is not None}
            if compared & has_slope:
                for condition in compared - has_slope:
                    scatters[condition] = None
                    problems[condition] = _NO_SLOPE

    def _weights(self, condition: int, rows: Ints, observer_notes: ObserverNotes) -> ObservedWeights | None:
        """Regress the settings of a combined condition, taken from its last cue, on the cues' values."""
        period = self.method.period
        cues = self.trials.cue_values(condition, rows)[..., 0]  # [row, cue]
        offsets = self.trials.offsets(condition, rows)[..., 0]
        response = self.recorded[rows, 0] - cues[:, -1]
        if period is not None:
            response = _unwrapped(response, offsets, period)

        error_from_mean_cue = response - offsets.sum(axis=1) / cues.shape[1]
        usable = self._usable_for_weights(condition, rows, error_from_mean_cue[:, None], observer_notes)
        rows = rows[usable]
        positions = along_arc(cues[usable], period)
        conflict_trials = ConflictTrials(
            base=None if positions is None else positions[:, -1],
            offsets=offsets[usable],
            constants=indicators(self.trials.bias_group[rows]),
            conflict=self.trials.conflict[rows],
            counts=self.trials.counts[rows],
            regress=partial(least_squares, response[usable]),
            known_gain=1.0,
        )
        return conflict_trials.weights(self.protocol.alpha, self.trials.sizes, self.trials.for_weights(rows))


def _unwrapped(response: Floats, offsets: Floats, period: float) -> Floats:
    """Take each response the short way round the circle from its prediction.

    Taking it the short way from one cue would favour that cue. So the prediction starts at the mean of the cues, and is
    then refined by regression on the `offsets`, [row, every cue but the last].
    """
    n_cues = offsets.shape[1] + 1
    design = np.column_stack([offsets, np.ones(len(offsets))])
    predicted = offsets.sum(axis=1) / n_cues
    for _ in range(_UNWRAPPING_ROUNDS):
        unwrapped = predicted + wrap(response - predicted, period)
        predicted = design @ np.linalg.lstsq(design, unwrapped)[0]
    return unwrapped
