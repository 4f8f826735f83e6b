"""A regression in words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import config_context

from cuewise._analysis import references
from cuewise._analysis.text import Findings, Methods, left_out
from cuewise._core.text import joined, label_text, plural
from cuewise._report.tables import with_interval
from cuewise.logistic._model.groupings import SD_DF, USUAL_SD
from cuewise.logistic._questions.answers import probability_of
from cuewise.logistic._questions.predictions import SLOPE
from cuewise.logistic._reporting.tables import RegressionTables

_MOST_SENTENCES = 6  # on one column
_RARE = 0.01  # the chance of such residuals, below which a model is said to miss


def spelt(model: Any) -> str:
    with config_context(print_changed_only=True):
        return str(model.__repr__(N_CHAR_MAX=10_000))


def findings(result: RegressionTables) -> Findings:
    is_ordered = result.model.cutpoints_ is not None
    answer = [_threshold(row, is_ordered) for row in result.thresholds.head(2 * _MOST_SENTENCES).to_dict("records")]
    answer += _best_model(result.models)
    effects = [_effect(result, column, rows) for column, rows in result.comparisons.groupby("column", sort=False)]
    answer += effects or ["The model has no column that changes the probability."]

    rows = result.observed.rows
    details = [f"Brackets hold {100 * result.options['confidence']:g}% credible intervals."]
    if (n_columns := len(rows.predictors)) > len(result.options["described"]):
        details.append(f"Of {n_columns:,} columns, {len(result.options['described'])} are described. All have weights.")
    return Findings(answer, details, cautions=_cautions(result), left_out=left_out(result.exclusions))


def _effect(result: RegressionTables, column: Any, rows: pd.DataFrame) -> str:
    name = label_text(column)
    if len(rows) > _MOST_SENTENCES:
        n_clear = np.sum((rows["low"] > 0) | (rows["high"] < 0))
        return f"Of the {len(rows)} comparisons for {name}, {n_clear} have intervals that exclude zero. See the table."
    parts = []
    for contrast, own in rows.groupby("contrast", sort=False):
        changes = [
            f"{probability_of(result.model, row.get('class'))} by "
            f"{with_interval(row['estimate'], row['low'], row['high'])}"
            for row in own.to_dict("records")
        ]
        cause = f"each unit of {name}" if contrast == SLOPE else f"{name} ({contrast})"
        parts.append(f"On average, {cause} changes {joined(changes)}.")
    return " ".join(parts)


def _threshold(row: dict[Any, Any], is_ordered: bool) -> str:
    name = label_text(row["column"])
    what = f"The JND of {name}" if row["level"] == "jnd" else f"The threshold of {name} at {row['level']:g}"
    what += f" for class {label_text(row['class'])}{' or higher' if is_ordered else ''}" if "class" in row else ""
    what += f", with {row['cell']}," if row["cell"] else ""
    is_bounded = np.isfinite([row["threshold"], row["low"], row["high"]]).all()
    value = with_interval(row["threshold"], row["low"], row["high"]) if is_bounded else "not set by the data"
    return f"{what} is {value}. {row['note']}".strip()


def _best_model(models: pd.DataFrame) -> list[str]:
    if models.empty:
        return []
    sentences = [f"The formula that predicts best is {models['model'].iloc[0]}."]
    for row in models.iloc[1:].to_dict("records"):
        verdict = "is clearly worse" if row["verdict"] == "worse" else "has no clear loss"
        sentences.append(f"{row['model']} {verdict}: {row['behind']:.1f} ± {row['behind_se']:.1f} nats behind.")
    return [" ".join(sentences)]


def _cautions(result: RegressionTables) -> list[str]:
    cautions = []
    if not result.model.converged_:
        cautions.append("The sampler did not converge, so these numbers cannot be trusted. Fit again with more draws.")
    if result.model._fitted["has_class_weights"]:
        cautions.append("The classes were weighted, so the probabilities are not those of the data. Fit without that.")
    if result.exclusions["n"].sum() > len(result.observed.rows.table):
        cautions.append("Most rows were left out. If a blank means zero, say so, as in --recode COLUMN:=0.")
    for column, table in result.by_column.items():
        if _chance_of_residuals(table, result.options["confidence"]) < _RARE:
            cautions.append(
                f"By {label_text(column)}, the observed proportions depart from the model's by more than chance. "
                "Look at its residuals: it may need a term, a spline or a lapse rate."
            )
    return cautions


def _chance_of_residuals(table: pd.DataFrame, confidence: float) -> float:
    """A rough χ² test. It errs toward passing, since the intervals hold the fit's own doubt and a trial more."""
    sd = (table["high"] - table["low"] + 1 / table["n"]) / (2 * stats.norm.ppf((1 + confidence) / 2))
    return float(stats.chi2.sf(np.sum(((table["observed"] - table["predicted"]) / sd) ** 2), len(table)))


