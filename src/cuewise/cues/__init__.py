"""Do observers combine cues, and how well? Analyses of settings and choices, simulated observers, and power."""

from cuewise.cues import theory
from cuewise.cues._choices.analysis import analyze_choices
from cuewise.cues._models.analysis import compare_models
from cuewise.cues._models.custom import Model, variant
from cuewise.cues._models.result import ModelResult
from cuewise.cues._models.simulation import simulate_model
from cuewise.cues._power.analysis import power
from cuewise.cues._power.result import PowerResult
from cuewise.cues._power.simulators import simulate_choices, simulate_settings
from cuewise.cues._result.result import CueResult
from cuewise.cues._settings.analysis import analyze_settings
from cuewise.cues._settings.reliabilities import analyze_reliabilities

__all__ = [
    "CueResult",
    "Model",
    "ModelResult",
    "PowerResult",
    "analyze_choices",
    "analyze_reliabilities",
    "analyze_settings",
    "compare_models",
    "power",
    "simulate_choices",
    "simulate_model",
    "simulate_settings",
    "theory",
    "variant",
]
