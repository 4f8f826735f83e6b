"""Run a command: analyse, print, and write what --out asks for."""

import json
import secrets
import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cuewise._core.extras import require
from cuewise._core.text import printable
from cuewise.cli import _inspect, _output, _record, _study_file
from cuewise.cli._command import Typed
from cuewise.cli._output import Study
from cuewise.cli._questions import Questions
from cuewise.cli.commands import COMMANDS

DEMO_SEED = 0


class _Outcome(NamedTuple):
    texts: list[str]  # to print
    studies: list[Study]
    trials: dict[str, pd.DataFrame]  # that were simulated, by file name


def run(options: Typed, warned: list[str], say_warnings: Callable[[], None]) -> None:
    """`warned` fills with the warnings as they come. They are held until the analysis is known to succeed."""
    command, out, force = options.pop("command"), options.pop("out", None), options.pop("force", False)
    if command == "inspect":
        texts = _inspect.inspect(options, Path(out or ".").expanduser(), force)
        say_warnings()
        _print(texts)
        return
    if command == "run":
        command, described, own_folder = _study_file.load(Path(options.pop("study")).expanduser())
        options, out = described | options, out or own_folder
        if "files" in options:
            options["files"] = _without_results(_record.trial_files(options), Path(out).expanduser())
    if command == "repeat":
        command, options = _record.load(Path(options["record"]))
    options.setdefault("random_state", DEMO_SEED if command == "demo" else secrets.randbelow(10**6))
    if options["random_state"] < 0:
        raise ValueError("--random-state must not be negative.")
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:  # refusals come before the work
        require("matplotlib", "--out")
        _output.refuse_occupied(folder, ["record.json"], force)
        record = _record.describe(command, options, folder)

    texts, studies, trials = _run_demo(options) if command == "demo" else _run_analysis(command, options)
    say_warnings()

    # Files come first, so that a reader who closes the pipe early does not lose them.
    if folder is not None:
        inputs = _record.inputs(options)
        call = _record.call(record, inputs)
        if command != "demo":
            call["warnings"] = list(warned)
        with _output.staged(folder, force, inputs) as stage:
            for name, table in trials.items():
                _output.write_table(table, stage / name)
            _output.write_studies(studies, call, stage)
            (stage / "record.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        say_warnings()
        report = folder.resolve() / _output.REPORT
        texts.append(f"Wrote the tables, figures and record. Start with the report:\n{report}")
    _print(texts)


def _without_results(files: list[Path], folder: Path) -> list[str]:
    """A study's pattern, such as **/*.csv, must not catch the tables of its own last run."""
    has_run = (folder / "record.json").exists()
    others = [file for file in files if not (has_run and file.parent.resolve() == folder.resolve())]
    return [str(file) for file in others or files]


def _print(texts: list[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable("\n\n".join(texts)).encode(encoding, "replace").decode(encoding))


def _run_demo(options: Typed) -> _Outcome:
    from cuewise.cli import _demo  # which loads every analysis

    steps = list(_demo.steps(options["random_state"]))
    studies = [Study(step.result, step.name, step.subtitle, is_simulated=True) for step in steps if step.result]
    trials = {f"simulated-{step.name}.csv": step.trials for step in steps if step.trials is not None}
    return _Outcome([step.text for step in steps], studies, trials)


def _run_analysis(command: str, options: Typed) -> _Outcome:
    study = _study(command, options)
    texts = [study.summary()]
    if study.answers is not None and study.answers.contrasts is not None:
        _, contrasts = study.answers.contrasts
        shown = contrasts.assign(observer=contrasts["observer"].fillna("")) if "observer" in contrasts else contrasts
        texts.append(f"The contrasts that you asked for:\n{shown.to_string(index=False, float_format='{:.3g}'.format)}")
    texts.append(f"Seed: {options['random_state']}.")
    return _Outcome(texts, [study], {})


def _study(name: str, options: Typed) -> Study:
    command, options = COMMANDS[name], deepcopy(options)
    if "files" in options:
        options["files"] = _record.trial_files(options)
    questions = Questions.taken_from(options if command.has_observers else {})
    if "pilot" in options:
        pilot_command, pilot_options = _record.load(Path(options["pilot"]))
        if pilot_command not in command.pilots:
            raise ValueError(
                f"--pilot needs the record of a {' or '.join(command.pilots)} run, not of {pilot_command}."
            )
        options["pilot"] = _study(pilot_command, pilot_options).result
    steps: list[str] = []
    result = command.run(options | {"steps": steps} if "files" in options else options)
    return Study(result, answers=questions.answered(result), steps=tuple(steps))
