"""The figures that a report shows, in order, with their captions."""

from collections.abc import Iterator
from functools import partial

from cuewise._analysis.figures import Figure
from cuewise.cues._result.figures import curves, groups, predictions, reliability
from cuewise.cues._result.tables import CueTables

# Each figure's name, with the function that draws it and its caption.
_OF_THE_GROUP = {
    "group-sigmas": (
        groups.group_sigmas,
        "The SD in each condition, with each combination beside its optimal prediction.",
    ),
    "group-weights": (
        groups.group_weights,
        "Each cue's observed weight, beside the one that its reliability predicts.",
    ),
    "conflict-biases": (groups.conflict_biases, "How far each conflict moved the responses toward the first cue."),
    "efficiencies": (
        predictions.efficiencies,
        "Each observer's combined reliability as a percentage of the optimal one, with its interval.",
    ),
    "predicted-sigmas": (predictions.predicted_sigmas, "Each observer's combined SD against the optimal prediction."),
    "predicted-weights": (predictions.predicted_weights, "Each observer's weights against the optimal prediction."),
    "weights-by-conflict": (curves.weights_by_conflict, "The observed weight at each size of conflict."),
}
_OF_EACH_OBSERVER = {
    "reliability-regions": (
        reliability.reliability_regions,
        "Each combined reliability among the optimal, best-cue and worst-cue ones.",
    ),
    "setting-errors": (curves.setting_errors, "The summed squared error of the settings in each block."),
    "psychometric-curves": (
        curves.fitted_curves,
        "The proportions of responses at each stimulus, with the fitted curves.",
    ),
}


def figures_of(result: CueTables) -> Iterator[Figure]:
    """List the group's figures, and then each observer's. Nothing is drawn until a figure's `draw` is called."""
    for name, (draw, caption) in _OF_THE_GROUP.items():
        yield Figure(name, caption, partial(draw, result))
    for observer in result._observer_labels():
        for name, (draw_own, caption) in _OF_EACH_OBSERVER.items():
            yield Figure(name, caption, partial(draw_own, result, observer=observer), observer)
