"""One observer's settings, measured condition by condition."""

import math
from collections import defaultdict
from collections.abc import Hashable
from functools import partial

import numpy as np

from cuewise import _table
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints, Stream
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights, least_squares, unwrapped
from cuewise.cues._experiment.design import UnusableError
from cuewise.cues._experiment.trials import Trials, require_congruent, wrap
from cuewise.cues._settings.bias import along_arc
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.scatter import Method, Scatter, scatter_about_bias
from cuewise.cues._verdicts.assembly import Observer, Row
from cuewise.cues._verdicts.inference import Protocol

WILD = "wild values"
_NOTICEABLE_STEP = 0.25  # in SDs: a finer step adds under half a percent to a variance
_NO_SLOPE = (
    "its targets give no slope, so its SD cannot be compared with the slope-corrected ones "
    "(correct_slope=False compares them all uncorrected)"
)


class SettingsAnalysis:
    """What stays the same from one observer to the next. `cautions` gathers warnings by kind."""

    def __init__(self, trials: Trials, settings: Floats, method: Method, protocol: Protocol) -> None:
        self.trials, self.settings, self.method, self.protocol = trials, settings, method, protocol
        self.cautions: dict[str, list[str]] = defaultdict(list)

    def measure(self, label: Hashable, cells: list[Ints], stream: Stream) -> Observer:
        design, congruent = self.trials.design, [cell[self.trials.conflict[cell] == 0] for cell in cells]
        scatters, problems = self._scatters(congruent, cells)
        step = self._step(label, np.concatenate(cells), scatters)
        if step and not self.protocol.published:
            scatters, problems = self._scatters(congruent, cells, step)

        details: list[Row] = [{"n": rows.size, "n_trimmed": 0, "slope": math.nan} for rows in congruent]
        exclusions = []
        for index in design.order.tolist():
            if scatter := scatters[index]:
                details[index] |= self._details(scatter, stream)
        for name, scatter, row in zip(design.conditions, scatters, details, strict=True):
            if scatter:
                n_wild = self._note_wild(label, name, scatter.wild, row)
                row["n"] -= n_wild
                alone = row["n"] - scatter.residuals.size
                dropped = {WILD: n_wild, "trimmed as outliers": scatter.n_trimmed, "alone at their target": alone}
                exclusions += [{"condition": name, "reason": reason, "n": n} for reason, n in dropped.items() if n]
        weights = {
            index: self._weights(label, index, cell)
            for index, cell in enumerate(cells)
            if congruent[index].size < cell.size
        }

        corrected = {i for i, scatter in enumerate(scatters) if scatter and not math.isnan(scatter.slope)}
        for combined, cues in zip(design.combined, design.cues, strict=True):
            compared = {int(i) for i in (combined, *cues) if scatters[i]}
            for index in compared - corrected if compared & corrected else ():
                scatters[index], problems[index] = None, _NO_SLOPE
        measurement = measure_settings(
            scatters,
            self.protocol.null_trimming(self.method.trimming),
            resample=not self.protocol.published,
            n_simulations=self.protocol.n_simulations,
            stream=stream,
            order=design.order,
        )
        return Observer(label, measurement, details, problems, weights, {"exclusions": exclusions})

    def _scatters(
        self, used: list[Ints], cells: list[Ints], step: float = 0.0
    ) -> tuple[list[Scatter | None], dict[int, str]]:
        scatters: list[Scatter | None] = [None] * len(cells)
        problems = {}
        for index, (rows, cell) in enumerate(zip(used, cells, strict=True)):
            try:
                require_congruent(rows, cell)
                scatters[index] = scatter_about_bias(self.settings[rows], self.trials.level[rows], self.method, step)
            except UnusableError as problem:
                problems[index] = str(problem)
        return scatters, problems

    def _step(self, label: Hashable, rows: Ints, scatters: list[Scatter | None]) -> float:
        """Give the step in which the settings came, if it is coarse enough to matter."""
        settings = self.settings[rows]
        step = _table.step_of(settings) or _table.step_of(settings - self.trials.level[rows])
        variance = min((scatter.variance for scatter in scatters if scatter), default=0.0)
        if step and step**2 > variance - step**2 / 12:
            remedy = "That inflates it" if self.protocol.published else "The correction for that is then only rough"
            self.cautions["step"].append(
                f"The settings of observer {label_text(label)} come in steps of {step:.3g}, which is more than their "
                f"smallest SD. {remedy}. Record settings in finer steps."
            )
        return step if step**2 > _NOTICEABLE_STEP**2 * variance else 0.0

    def _details(self, scatter: Scatter, stream: Stream) -> Row:
        row: Row = {"n_trimmed": scatter.n_trimmed, "slope": scatter.slope}
        if scatter.rounding:
            row["note"] = "the variance was corrected for the settings' coarse steps"
        if self.protocol.published and not scatter.slope_error:
            variances = self.method.trimming.resampled(
                scatter.residuals, scatter.n_free, self.protocol.n_simulations, stream
            )
            with np.errstate(divide="ignore"):
                row["high"], row["low"] = 1 / self.protocol.interval(variances)
        return row

    def _note_wild(self, observer: Hashable, condition: Hashable, values: tuple[float, ...], row: Row) -> int:
        """Give the number of wild settings that were left out."""
        if not values:
            return 0
        is_left_out = self.method.trimming.sets_wild_aside
        fate = "were left out" if is_left_out else "were kept, and distort the results"
        row["note"] = "; ".join(filter(None, [row.get("note"), f"wild settings {fate}"]))
        self.cautions[WILD].append(
            f"Observer {label_text(observer)} has wild settings in {label_text(condition)}, far from all the others: "
            f"{_table.listing(values, 5)}. They {fate}. Check them, and their targets, for slips."
        )
        return len(values) * is_left_out

    def _weights(self, observer: Hashable, condition: int, rows: Ints) -> ObservedWeights | None:
        cues, period = self.trials.cue_values(condition, rows), self.method.period
        order = np.lexsort([self.settings[rows], *cues.T])
        rows, cues = rows[order], cues[order]
        offsets, response = wrap(cues[:, :-1] - cues[:, -1:], period), self.settings[rows] - cues[:, -1]
        if period is not None:
            response = unwrapped(response, offsets, period)
        # Following either cue alone is never wild, so a setting may stray by the whole conflict.
        conflict = self.trials.conflict[rows]
        is_wild = _table.wild(response - offsets.sum(axis=1) / cues.shape[1], allowance=conflict)
        self._note_wild(
            observer,
            self.trials.design.conditions[condition],
            tuple(self.settings[rows][is_wild & (conflict > 0)].tolist()),
            {},
        )
        kept = ~(is_wild & self.method.trimming.sets_wild_aside)
        position = along_arc(cues[kept], period)
        return (
            ConflictTrials(
                base=None if position is None else position[:, -1],
                offsets=offsets[kept],
                conflict=conflict[kept],
                counts=self.trials.counts[rows[kept]],
                regress=partial(least_squares, response[kept]),
                known_gain=1.0,
            ).weights(self.protocol.alpha)
            if conflict[kept].any()
            else None
        )
