"""R's words in formulas, priors by term, and the pages that show them."""

import pickle
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_expectation, assert_matches_weighted, grid
from scipy import stats
from scipy.special import expit, log_expit
from sklearn.model_selection import KFold, cross_val_score

from cuewise import BayesianLogisticClassifier, priors, read_trials
from cuewise.logistic._data import untrusted

DOCS = Path(__file__).parents[2] / "docs"
RNG = np.random.default_rng(0)
TRIALS = pd.DataFrame({"x": RNG.normal(size=300), "z": RNG.uniform(1, 3, 300), "who": np.arange(300) % 10})
TRIALS["cue"] = RNG.choice(["a", "b", "c"], 300)
TRIALS["y"] = TRIALS.x + TRIALS.z - 2 + RNG.logistic(size=300) > 0


def fit(formula, table=TRIALS, **options):
    return BayesianLogisticClassifier(formula=formula, random_state=0, **options).fit(table)


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("r_way", "plain_way"),
    [
        ("y ~ x + (1 | who) + (0 + x | who)", "y ~ x + (x || who)"),
        ("y ~ . - cue + (1 | factor(who))", "y ~ x + z + (1 | who)"),
        ("factor(y) ~ as.factor(who)", "y ~ C(who)"),
        ("y ~ relevel(cue, ref='b')", "y ~ C(cue, contr.treatment('b'))"),
        ("y ~ relevel(factor(who), ref='2')", "y ~ C(who, contr.treatment(2))"),
        ("I(cue == 'a') ~ I(who %% 2) + I(x > 0 and z < 2)", "cue == 'a' ~ I(who % 2) + I((x > 0) & (z < 2))"),
        ("y ~ factor(cue, levels=c('c', 'a', 'b'))", "y ~ C(cue, levels=['c', 'a', 'b'])"),
        ("y ~ sqrt(z) + log1p(z) + abs(x) + log(z, 2)", "y ~ np.sqrt(z) + np.log1p(z) + np.abs(x) + np.log2(z)"),
        ("y ~ ifelse(x > 0, x, 0) + poly(z, 2, raw=TRUE)", "y ~ np.maximum(x, 0) + poly(z, 2, raw=True)"),
        ("y ~ offset(z) + offset(x) - 1 + x", "y ~ 0 + x + offset(z + x)"),
    ],
)
def test_r_s_spelling_is_the_same_model(r_way, plain_way):
    found, expected = (fit(formula).predict_proba(TRIALS, return_std=True) for formula in (r_way, plain_way))
    assert np.all(np.abs(found[0] - expected[0]) < 4.5 * expected[1] * np.sqrt(2 / 1000))


def test_counts_in_a_formula_are_the_fit_of_those_counts():
    table = TRIALS.groupby(["who", "cue"]).y.agg(yes="sum", n="size").reset_index().eval("no = n - yes")
    expected = BayesianLogisticClassifier(formula="cue", random_state=0).fit(table, table.yes, n_trials=table.n)
    for left_side in ("cbind(yes, no)", "cbind(yes, n - yes)", "yes | trials(n)"):
        model = fit(f"{left_side} ~ cue", table)
        np.testing.assert_array_equal(model.coef_draws_, expected.coef_draws_)
        assert model.score(table) == expected.score(table, table.yes, n_trials=table.n)
    assert np.isfinite(cross_val_score(model, table, table.yes, cv=KFold(3))).all()
    assert fit("cbind(yes, no) ~ .", table.drop(columns=["n", "who"])).terms_ == expected.terms_


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
def test_an_offset_gives_the_exact_posterior(sampler):
    table = TRIALS[:40].assign(far=lambda own: 2 * own.z + 100)
    prior = {"x": priors.Normal(2, mean=0.5), "intercept": priors.Normal(3)}
    model = pickle.loads(pickle.dumps(fit("y ~ x + offset(far)", table, prior=prior, sampler=sampler, n_draws=4000)))
    points = grid((-108, -100), (-2, 5))
    eta = points[:, :1] + points[:, 1:] * table.x.to_numpy() + table.far.to_numpy()
    log_prior = stats.norm.logpdf(eta.mean(axis=1), 0, 3) + stats.norm.logpdf(points[:, 1], 0.5, 2)
    draws = np.dstack([model.intercept_draws_, model.coef_draws_[:, :, 0]])
    assert_matches_weighted(draws, points, log_prior + log_expit(np.where(table.y, eta, -eta)).sum(axis=1))
    first = table.iloc[0]
    assert model.predict_proba(table)[0, 1] == pytest.approx(expit(draws @ [1, first.x] + first.far).mean())


