"""Which features drive an observer's choices, and how that changes: Orhan, Michel & Jacobs (2010) and beyond."""

from cuewise.learning._blocks.analysis import analyze_blocks
from cuewise.learning._blocks.result import BlockResult
from cuewise.learning._double_pass.analysis import double_pass
from cuewise.learning._drift.analysis import track_weights
from cuewise.learning._drift.result import DriftResult
from cuewise.learning._drift.simulation import simulate_drift
from cuewise.learning._tasks.observers import simulate_observer
from cuewise.learning._tasks.stimuli import Stimuli, make_stimuli
from cuewise.learning._tasks.tasks import Task, ideal_weights, log_likelihood, twenty_feature_task, two_feature_task

__all__ = [
    "BlockResult",
    "DriftResult",
    "Stimuli",
    "Task",
    "analyze_blocks",
    "double_pass",
    "ideal_weights",
    "log_likelihood",
    "make_stimuli",
    "simulate_drift",
    "simulate_observer",
    "track_weights",
    "twenty_feature_task",
    "two_feature_task",
]
