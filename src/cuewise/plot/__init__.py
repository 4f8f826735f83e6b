"""Figures of the analyses. Each function takes Matplotlib axes, or makes its own, and returns them."""

# ruff: noqa: E402
from cuewise._core import extras

extras.require("matplotlib", "Plotting")

from cuewise._analysis.effects.figures import effects
from cuewise.cues._models.figures import model_comparison, model_predictions, model_recovery, response_distributions
from cuewise.cues._power.figures import power_curves
from cuewise.cues._result.figures.curves import setting_errors, weights_by_conflict
from cuewise.cues._result.figures.groups import conflict_biases, group_sigmas, group_weights
from cuewise.cues._result.figures.predictions import efficiencies, predicted_sigmas, predicted_weights
from cuewise.cues._result.figures.reliability import reliability_by_weight, reliability_regions
from cuewise.learning._blocks.figures import accuracy, dot_products, weights_by_block
from cuewise.learning._blocks.template_figures import population_template, template
from cuewise.learning._drift.figures import learning_curves, weight_paths
from cuewise.logistic._questions.figures import check, comparisons, predictions
from cuewise.plot._multilevel import shrinkage
from cuewise.plot._posterior import forest, marginals, traces
from cuewise.plot._psychometric import psychometric_curves, roc_curves
from cuewise.plot._tasks import basis_images, exemplars, likelihood_surface
from cuewise.psychometric._curves.figures import population_curves, thresholds

__all__ = [
    "accuracy",
    "basis_images",
    "check",
    "comparisons",
    "conflict_biases",
    "dot_products",
    "effects",
    "efficiencies",
    "exemplars",
    "forest",
    "group_sigmas",
    "group_weights",
    "learning_curves",
    "likelihood_surface",
    "marginals",
    "model_comparison",
    "model_predictions",
    "model_recovery",
    "population_curves",
    "population_template",
    "power_curves",
    "predicted_sigmas",
    "predicted_weights",
    "predictions",
    "psychometric_curves",
    "reliability_by_weight",
    "reliability_regions",
    "response_distributions",
    "roc_curves",
    "setting_errors",
    "shrinkage",
    "template",
    "thresholds",
    "traces",
    "weight_paths",
    "weights_by_block",
    "weights_by_conflict",
]
