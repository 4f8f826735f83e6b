"""From a user's table of trials to each observer's cells, with the checks that the models need."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.circles import wrap
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.text import label_text
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import TrialTable
from cuewise._table.order import declared_order, refuse_with_order
from cuewise._table.trial_table import Response
from cuewise.cues._experiment.coarse import are_buttons, refuse_words
from cuewise.cues._experiment.design import cue_name
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._experiment.unstated_period import refuse_unstated_period
from cuewise.cues._models.button_places import places_of, values_given
from cuewise.cues._models.fitting.cells import Kind, ObserverCells
from cuewise.cues._models.fitting.own_trials import Coding, OwnTrials
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, TASKS, UNITY
from cuewise.cues._models.observer_data import ObserverData

_FEW_VALUES = 9  # settings that take no more are buttons
_COARSE_STEP = 1.5  # SDs of the settings
_BLANK, _UNKNOWN = -1, -2  # the codes of labels that name no task or cue


class ResponseOptions(NamedTuple):
    """The options that say how to read responses. All but `ordered` may map tasks to their own values."""

    response: Any
    positive: Any
    missed: Any
    n_trials: Any
    ordered: Any

    def for_task(self, task: str) -> "ResponseOptions":
        def own(value: Any, default: Any = None) -> Any:
            return value.get(task, default) if isinstance(value, Mapping) else value

        return ResponseOptions(
            own(self.response), own(self.positive), own(self.missed, ()), own(self.n_trials), self.ordered
        )


class ModelTrials:
    """A table of trials, read for the observer models. Its arrays cover every row, whether kept or excluded."""

    cues: list[Any]  # the two cues' names
    single_cue_conditions: list[Hashable]  # each of which has its own sigma
    tasks: list[str]  # those of the usable trials
    reported: list[Any]  # the cues that usable combined trials ask about
    buttons: tuple[float, ...]  # the values that settings can take, if they are few
    task: Ints  # [row], as an index into `TASKS`
    responses: Floats  # [row]: a setting, or the number of positive answers
    kinds: Ints  # [row, field of Kind]
    stimuli: Floats  # [3, row]: the reported cue's value, the other cue's, and the setting (0 in other tasks)

    def __init__(
        self,
        rows: CueTrials,
        task: Hashable,
        response_options: ResponseOptions,
        target: Any,
        reported: Any,
        period: float | None,
    ) -> None:
        self.rows = rows
        self.period = period or None
        cue_of_key = _number_cues(target)
        self.cues = [_first_key(cue_of_key, cue) for cue in range(2)]
        self.task = self._read_tasks(task)
        self._options = response_options
        self._button_codes: list[Any] = []
        self._answer_codes: dict[int, list[Any]] = {}
        self.responses = self._read_responses(response_options)
        rows.read_values("target", target, period=self.period)
        reported_cue = self._read_reported(reported, cue_of_key)
        self._lay_out(cue_of_key, reported_cue)
        self.tasks = [name for index, name in enumerate(TASKS) if self._usable_in(index).any()]
        self._require_conflict()
        if period is None and not self._button_codes:  # False insists on a line
            reported_values, _, settings = self.stimuli[:, self._usable_in(SETTINGS)]
            refuse_unstated_period(settings, reported_values)
        self._place_buttons()
        self._check_choices_span_zero()

    def _usable_in(self, task: int) -> Bools:
        return self.rows.kept & (self.task == task)

    def _read_codes(self, noun: str, value: Hashable, known: dict[Any, int], is_needed: Bools) -> Ints:
        """Read an option that is one of the `known` names, or a column of them, as a code for each row.

        Letter case and surrounding spaces are ignored in a column. An unknown label is an error where it `is_needed`.
        """
        table = self.rows.table
        if isinstance(value, Hashable) and value in known and not self._is_column_of(value, known):
            return np.full(len(table), known[value])
        if not isinstance(value, Hashable) or value not in table.columns:
            raise _table.unknown(noun, value, known, ", nor a column of that name")

        label_of_row, labels = _table.labels(table, value, quiet=True)
        by_spelling = {str(name).casefold(): code for name, code in known.items()}
        code_of_label = []
        for label in labels:
            spelling = str(label).strip().casefold()
            code_of_label.append(known.get(label, by_spelling.get(spelling, _UNKNOWN)))
        codes = np.array([*code_of_label, _BLANK])[label_of_row]  # a blank row has the label −1, so takes the last

        is_wrong = (codes == _UNKNOWN) & is_needed
        if is_wrong.any():
            first_wrong = labels[label_of_row[is_wrong][0]]
            raise _table.unknown(noun, first_wrong, known, f", which column {value!r} holds")
        return codes

    def _is_column_of(self, name: Hashable, known: dict[Any, int]) -> bool:
        table = self.rows.table
        return name in table.columns and bool(table[name].isin(list(known)).all(axis=None))

    def _read_tasks(self, task: Hashable) -> Ints:
        known = {name: index for index, name in enumerate(TASKS)}
        codes = self._read_codes("task", task, known, self.rows.kept)
        self.rows.exclude(codes < 0, "blank task")
        return codes

    def _read_responses(self, options: ResponseOptions) -> Floats:
        """Read each task's rows as a table of their own, since tasks may code their responses differently."""
        responses = np.zeros(len(self.task))
        for task, name in enumerate(TASKS):
            in_task = self.task == task
            if not in_task.any():
                continue
            own_options = options.for_task(name)
            part = TrialTable(self.rows.table[in_task])
            if task == SETTINGS:
                if own_options.n_trials is not None and in_task.all():
                    raise OptionError(named("n_trials"), " is for counts of answers. Settings need a row each.")
                responses[in_task] = self._read_settings(part, own_options)
            else:
                responses[in_task], self._answer_codes[task] = _read_answers(part, task, own_options)
            self.rows.adopt(part, in_task)
        return responses

    def _read_settings(self, part: TrialTable, options: ResponseOptions) -> Floats:
        """Give the settings or, if the user has listed buttons, each one's place in that list."""
        ordered = list(options.ordered) if isinstance(options.ordered, Mapping) else options.ordered
        written = _table.column(part.table, options.response)
        if declared_order(ordered, written) is not None:
            ranks = part.read_ordered(options.response, ordered=ordered, missed=options.missed)
            self._button_codes = ranks.responses
            return ranks.of_row.astype(float)
        refuse_words(written[~_table.has_code(written, options.missed)])
        settings = part.read_numbers(options.response, options.missed)
        part.require_safe_scale("The response", settings)
        return settings

    def _place_buttons(self) -> None:
        """If the settings are a row of buttons, turn them into the buttons' places among the stimuli."""
        ordered, is_setting = self._options.ordered, self._usable_in(SETTINGS)
        self.buttons = ()
        if not is_setting.any():
            if ordered is not None and ordered is not False:
                raise OptionError(named("ordered"), ' is for a row of buttons, with task="settings".')
            return
        settings = self.responses[is_setting]
        if not self._button_codes:
            if not (self._are_coarse(is_setting) if ordered is None else ordered):
                return
            values = values_given(settings)
            self._button_codes, settings = values.tolist(), values.searchsorted(settings).astype(float)
        refuse_with_order(period=self.period)
        places = places_of(self._button_codes, ordered, self.stimuli[:2, is_setting])
        self.responses[is_setting] = self.stimuli[2, is_setting] = places[settings.astype(int)]
        self._button_codes = [self._button_codes[place] for place in places.argsort()]
        self.buttons = tuple(np.sort(places).tolist())

    def _are_coarse(self, is_setting: Bools) -> bool:
        if self.period or not np.ptp(self.responses[is_setting]):
            return False
        sd_by_condition = pd.Series(self._setting_errors()).groupby(self.rows.condition[is_setting]).std()
        hides_noise = self.step() > _COARSE_STEP * sd_by_condition.min()
        n_values = np.unique(self.responses[is_setting]).size
        are_few = n_values <= min(_FEW_VALUES, is_setting.sum() / _FEW_VALUES)
        return hides_noise or are_few or are_buttons(self.rows, self.responses, self.stimuli[0], is_setting)

    def _read_reported(self, reported: Any, cue_of_key: dict[Any, int]) -> Ints:
        """Give the cue that each combined trial asks about. It is the first in every other trial."""
        rows = self.rows
        is_combined = np.isin(rows.condition, rows.design.combined)
        is_unity = self.task == UNITY
        rows.exclude(~is_combined & is_unity, "one cue in a same/different trial")

        asks_about_a_cue = is_combined & ~is_unity
        reported_cue = np.zeros(len(self.task), int)
        if reported is not None:
            codes = self._read_codes("cue", reported, cue_of_key, asks_about_a_cue & rows.kept)
            reported_cue = np.where(asks_about_a_cue, codes, 0)
            rows.exclude(reported_cue < 0, "blank reported")
        self.reported = [self.cues[cue] for cue in np.unique(reported_cue[asks_about_a_cue & rows.kept])]
        return reported_cue

    def _lay_out(self, cue_of_key: dict[Any, int], reported_cue: Ints) -> None:
        """Fill in `kinds` and `stimuli`, with each trial's reported cue first."""
        design = self.rows.design
        members = design.members()
        self.single_cue_conditions = [label for label in design.conditions if label not in members]
        n_rows = len(self.task)
        self.kinds = np.zeros((n_rows, len(Kind._fields)), np.intp)
        self.stimuli = np.zeros((3, n_rows))
        for condition, label in enumerate(design.conditions):
            parts = members.get(label, (label,))
            cues = np.array([cue_of_key[cue_name(part, cue_of_key)] for part in parts])
            if len(set(cues)) < len(parts):
                raise ValueError(
                    f"{label!r} combines {_table.listing(parts)}, and these models need two cues, one of each."
                )
            sigmas = np.array([self.single_cue_conditions.index(part) for part in parts])
            self._lay_out_condition(condition, cues, sigmas, reported_cue)

        is_setting = self.task == SETTINGS
        self.stimuli[2] = np.where(is_setting, self.responses, 0)
        if self.period:
            # The other cue and the setting are taken the short way round from the reported cue.
            first = self.stimuli[0]
            self.stimuli = wrap(first, self.period) + wrap(self.stimuli - first, self.period)
            self.stimuli[2, ~is_setting] = 0

    def _lay_out_condition(self, condition: int, cues: Ints, sigmas: Ints, reported_cue: Ints) -> None:
        """Fill in one condition's rows. `cues` and `sigmas` have an entry for each of its one or two parts."""
        own = np.flatnonzero(self.rows.kept & (self.rows.condition == condition))
        last_part = cues.size - 1
        first_part = np.where(reported_cue[own] == cues[0], 0, last_part)
        second_part = last_part - first_part
        kind = Kind(
            task=self.task[own],
            n_cues=np.full(own.size, cues.size),
            condition=np.full(own.size, condition),
            first_sigma=sigmas[first_part],
            second_sigma=sigmas[second_part],
            first_cue=cues[first_part],
            second_cue=cues[second_part],
            group=np.zeros(own.size, int),
        )
        self.kinds[own] = np.column_stack(kind)

        values = self.rows.cue_values(condition, own)[..., 0]  # [row, part]
        row = np.arange(own.size)
        self.stimuli[0, own] = values[row, first_part]
        self.stimuli[1, own] = values[row, second_part]

    def _require_conflict(self) -> None:
        has_conflict = self.stimuli[0] != self.stimuli[1]
        if not has_conflict[self.rows.kept].any():
            raise OptionError(
                "No usable trial has a conflict between its cues, and without one the models cannot be told apart. ",
                "Check that ",
                named("target"),
                " gives each cue its own column. For cues that always agree, use ",
                "the analysis of settings or of choices.",
            )

    def _check_choices_span_zero(self) -> None:
        """Refuse choices whose stimuli all lie on one side of zero, and warn if one cue's do."""
        is_choice = self._usable_in(CHOICES)
        shown = self.stimuli[:2, is_choice]  # [first or second, trial]
        remedy = "Subtract the standard from each column in ", named("target"), "."
        if shown.size and not shown.min() < 0 < shown.max():
            raise OptionError(
                "A choice is the sign of the estimate, but the stimuli lie on one side of zero. ", *remedy
            )

        kinds = Kind(*self.kinds[is_choice].T)
        cue_shown = np.array([kinds.first_cue, kinds.second_cue])
        for cue, name in enumerate(self.cues):
            values = shown[cue_shown == cue]
            if values.size and (values.min() > 0 or values.max() < 0):
                cause = f"A choice is the sign of the estimate, but {label_text(name)} is always on one side of zero. "
                warn(cause, *remedy)

    def _setting_errors(self) -> Floats:
        """Give each usable setting less the reported cue."""
        return (self.stimuli[2] - self.stimuli[0])[self._usable_in(SETTINGS)]

    def step(self) -> float:
        """Give the step in which settings were recorded, or 0."""
        is_setting = self._usable_in(SETTINGS)
        return _table.step_of(self.responses[is_setting]) if is_setting.any() else 0.0

    def scale(self) -> float:
        """Give the size of the stimuli's range, from which default bounds and starting values follow.

        Where settings scatter more widely than the stimuli, it is three times their errors' interquartile range.
        """
        if self.period:
            return self.period / 2
        lowest, highest = self.stimulus_range()
        errors = self._setting_errors()
        if not errors.size:
            return highest - lowest
        interquartile_range = np.ptp(np.quantile(errors, [0.25, 0.75]))
        return float(max(highest - lowest, 3 * interquartile_range))

    def stimulus_range(self) -> tuple[float, float]:
        shown = self.stimuli[:2, self.rows.kept]
        return float(shown.min()), float(shown.max())

    def by_observer(self, group: Ints, *, for_own_models: bool) -> list[ObserverData | None]:
        """Give each observer's data, or None for an observer who has no usable trial."""
        n_positive = np.where(self.task == SETTINGS, 1, self.responses)
        counts = np.array([n_positive, self.rows.counts - n_positive])
        kinds = np.column_stack(Kind(*self.kinds.T)._replace(group=group))
        codings = self._codings() if for_own_models else {}
        found: list[ObserverData | None] = []
        for own in self.rows.rows_by_observer(self.rows.kept):
            if not own.size:
                found.append(None)
                continue
            cells = ObserverCells.of(kinds[own], self.stimuli[:, own], counts[:, own], self.period)
            data = ObserverData(cells, period=self.period or 0.0, has_buttons=bool(self.buttons))
            if for_own_models:
                trials = OwnTrials(self.rows.table.iloc[own], group[own], self.responses[own], self.task[own], codings)
                data = data._replace(own=trials, cell_of_trial=cells.places_of(kinds[own], self.stimuli[:, own]))
            found.append(data)
        return found

    def _codings(self) -> dict[int, Coding]:
        codings = {}
        for name in self.tasks:
            task = TASKS.index(name)
            rows = self._usable_in(task)
            written = _table.column(self.rows.table, self._options.for_task(name).response)[rows]
            if task == SETTINGS:
                values, codes = np.array(self.buttons), self._button_codes
            else:
                positive, other, *_ = [*self._answer_codes[task], None]  # the other may never have been given
                values, codes = np.arange(2.0), [other, positive]
            codings[task] = Coding.of(written, self.responses[rows], values, codes)
        return codings


