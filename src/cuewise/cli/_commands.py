"""Run a command: analyse, print, and write what --out asks for."""

import json
import secrets
import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from cuewise._core.extras import require
from cuewise._core.text import printable
from cuewise._report.page import Study
from cuewise.cli import _analyses, _output, _record

DEMO_SEED = 0


def run(options: dict[str, Any], warned: list[str], say_warnings: Callable[[], None]) -> None:
    """`warned` fills with the warnings as they come. They are held until the analysis is known to succeed."""
    command, out, force = options.pop("command"), options.pop("out", None), options.pop("force", False)
    if command == "repeat":
        command, options = _record.load(Path(options["record"]))
    options.setdefault("random_state", DEMO_SEED if command == "demo" else secrets.randbelow(10**6))
    if options["random_state"] < 0:
        raise ValueError("--random-state must not be negative.")
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        require("matplotlib", "--out")
        _output.refuse_occupied(folder, ["record.json"], force)
        record = _record.describe(command, options, folder)

    if command == "demo":
        from cuewise.cli import _demo

        steps = list(_demo.steps(options["random_state"]))
        texts, studies = [step.text for step in steps], [Study(s.result, s.name, True) for s in steps if s.result]
        trials = {f"simulated-{step.name}.csv": step.trials for step in steps if step.trials is not None}
    else:
        studies, trials = [study := _study(command, options)], {}
        texts = [study.result.summary()]
        if study.contrasts is not None:
            table = study.contrasts.to_string(index=False, float_format="{:.3g}".format)
            texts.append(f"The contrasts that you asked for:\n{table}")
        texts.append(f"Seed: {options['random_state']}.")
    say_warnings()

    # Files come first, so that a reader who closes the pipe early does not lose them.
    if folder is not None:
        inputs = _record.inputs(options)
        with _output.staged(folder, force, inputs) as stage:
            for name, table in trials.items():
                _output.write_table(table, stage / name)
            call = _record.call(record, inputs) | ({} if command == "demo" else {"warnings": [*warned]})
            _output.write_studies([study._replace(call=call) for study in studies], stage)
            (stage / "record.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        say_warnings()
        texts.append(
            f"Wrote the tables, figures and record. Start with the report:\n{folder.resolve() / _output.REPORT}"
        )
    encoding = sys.stdout.encoding or "utf-8"
    print(printable("\n\n".join(texts)).encode(encoding, "replace").decode(encoding))


def _study(command: str, options: dict[str, Any]) -> Study:
    options = deepcopy(options)
    pairs, shape = options.pop("contrast", []), options.get("shape") if command == "weights" else None
    how = {name: options.pop(name) for name in _analyses.CONTRAST_FLAGS if name in options}
    if how and not pairs:
        raise ValueError(f"--{next(iter(how))} goes with --contrast.")
    if "pilot" in options:
        pilot_command, pilot_options = _record.load(Path(options.pop("pilot")))
        if pilot_command not in ("settings", "choices"):
            raise ValueError(f"--pilot needs the record of a settings or choices run, not of {pilot_command}.")
        options["sigmas"] = _study(pilot_command, pilot_options).result
    result = getattr(_analyses, command)(options)
    return Study(result, shape=shape, contrasts=_analyses.contrasts(result, pairs, how) if pairs else None)