def methods(result: RegressionTables) -> Methods:
    model, text = result.model, Methods()
    fitted, likelihood = model._fitted, model._predictive().likelihood
    kind = f"{'ordinal ' if likelihood.is_ordered else ''}{likelihood.function.adjective}"
    n_trials = plural(int(result.observed.rows.trials.sum()), "trial")
    terms = f"the formula {model.formula}" if result.observed.rows.has_formula else plural(len(model.terms_), "feature")
    version = result.options["version"]
    text.add(f"We fitted a Bayesian {kind} regression to {n_trials}, with {terms}, using cuewise {version}.")
    if model.terms_:
        text.add(_prior_of_weights(fitted["model"]["prior"]))
    for grouping in fitted["coding"]["groupings"] if fitted["coding"] else []:
        text.add(_grouping(grouping))
    if likelihood.fits_lapse:
        text.add("The lapse rate had a Beta({:g}, {:g}) prior.".format(*likelihood.lapse_prior))
    elif likelihood.lapse:
        text.add(f"The lapse rate was fixed at {likelihood.lapse:g}.")
    if likelihood.lapse_bias != 0.5:
        text.add(f"A lapse gave the second class with probability {likelihood.lapse_bias:g}.")
    if likelihood.guess:
        text.add(f"The guess rate was fixed at {likelihood.guess:g}.")

    n_chains, n_draws = model.lapse_draws_.shape
    sampler = {"hmc": "Hamiltonian Monte Carlo", "gibbs": "Gibbs sampling", "laplace": "Laplace's approximation"}
    r_hat, ess = result.terms["r_hat"].max(), result.terms[["ess_bulk", "ess_tail"]].to_numpy().min()
    text.add(
        f"We kept {n_draws:,} draws from each of {plural(n_chains, 'chain')} of {sampler[fitted['model']['sampler']]}. "
        f"R-hat was at most {r_hat:.3f}, and the effective sample size at least {ess:,.0f} (Vehtari et al., 2021).",
        citing=[references.VEHTARI_2021],
    )
    own_groups = ", each with its own group's effects," if model.varying_draws_ else ""
    text.add(f"Probabilities were averaged over the trials{own_groups} within each draw, and are posterior means.")
    if len(result.thresholds):
        is_typical = model.varying_draws_ and result.options["groups"] == "typical"
        text.add(f"Thresholds are posterior medians{', for a typical group' if is_typical else ''}.")
    if len(result.models):
        text.add(
            f"Formulas were compared by {result.options['cv']} (Vehtari et al., 2017).",
            citing=[references.VEHTARI_2017],
        )
    return text


def _prior_of_weights(prior: Any) -> str:
    learned = "Gaussian priors whose scales were learned from the data"
    if not isinstance(prior, dict):
        return f"The weights had {learned if prior is None else prior._description()}."
    parts = [f"for {label_text(key)}, {own._description()}" for key, own in prior.items()]
    return f"The weights had: {'; '.join(parts)}{'' if 'others' in prior else f'; for any others, {learned}'}."


def _grouping(grouping: dict[str, Any]) -> str:
    if grouping["scale"] is None:
        prior = f"half-t({SD_DF:g}, {USUAL_SD:g})"
    else:
        scales = joined(f"{scale:g}" for scale in dict.fromkeys(grouping["scale"]))
        prior = f"half-normal({scales})" if np.isinf(grouping["df"]) else f"half-t({grouping['df']:g}, {scales})"
    prior += " priors on their SDs, per SD of each term" if grouping["autoscale"] else " priors on their SDs"
    if grouping["correlated"] and len(grouping["terms"]) > 1:
        prior += ", and LKJ(2) on their correlations"
    levels = plural(len(grouping["levels"]), "level")
    return f"The effects of {label_text(grouping['name'])} ({levels}) on {joined(grouping['terms'])} had {prior}."
