"""Figures of the analyses. Each function takes Matplotlib axes, or makes its own, and returns them."""

from cuewise.plot._cue_curves import power_curves, psychometric_curves, setting_errors, weights_by_conflict
from cuewise.plot._cue_predictions import efficiencies, predicted_sigmas, predicted_weights
from cuewise.plot._cue_reliability import reliability_by_weight, reliability_regions

__all__ = [
    "efficiencies",
    "power_curves",
    "predicted_sigmas",
    "predicted_weights",
    "psychometric_curves",
    "reliability_by_weight",
    "reliability_regions",
    "setting_errors",
    "weights_by_conflict",
]
