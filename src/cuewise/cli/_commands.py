"""Run a command: analyse, print, and write what --out asks for."""

import secrets
import sys
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import Any

from cuewise._core.extras import require
from cuewise.cli import _analyses, _output, _record
from cuewise.cli._parser import printable

DEMO_SEED = 0


def run(options: dict[str, Any]) -> None:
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

    # Files come first, so that a reader who closes the pipe early does not lose them.
    texts = []
    with ExitStack() as stack:
        result = None if command == "demo" else _analyse(command, options)
        stage = folder and stack.enter_context(_output.staged(folder, force, _record.inputs(options)))
        if result is None:
            texts += _demonstrate(options["random_state"], stage)
        else:
            texts += [result.summary(), f"Seed: {options['random_state']}."]
            if stage:
                _output.write_result(result, stage, shape=options.get("shape") if command == "weights" else None)
        if stage:
            (stage / "record.json").write_text(record, encoding="utf-8")
            texts.append(f"Wrote the tables, figures and record to {stage.parent.resolve()}")
    encoding = sys.stdout.encoding or "utf-8"
    print(printable("\n\n".join(texts)).encode(encoding, "replace").decode(encoding))


def _analyse(command: str, options: dict[str, Any]) -> Any:
    options = deepcopy(options)
    if "pilot" in options:
        pilot_command, pilot_options = _record.load(Path(options.pop("pilot")))
        if pilot_command not in ("settings", "choices"):
            raise ValueError(f"--pilot needs the record of a settings or choices run, not of {pilot_command}.")
        options["sigmas"] = _analyse(pilot_command, pilot_options)
    return getattr(_analyses, command)(options)


def _demonstrate(seed: int, stage: Path | None) -> list[str]:
    from cuewise.cli import _demo

    steps = list(_demo.steps(seed))
    for step in steps:
        if stage and step.trials is not None:
            _output.write_table(step.trials, stage / f"simulated-{step.name}.csv")
            _output.write_result(step.result, stage, prefix=f"{step.name}-", title="Simulated data")
    return [step.text for step in steps]