def _number_cues(target: Any) -> dict[Any, int]:
    """Give the cue, 0 or 1, of each key of `target`. Keys that share a column are the same cue."""
    columns = []
    if isinstance(target, Mapping):
        columns = list(dict.fromkeys(str(column) for column in target.values()))
    if len(columns) < 2:
        raise OptionError(
            named("target"),
            " must give each of two cues its own column, as in ",
            Option("target", {"A": "sound", "V": "light"}),
            ". Without a conflict between them the models cannot be told apart.",
        )
    if len(columns) > 2:
        raise OptionError(
            named("target"),
            f" names {len(columns)} cues, and these models are of two cues. ",
            "Keep the trials of one pair, and compare each pair by itself.",
        )
    return {key: columns.index(str(column)) for key, column in target.items()}


def _first_key(cue_of_key: dict[Any, int], cue: int) -> Any:
    return next(key for key, own_cue in cue_of_key.items() if own_cue == cue)


def _read_answers(part: TrialTable, task: int, options: ResponseOptions) -> Response:
    """Give each row's number of positive answers, in a table of choices or of same/different judgements."""
    positive = options.positive
    if task == UNITY and positive is None and options.n_trials is None:
        _, labels = _table.labels(part.table, options.response, quiet=True)
        positive = next((label for label in labels if str(label).casefold() == "same"), None)
    return part.read_response(options.response, positive=positive, missed=options.missed, n_trials=options.n_trials)
