"""Trial files, as experiment software and spreadsheets write them, as one table."""

from cuewise.trials._read import read_trials

__all__ = ["read_trials"]
