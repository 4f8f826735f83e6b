"""`cuewise sensitivity`."""

from cuewise.cli import _flags
from cuewise.cli._command import Command


def add_flags(command):
    _flags.add_files(command)
    add = command.add_argument_group("analysis").add_argument
    add("--signal", required=True, metavar="COLUMN", help="1 where the signal was shown, and otherwise 0")
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    _flags.add_contrast(add)
    _flags.add_confidence(add)


def run(options):
    from cuewise.cli import _reading
    from dprime.analysis import analyze_sensitivity

    trials = _reading.trials(options, numeric=[options["signal"]], labels=["condition"])
    return analyze_sensitivity(trials, **options)


COMMAND = Command(
    name="sensitivity",
    purpose="d′ in each condition",
    example="trials.csv --response response --signal signal --condition condition",
    add_flags=add_flags,
    run=run,
)