@pytest.mark.parametrize(
    ("rest", "options"),
    [("", {}), (" + (1 | who)", {}), ("", {"prior": priors.Ridge()}), ("", {"ordered": [0, 1, 2]})],
)
def test_an_offset_is_a_weight_of_one(rest, options):
    """The offset's column is a feature too, so its weight has to fall by just that much."""
    table = TRIALS.assign(y=TRIALS.y * 1 + (TRIALS.z > 2.5) * ("ordered" in options), z=TRIALS.z + 50)
    table = pd.concat(30 * [table])  # so that the prior hardly counts
    plain, offset = (fit(f"y ~ x + z{more}{rest}", table, **options) for more in ("", " + offset(z / 2)"))
    sd = plain.coef_draws_.std(axis=(0, 1))
    assert np.all(np.abs(plain.coef_ - offset.coef_ - [0, 0.5]) < 0.5 * sd)
    np.testing.assert_allclose(offset.predict_proba(table[:20]), plain.predict_proba(table[:20]), atol=0.005)


def test_splines_predict_beyond_the_fit_s_range():
    for spline, degree in (("bs(x, df=5)", 3), ("ns(x, df=3)", 1)):
        model, x = fit(f"y ~ {spline}"), TRIALS.x.max() + np.linspace(0, 0.5, 7)
        eta = np.log(np.divide(*model.predict_proba_draws(pd.DataFrame({"x": x}))[0, 0].T))
        np.testing.assert_allclose(np.diff(eta, degree + 1), 0, atol=1e-9)
        assert np.abs(np.diff(eta, degree)).min() > 1e-7


def test_a_group_may_have_two_sets_of_terms_and_a_factor_s_slopes():
    model = fit("y ~ x + cue + (cue | who) + (0 + x | who)")
    assert model.varying_terms_ == {"who": ["intercept", "cue[T.b]", "cue[T.c]"], "who.1": ["x"]}
    by_option = fit("y ~ x + cue", varying=[priors.Varying("who", slopes=["cue"])])
    np.testing.assert_array_equal(by_option.coef_, fit("y ~ x + cue + (cue | who)").coef_)


def test_the_prior_s_draws_are_from_the_priors_that_were_named():
    prior = {
        "x": priors.Normal(0.3, mean=1),
        "cue": priors.StudentT(2, df=5),
        "cue[T.c]": priors.Normal(0.1),
        "others": priors.Normal(7),
        "sd(intercept | who)": priors.StudentT(0.5, df=4),
        "sd(x | who)": priors.StudentT(2, df=4),
    }
    model = BayesianLogisticClassifier(prior, formula="y ~ x + cue + z + (x || who)", lapse="fit", random_state=0)
    drawn = model.sample_prior(TRIALS)
    assert not hasattr(model, "coef_")
    laws = [stats.norm(1, 0.3), stats.t(5, 0, 2), stats.norm(0, 0.1), stats.norm(0, 7)]
    shares = [law.cdf(drawn.coef_draws_[:, :, 0, place]) for place, law in enumerate(laws)]
    shares += list(2 * stats.t.cdf(drawn.varying_sd_draws_["who"] / [0.5, 2], 4).transpose(2, 0, 1) - 1)
    shares = np.dstack([*shares, stats.beta.cdf(drawn.lapse_draws_, 1, 10)])
    assert_expectation(shares, 1 / 2)
    assert_expectation(shares**2, 1 / 3)


def test_other_terms_keep_a_learned_prior_in_any_units():
    named = {"cue": priors.Normal(0.01)}
    near, far = (fit("y ~ x * z + cue", TRIALS.assign(z=z), prior=named) for z in (TRIALS.z, 1e3 * TRIALS.z + 1e6))
    p, sd = near.predict_proba(TRIALS, return_std=True)
    assert np.all(np.abs(far.predict_proba(TRIALS.assign(z=1e3 * TRIALS.z + 1e6)) - p) < 4.5 * sd * np.sqrt(2 / 1000))
    assert near.summary().sd["cue[T.b]"] == pytest.approx(0.01, rel=0.1)
    again = fit("y ~ x * z + cue", prior=pickle.loads(pickle.dumps(near)).prior_, intercept_prior=near.intercept_prior_)
    assert_expectation(again.coef_draws_, near.coef_, near.coef_draws_.std(axis=(0, 1)) / np.sqrt(1000))


