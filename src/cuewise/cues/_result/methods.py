"""A methods paragraph that says what was done to these data, and nothing that was not."""

from typing import Any

from cuewise._analysis import references
from cuewise._analysis.effects import wording
from cuewise._analysis.text import Methods
from cuewise._table import as_list
from cuewise.cues._experiment.trials import UNSHARED, WILD
from cuewise.cues._result.notes import CORRECTED_FOR_SKEW, CORRECTED_FOR_STEPS
from cuewise.cues._result.tables import CueTables, fits_cutpoints

_BIAS = {
    "auto": "each target's mean where targets repeated, and otherwise about a {curve}",
    "constant": "the mean error",
    "per-target": "each target's mean",
    "smooth": "a {curve}",
}
_LAPSES = {"shared": "shared by each observer's conditions", "separate": "fitted in each condition"}
_NULL_CHOICES = {
    "refit": "whose choices were fitted as the data were",
    "auto": "whose log sigmas were drawn from their joint large-sample distribution, or refitted where they were "
    "poorly determined",
}


def describe(result: CueTables) -> Methods:
    text, options = Methods(), result.options
    if fits_cutpoints(options):
        _describe_ordered(text, result)
    elif options["analysis"] == "settings":
        _describe_settings(text, result)
    elif options["analysis"] == "choices":
        _describe_choices(text, result)
    else:
        text.add(f"Reliabilities were taken to be one over the variance of Gaussian settings, {_trimming(options)}.")

    if "rests_on_choice" in options:
        text.add(
            "Sigmas from all the grades were compared with those from the choice alone by a one-sided Hausman test, "
            f"and {'the choices' if options['rests_on_choice'] else 'the grades'} were used accordingly."
        )

    has_weights = result.weights["observed"].notna().any()
    if largest := max(options["conflict_limits"].values(), default=0):
        centre = "PSE" if options["analysis"] == "choices" else "mean"
        text.add(f"Combined SDs used conflicts up to {largest:.3g}, allowing for the shift of the {centre} with each.")
    elif has_weights:
        text.add("Conflict trials were left out of the reliabilities.")
    if options["bias_by"] is not None:
        text.add(f"A constant error was fitted for each {' and '.join(map(str, as_list(options['bias_by'])))}.")
    if options["noise_by"] is not None:
        blocks = " and ".join(map(str, as_list(options["noise_by"])))
        if options["shifts_taken_out"]:
            text.add(f"The predicted shift of the PSE in each {blocks} was taken out of the stimuli.")
        text.add(f"Intervals and tests allowed for noise that varied by {blocks}.")
    if options["reported"] is not None:
        text.add("Each kind of report was analysed as a combination of its own.")

    if len(result.tests):
        _describe_tests(text, options)
    if result.observers["efficiency_unbiased"].notna().any():
        text.add("Intervals on efficiency held the values that its test would accept.")
    if len(result.group):
        text.add(
            "The group was assessed by t tests across observers on the log indices, each corrected for the bias of "
            "estimation, including that of choosing the observer's own best cue."
        )
    if len(result.group_conditions):
        wording.add_methods(text)
    if result.group_checks["df_effect"].notna().any():
        text.add("Combinations were compared by Hotelling's test.")
    if has_weights and options["dimensions"] > 1:
        text.add("Observed weights were the shifts of the responses along the conflicts, over the conflicts' lengths.")
    elif has_weights:
        text.add(
            "Observed weights were each cue's share of the slopes in a regression of the responses on the cues' "
            "values, with Fieller intervals."
        )
    text.add(f"Analyses used cuewise {options['version']}.")
    return text


def _trimming(options: dict[str, Any]) -> str:
    cutoff = options["cutoff"]
    if cutoff is None:
        return "without trimming"
    if options["dimensions"] > 1:
        return (
            f"after dropping points as far out, by Mahalanobis distance, as {cutoff:g} SD are on one axis, and "
            "correcting for that"
        )
    divisor = "0.77" if options["protocol"] == "published" else "its expectation for Gaussian samples of that size"
    return f"after dropping values {cutoff:g} SD or more from the mean and dividing by {divisor}"


