"""Do observers combine cues, and how well? Analyses of settings and choices, simulated observers, and power."""

from cuewise.cues import theory
from cuewise.cues._choices import analyze_choices
from cuewise.cues._power import power
from cuewise.cues._power_result import PowerResult
from cuewise.cues._reliabilities import analyze_reliabilities
from cuewise.cues._result import CueResult
from cuewise.cues._settings import analyze_settings
from cuewise.cues._simulate import simulate_choices, simulate_settings

__all__ = [
    "CueResult",
    "PowerResult",
    "analyze_choices",
    "analyze_reliabilities",
    "analyze_settings",
    "power",
    "simulate_choices",
    "simulate_settings",
    "theory",
]