def test_a_prior_s_keys_are_the_user_s_own_names():
    tight = priors.Normal(0.001)
    model = fit("y ~ I(x^2) + (x | who) + (0 + center(z) | who)", prior={"I(x^2)": tight, "who": tight})
    assert model.summary().drop("intercept").filter(regex="^(?!cor)", axis=0).sd.max() < 0.002
    X = TRIALS[["who", "x", "z"]].to_numpy()
    model = BayesianLogisticClassifier({0: tight, 1: tight}, varying=[priors.Varying(0)], random_state=0).fit(
        X, TRIALS.y
    )
    assert (model.summary().sd < 0.002).to_dict() == {
        "intercept": False,
        "x1": True,
        "x2": False,
        "sd(intercept | 0)": True,
    }


def test_a_varying_sets_the_prior_of_a_formula_s_grouping():
    by_option = fit("y ~ x + (x | who)", varying=[priors.Varying("who", scale=0.1)])
    np.testing.assert_array_equal(by_option.coef_, fit("y ~ x + (x | who)", prior={"who": priors.Normal(0.1)}).coef_)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("cbind(y) ~ x", {}, "takes 2 arguments"),
        ("cbind(who, 3 - who) ~ x", {}, "Row 4 has 4 of 3"),
        ("cbind(who, 9 - who) ~ who", {}, "on both sides"),
        ("cue ~ I(y & who == 1)", {}, "each comparison in brackets"),
        ("y ~ x + offset(cue)", {}, "not a label"),
        ("cue ~ x + offset(z)", {}, "cancels"),
        ("y ~ x + (1 | who) + (x | who)", {}, "share none"),
        ("y ~ x", {"prior": {"X": priors.Normal(1)}}, "Did you mean 'x'"),
        ("y ~ x", {"prior": {"x": priors.Ridge()}}, "Normal or priors.StudentT for 'x'"),
        ("y ~ (x | who)", {"prior": {"sd(x | who)": priors.Normal(1)}}, "of one kind"),
        ("y ~ (1 | who)", {"prior": {"who": priors.Normal(1, mean=1)}}, "no mean"),
    ],
)
def test_bad_formulas_and_priors_are_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, **options)


def test_a_column_s_name_cannot_become_code_through_the_dot():
    with pytest.raises(ValueError, match="backtick"):
        fit("y ~ .", TRIALS.rename(columns={"x": "z` + I(print(1)) + `z"}))


def test_a_text_feature_is_not_told_to_be_blank():
    with pytest.raises(ValueError, match="term of a formula") as refusal:
        BayesianLogisticClassifier(varying=[priors.Varying("who")]).fit(TRIALS[["cue", "who"]], TRIALS.y)
    assert "blank" not in str(refusal.value)


def rows_for_r():
    page = DOCS / "reference/from-r.md"
    lines = page.read_text(encoding="utf-8").splitlines()
    return [re.split(r"(?<!\\)\|", line)[2].strip(" `").replace("\\|", "|") for line in lines if line.startswith("| `")]


@pytest.fixture(scope="module")
def names_for_r():
    names = {}
    exec(blocks_of("reference/from-r.md")[0], names)
    return names


@pytest.mark.slow
@pytest.mark.parametrize("code", rows_for_r())
def test_each_row_for_people_who_come_from_r_runs(code, names_for_r):
    found = eval(code, names_for_r)
    assert getattr(found, "converged_", True)
    if isinstance(found, pd.DataFrame):
        assert np.isfinite(found.select_dtypes("number")).all(axis=None)
    plt.close("all")


