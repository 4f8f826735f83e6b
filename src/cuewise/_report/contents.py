"""What each kind of result shows: its title, figures and tables."""

from typing import Any, NamedTuple

from cuewise.cues import CueResult, ModelResult, PowerResult
from cuewise.learning import BlockResult, DriftResult
from cuewise.psychometric import CurveResult


class Contents(NamedTuple):
    """Figures are functions of `cuewise.plot`. Tables map to a caption and the columns to show; downloads have all."""

    title: str
    figures: tuple[str, ...]
    tables: dict[str, tuple[str, str]]
    observer_figures: tuple[str, ...] = ()
    observer_tables: dict[str, tuple[str, str]] = {}  # noqa: RUF012


_STANDING = "n_best frequency protected_exceedance"
_CONTENTS = {
    CueResult: Contents(
        "Cue combination",
        (
            "group_sigmas",
            "group_weights",
            "conflict_biases",
            "efficiencies",
            "predicted_sigmas",
            "predicted_weights",
            "weights_by_conflict",
        ),
        {
            "group_combinations": (
                "Each combination, against the optimal one and the best cue (100 is equal)",
                "condition n_observers verdict efficiency optimal_p_holm benefit benefit_p_holm",
            ),
            "group_conditions": ("The SD in each condition", "condition n_observers sigma sigma_median"),
            "group_weights": ("Each cue's weight", "condition cue n_observers observed predicted difference p_value"),
        },
        ("reliability_regions", "setting_errors", "psychometric_curves"),
        {
            "conditions": ("The SD in each condition", "condition n sigma fit_p_value note"),
            "combinations": ("Each combination", "condition verdict efficiency optimal_p_value benefit_p_value"),
            "weights": ("Each cue's weight", "condition cue n observed predicted note"),
        },
    ),
    CurveResult: Contents(
        "Psychometric curves",
        ("thresholds", "population_curves"),
        {
            "contrasts": ("Differences in threshold", "condition versus n_observers difference p_value note"),
            "thresholds": ("Thresholds", "observer condition threshold level"),
        },
        ("psychometric_curves",),
        {
            "thresholds": ("Thresholds", "condition threshold level note"),
            "parameters": ("Curves", "condition n midpoint jnd lapse fit_p_value"),
        },
    ),
    ModelResult: Contents(
        "Observer models",
        ("model_comparison", "model_predictions", "response_distributions", "model_recovery"),
        {"families": ("Families of models", f"family {_STANDING}"), "group": ("Models", f"model {_STANDING}")},
        ("model_predictions",),
        {
            "fits": ("Fits", "model behind log_likelihood n_parameters bic cv_log_likelihood n_agreeing sits_on note"),
            "parameters": ("Parameters", "model parameter estimate note"),
        },
    ),
    BlockResult: Contents(
        "Feature weights",
        ("population_template", "accuracy", "dot_products"),
        {"population": ("The population's weights", "block feature n_observers mean observer_sd")},
        ("template", "weights_by_block"),
        {
            "blocks": ("Blocks", "block n dot_product perfect_dot_product percent_correct predicted_correct r_hat ess"),
            "covariates": ("Other terms", "block term mean"),
            "weights": ("Weights", "block feature mean ideal"),
        },
    ),
    DriftResult: Contents(
        "Weights from trial to trial",
        (),
        {},
        ("weight_paths", "learning_curves"),
        {
            "drift": ("Whether each weight drifts", "feature verdict log_bayes_factor"),
            "steps": ("The SD of each step", "feature step sd"),
            "observers": (
                "Predictions, and checks (skew should be under 0.5, and effective draws over 10)",
                "n log_evidence log_loss constant_log_loss skew ess change_trial",
            ),
        },
    ),
    PowerResult: Contents(
        "Power",
        ("power_curves",),
        {
            "power": ("Each design", "n_trials n_observers power false_positive failed_fits"),
            "rates": ("Each strategy", "n_trials n_observers strategy benefit optimal_rejected"),
        },
    ),
}

# Each is both the caption and the alternative text.
CAPTIONS = {
    "accuracy": "Percent correct in each block, beside what the fitted weights predict.",
    "conflict_biases": "How far each conflict moved the responses toward the first cue.",
    "dot_products": "How closely the weights point along the ideal ones, in each block. 1 is perfect.",
    "efficiencies": "Each observer's combined reliability as a percentage of the optimal one, with its interval.",
    "group_sigmas": "The SD in each condition, with each combination beside its optimal prediction.",
    "group_weights": "Each cue's observed weight, beside the one that its reliability predicts.",
    "learning_curves": "The dot product with the ideal weights, and the weight on reliable and unreliable features.",
    "mean_by_block": "Each feature's weight in each block.",
    "model_comparison": "How far each model is behind each observer's best, and how common each is in the population.",
    "model_predictions": "The mean response at each conflict, with two standard errors, and each model's prediction.",
    "model_recovery": "How often data simulated from each model were given to each model.",
    "population_curves": "The population's psychometric curves, with their bands.",
    "population_template": "The population's weight on each feature, with its interval.",
    "power_curves": "How often optimal observers are shown to beat their best cue, for each design.",
    "predicted_sigmas": "Each observer's combined SD against the optimal prediction.",
    "predicted_weights": "Each observer's weights against the optimal prediction.",
    "psychometric_curves": "The share of positive responses at each stimulus, with the fitted curves.",
    "reliability_regions": "Each combined reliability among the optimal, best-cue and worst-cue ones.",
    "response_distributions": "The responses at several conflicts, under each model's prediction.",
    "sd_by_block": "The posterior SD of each feature's weight in each block.",
    "setting_errors": "The summed squared error of the settings in each block.",
    "template": "The weight on each feature, with its uncertainty. Of several blocks, this is the last.",
    "thresholds": "Each observer's threshold in each condition, with its interval.",
    "weight_paths": "Each weight from trial to trial.",
    "weights_by_conflict": "The observed weight at each size of conflict.",
}


def contents_of(result: Any) -> Contents:
    return next(contents for kind, contents in _CONTENTS.items() if isinstance(result, kind))