def _describe_settings(text: Methods, result: CueTables) -> None:
    options, reasons = result.options, set(result.exclusions["reason"])
    are_points = options["dimensions"] > 1
    if are_points:
        text.add(f"Reliability was one over the responses' variance, summed over the axes, {_trimming(options)}.")
    else:
        text.add(f"Reliability was one over the variance of the settings in each condition, {_trimming(options)}.")
    if UNSHARED in reasons:
        text.add("Since noise grew with the target, conditions were compared on the targets that they shared.")
    if result.blocks["practice"].any():
        text.add("Practice blocks were left out.")
    if WILD in reasons:
        text.add("Wild settings, at least six SDs from the others, were set aside first.")
    if result._has(CORRECTED_FOR_STEPS):
        text.add("Variances were corrected for the steps or round numbers in which settings came.")
    if result._has(CORRECTED_FOR_SKEW):
        text.add("Errors were skewed, so variances were also corrected for the tail that a lognormal would have lost.")
    if options["period"] is not None:
        text.add(f"Errors were wrapped on a circle of period {options['period']:g}.")
    if options["targets_vary"]:
        centre = _BIAS[options["bias"]].format(curve="linear bias" if are_points else "smooth bias curve")
        text.add(f"Variance was taken about {centre}.")
    if result.conditions["slope"].notna().any():
        text.add("SDs were divided by the slope of setting on target, whose error was carried along.")


def _rate(lapse: Any) -> str:
    return f"{_LAPSES[lapse]} under a Beta(1.5, 10) prior" if lapse in _LAPSES else f"fixed at {lapse:g}"


def _describe_ordered(text: Methods, result: CueTables) -> None:
    options = result.options
    text.add(
        f"The {len(options['ordered'])} responses were taken as ordered. A cumulative probit model with its own "
        "cutpoints was fitted in each condition by maximum likelihood with a Jeffreys penalty (Firth, 1993), with the "
        f"lapse rate {_rate(options['lapse'])}.",
        citing=[references.FIRTH_1993],
    )
    per_interval = ", divided by √2 for two intervals" if options.get("intervals") == 2 else ""
    text.add(
        f"Sigma was the noise over the slope on the stimulus{per_interval}, and reliability was one over its square."
    )
    if result.blocks["practice"].any():
        text.add("Practice blocks were left out.")


def _describe_choices(text: Methods, result: CueTables) -> None:
    options, rate = result.options, _rate(result.options["lapse"])
    text.add(
        "A cumulative Gaussian was fitted to the choices in each condition by maximum likelihood with a Jeffreys "
        f"penalty (Firth, 1993), with the lapse rate {rate}.",
        citing=[references.FIRTH_1993],
    )
    if options["lapse_bias"]:
        text.add("Lapses favoured one response where Akaike's criterion called for that.")
    if options["overdispersion"]:
        text.add("Errors were enlarged as far as the counts scattered more than binomial ones, by quasi-likelihood.")
    sigma = "the curve's SD divided by √2, for two intervals" if options["intervals"] == 2 else "the curve's SD"
    text.add(f"Sigma was {sigma}, and reliability was one over its square.")
    if options["guess"]:
        text.add("The responses were scored as correct or not, so the curve rose from chance at a stimulus of zero.")
    if options["guess"] and len(result.combinations):
        text.add(
            "Probability summation, one less the product of the cues' chances of a miss after correction for guessing, "
            "was tested as a rival by the sigma that it would give at the same stimuli."
        )


def _describe_tests(text: Methods, options: dict[str, Any]) -> None:
    if options["anisotropic"]:
        rivals = "optimal, best-cue and worst-cue"
        text.add(
            "Efficiency was the measured reliability over that of the optimal covariance, the inverse of the sum of "
            "the cues' inverse covariances, as a geometric mean over combined conditions."
        )
    else:
        rivals = "optimal, correlated-optimal, best-cue and worst-cue"
        text.add(
            "Following Oruç, Maloney and Landy (2003), efficiency was the geometric mean over combined conditions of "
            "the measured reliability divided by the sum of the single-cue reliabilities.",
            citing=[references.ORUC_2003],
        )
    text.add(
        f"Each observer was compared, at the {1 - options['confidence']:.3g} level, with "
        f"{options['n_simulations']:,} simulations each of {rivals} observers {_null_observers(options)}."
    )
    if not options["anisotropic"]:
        weights = "non-negative" if options["nonnegative"] else "free"
        text.add(f"One correlation between the cues was fitted per observer, with {weights} weights.")
    if options["protocol"] == "published":
        text.add("Tests were read in the published order.")
    else:
        text.add("Optimality was credited only with a benefit.")


def _null_observers(options: dict[str, Any]) -> str:
    if options["analysis"] == "choices" or fits_cutpoints(options):
        return _NULL_CHOICES[options["null"]]
    if options["dimensions"] > 1:
        return "with Gaussian errors of each condition's own covariance, treated as the data were"
    if options["protocol"] == "published":
        return "with Gaussian errors and no trimming"
    if options["analysis"] == "settings":
        return "with errors resampled from the observer's pooled, standardised residuals, treated as the data were"
    return "with Gaussian errors, treated as the data were"