# R's weights and their standard errors, by term. Then the average predictions, and the comparisons, with their errors.
IN_R = {
    "cbpp": (
        {"intercept": (-1.398, 0.231), "factor(period)[T.2]": (-0.992, 0.303), "factor(period)[T.4]": (-1.580, 0.422)},
        {0: (0.1176, 0.011)},
    ),
    "contraception": (
        {"intercept": (-1.065, 0.187), "I(age ** 2)": (-0.0045, 0.0007), "urban[T.Y]": (0.774, 0.164)},
        {0: (0.341, 0.012), 1: (0.516, 0.020), 2: (0.167, 0.033), 3: (0.185, 0.038), 4: (0.189, 0.037)},
    ),
    "verbagg": (
        {"Anger": (0.0653, 0.0184), "btype[T.shout]": (-2.391, 0.312), "situ[T.self]": (-1.199, 0.239)},
        {},
    ),
    "election88": (
        {"black": (-2.070, 0.150), "female": (-0.138, 0.041), "v_prev": (2.675, 1.026), "black:female": (0.381, 0.182)},
        {},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_R)
def test_the_manual_s_few_lines_give_r_s_values(name, data_folder, monkeypatch):
    (code,) = [block for block in blocks_of("published/regressions.md") if f"regression/{name}.csv" in block]
    assert len(code.splitlines()) <= 6
    monkeypatch.chdir(data_folder)
    printed = []
    names = {"BayesianLogisticClassifier": BayesianLogisticClassifier, "read_trials": read_trials}
    exec(code, names | {"print": lambda *tables, sep: printed.extend(tables)})
    summary, *averages = printed
    if not IN_R[name][1]:  # with each group's own effects, a fitted factor's averages are the data's proportions
        table, by = pd.read_csv(f"regression/{name}.csv"), averages[0].columns[0]
        proportions = table.get("r2", table.get("y")).isin(["Y", 1]).groupby(table[by]).mean().to_numpy()
        assert np.all(np.abs(averages[0].estimate - proportions) < (averages[0].high - averages[0].low) / 3.92 / 3)
    for found, references in zip(
        [summary["mean"], pd.concat(averages, ignore_index=True).estimate], IN_R[name], strict=True
    ):
        for label, (value, error) in references.items():
            assert found[label] == pytest.approx(value, abs=2 / 3 * error), label


@pytest.mark.slow
def test_averages_of_a_plain_fit_are_those_of_marginaleffects(data):
    women, weak = data("regression/contraception"), priors.Normal(10, autoscale=True)
    model = fit("use ~ age + I(age^2) + urban + livch", women, prior=weak)
    polls = data("regression/election88")
    cases = [
        (model.predictions(women, at={"age": [-10, 0, 10]}), [0.359, 0.468, 0.379], [0.025, 0.017, 0.021]),
        (model.comparisons(women, "age", values=(0, 10)), [-0.088], [0.018]),
        (model.comparisons(women, "urban", scale="odds_ratio"), [2.05], [0.2]),
        (model.comparisons(women, "age", by="livch"), [0.0119, 0.0092, 0.0013, -0.0118], [27e-4, 29e-4, 2e-3, 18e-4]),
        (
            fit("y ~ v_prev", polls, prior=weak).thresholds(polls, "v_prev", [0.5, 0.6]),
            [0.4678, 0.5917],
            [0.0115, 0.0086],
        ),
    ]
    for table, values, errors in cases:
        estimates = table.get("estimate", table.get("threshold"))
        assert np.all(np.abs(estimates - values) < np.divide(errors, 3))
        np.testing.assert_allclose((table.high - table.low) / 3.92, errors, rtol=0.12)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + I(cue == 'A')", "tests column 'cue' for 'A'"),
        ("y ~ x + I(('d' != cue) * z)", "for 'd'"),
        ("y ~ ifelse(who == '3', x, 0)", "for '3'"),
        ("y ~ I(who %in% c(1, 11))", "for 11"),
        ("y ~ I(cue.isin(['a', 'B']))", "for 'B'"),
        ("cue == 'aa' ~ x", "for 'aa'"),
        ("y ~ x + I(factor(cue) == 'd')", "holds in no row"),
        ("y ~ x + I(sign(x) %in% c(2, 3))", "holds in no row"),
        ("y ~ I(who == -1)", "for -1"),
        ("y ~ I(x * who %in% c(1, 2))", "only a column before"),
        ("y ~ x %in% cue", "Write the one that you mean"),
        ("y ~ I(!(x > 0))", "not equal"),
        ("y ~ cut(x, 3)", "Make the column beforehand"),
        ("y ~ I(x - mean(x))", "center"),
    ],
)
def test_a_slip_that_would_change_the_model_is_refused(formula, cause):
    with pytest.raises(ValueError, match=cause):
        fit(formula)


@pytest.mark.parametrize(
    ("r_way", "plain_way"),
    [
        ("y ~ I(cue %in% c('a', 'b'))", "y ~ I(cue != 'c')"),
        ("y ~ I(who %in% c(0, 1)) + x", "y ~ I(who < 2) + x"),
        ("y ~ I(x * (who %in% c(0, 1)))", "y ~ I(x * (who < 2))"),
        ("y ~ ifelse(z == 0, 0, log(z))", "y ~ log(z)"),
        ("y ~ cue + x %in% cue", "y ~ cue + cue:x"),
    ],
)
def test_in_means_what_it_does_in_r(r_way, plain_way):
    np.testing.assert_array_equal(fit(r_way).coef_draws_, fit(plain_way).coef_draws_)
    assert untrusted.columns_named(r_way) == untrusted.columns_named(plain_way)
