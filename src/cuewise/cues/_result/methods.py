"""A methods paragraph that says what was done to these data, and nothing that was not."""

from typing import Any

from cuewise._table import as_list
from cuewise.cues._experiment.trials import UNSHARED
from cuewise.cues._result.tables import CueTables

_BIAS = {
    "auto": "each target's mean where targets repeated, and otherwise about a smooth bias curve",
    "constant": "the mean error",
    "per-target": "each target's mean",
    "smooth": "a smooth bias curve",
}
_LAPSES = {"shared": "shared by each observer's conditions", "separate": "fitted in each condition"}


def describe(result: CueTables) -> str:
    options = result.options
    measure = {"settings": _settings, "choices": _choices, "reliabilities": _reliabilities}[options["analysis"]]
    sentences = measure(result, options)
    if top := max(options.get("conflict_limits", {}).values(), default=0):
        about = "PSE" if options["analysis"] == "choices" else "mean"
        sentences.append(
            f"Combined SDs used conflicts up to {top:.3g}, allowing for the shift of the {about} with each."
        )
    elif result.weights["observed"].notna().any():
        sentences.append("Conflict trials were left out of the reliabilities.")
    if options.get("bias_by") is not None:
        sentences.append(f"A constant error was fitted for each {' and '.join(map(str, as_list(options['bias_by'])))}.")
    if options.get("reported") is not None:
        sentences.append("Each kind of report was analysed as a combination of its own.")
    if len(result.tests):
        sentences += _tests(options)
    if result.observers["efficiency_unbiased"].notna().any():
        sentences.append("Intervals on efficiency held the values that its test would accept.")
    if len(result.group):
        sentences.append(
            "The group was assessed by t tests across observers on the log indices, each corrected for the bias of "
            "estimation, including that of choosing the observer's own best cue."
        )
    if result.group_checks["df_effect"].notna().any():
        sentences.append("Combinations were compared by Hotelling's test.")
    if result.weights["observed"].notna().any():
        sentences.append(
            "Observed weights were the shifts of the responses along the conflicts, over the conflicts' lengths."
            if options.get("dimensions", 1) > 1
            else "Observed weights were each cue's share of the slopes in a regression of the responses on the cues' "
            "values, with Fieller intervals."
        )
    return " ".join([*sentences, f"Analyses used cuewise {options['version']}."])


def _trimming(options: dict[str, Any]) -> str:
    if options["cutoff"] is None:
        return "without trimming"
    divisor = "0.77" if options["protocol"] == "published" else "its expectation for Gaussian samples of that size"
    return f"after dropping values {options['cutoff']:g} SD or more from the mean and dividing by {divisor}"


def _settings(result: CueTables, options: dict[str, Any]) -> list[str]:
    sentences = [f"Reliability was one over the variance of the settings in each condition, {_trimming(options)}."]
    if options.get("dimensions", 1) > 1:
        trimming = (
            _trimming(options)
            if options["cutoff"] is None
            else (
                f"after dropping points as far out, by Mahalanobis distance, as {options['cutoff']:g} SD are on "
                "one axis, and "
                "correcting for that"
            )
        )
        sentences = [f"Reliability was one over the responses' variance, summed over the axes, {trimming}."]
    if (result.exclusions["reason"] == UNSHARED).any():
        sentences.append("Since noise grew with the target, conditions were compared on the targets that they shared.")
    if len(result.blocks) and result.blocks["practice"].any():
        sentences.append("Practice blocks were left out.")
    if (result.exclusions["reason"] == "wild values").any():
        sentences.append("Wild settings, at least six SDs from the others, were set aside first.")
    if result.conditions["note"].str.contains("coarse steps").any():
        sentences.append("Variances were corrected for the step in which settings were recorded.")
    if options["period"] is not None:
        sentences.append(f"Errors were wrapped on a circle of period {options['period']:g}.")
    if options["targets_vary"]:
        about = _BIAS[options["bias"]]
        about = about.replace("smooth bias curve", "linear bias") if options.get("dimensions", 1) > 1 else about
        sentences.append(f"Variance was taken about {about}.")
    if result.conditions["slope"].notna().any():
        sentences.append("SDs were divided by the slope of setting on target, whose error was carried along.")
    return sentences


def _reliabilities(result: CueTables, options: dict[str, Any]) -> list[str]:
    return [f"Reliabilities were taken to be one over the variance of Gaussian settings, {_trimming(options)}."]


def _choices(result: CueTables, options: dict[str, Any]) -> list[str]:
    lapse = options["lapse"]
    rate = f"{_LAPSES[lapse]} under a Beta(1.5, 10) prior" if lapse in _LAPSES else f"fixed at {lapse:g}"
    sigma = "the curve's SD" + (" divided by √2, for two intervals" if options["intervals"] == 2 else "")
    scored = [
        "The responses were scored as correct or not, so the curve rose from chance at a stimulus of zero.",
        "Probability summation, one less the product of the cues' chances of a miss after correction for guessing, "
        "was tested as a rival by the sigma that it would give at the same stimuli.",
    ]
    return [
        "A cumulative Gaussian was fitted to the choices in each condition by maximum likelihood with a Jeffreys "
        f"penalty (Firth, 1993), with the lapse rate {rate}.",
        f"Sigma was {sigma}, and reliability was one over its square.",
        *scored[: 1 + bool(len(result.combinations))] * bool(options.get("guess")),
    ]


def _tests(options: dict[str, Any]) -> list[str]:
    published = options["protocol"] == "published"
    if options["analysis"] == "choices":
        null = {
            "refit": "whose choices were fitted as the data were",
            "auto": "whose log sigmas were drawn from their joint large-sample distribution, or refitted where "
            "they were poorly determined",
        }[options["null"]]
    elif options.get("dimensions", 1) > 1:
        null = "with Gaussian errors of each condition's own covariance, treated as the data were"
    elif published:
        null = "with Gaussian errors and no trimming"
    elif options["analysis"] == "settings":
        null = "with errors resampled from the observer's pooled, standardised residuals, treated as the data were"
    else:
        null = "with Gaussian errors, treated as the data were"
    order = "Tests were read in the published order" if published else "Optimality was credited only with a benefit"
    if options.get("anisotropic"):
        return [
            "Efficiency was the measured reliability over that of the optimal covariance, the inverse of the sum of "
            "the cues' inverse covariances, as a geometric mean over combined conditions.",
            f"Each observer was compared, at the {1 - options['confidence']:.3g} level, with "
            f"{options['n_simulations']:,} simulations each of optimal, best-cue and worst-cue observers {null}.",
            f"{order}.",
        ]
    return [
        "Following Oruç, Maloney and Landy (2003), efficiency was the geometric mean over combined conditions of the "
        "measured reliability divided by the sum of the single-cue reliabilities.",
        f"Each observer was compared, at the {1 - options['confidence']:.3g} level, with "
        f"{options['n_simulations']:,} simulations each of optimal, correlated-optimal, best-cue and worst-cue "
        f"observers {null}.",
        "One correlation between the cues was fitted per observer, with "
        f"{'non-negative' if options['nonnegative'] else 'free'} weights.",
        f"{order}.",
    ]
