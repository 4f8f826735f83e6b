"""Average probabilities, comparisons, thresholds and checks, against plain NumPy on the same draws."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, sparse, stats
from scipy.special import expit, logit, softmax

from cuewise import BayesianLogisticClassifier, plot

ENDS = ["estimate", "low", "high"]


def trials(n_rows=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "z": rng.uniform(1, 3, n_rows), "who": np.arange(n_rows) % 8})
    table["cue"] = rng.choice(["light", "sound"], n_rows)
    evidence = 1.5 * table.x + (table.cue == "sound") + rng.normal(0, 0.8, 8)[table.who] + rng.logistic(size=n_rows)
    return table.assign(y=evidence > 0, rating=np.digitize(evidence, [-1, 0.5, 2]))


TRIALS = trials()


def fit(formula, table=TRIALS, **options):
    return BayesianLogisticClassifier(formula=formula, random_state=0, **options).fit(table)


def mean_draws(model, table, weights=None):
    """Give [draw, class]."""
    p = model.predict_proba_draws(table)
    return np.average(p.reshape(-1, *p.shape[2:]), axis=1, weights=weights)


def summarised(draws):
    draws = draws[:, 1:] if draws.shape[1] == 2 else draws
    return np.column_stack([draws.mean(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0)])


@pytest.fixture(scope="module")
def mixed():
    return fit("y ~ x * cue + (x | who)")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * cue + I(x^2) + offset(x / z) + (x | who)", {"lapse": "fit", "n_draws": 1003}),
        ("y ~ bs(x, df=4) + cue", {"link": "probit", "lapse": 0.04}),
        ("rating ~ x + cue + (1 | who)", {"ordered": True, "lapse": 0.05}),
        ("rating ~ x + cue + (1 | who)", {"ordered": False}),
    ],
)
def test_averages_are_those_of_every_row_under_every_draw(formula, options, instruction_set):
    model, rows = fit(formula, **options), TRIALS[:60]
    weights, close = np.arange(60) % 3, {"rtol": 1e-9, "atol": 1e-12}
    a, b = (mean_draws(model, rows.assign(x=x), weights) for x in (-1, 0.5))
    np.testing.assert_allclose(
        model.predictions(rows, at={"x": -1}, sample_weight=weights)[ENDS], summarised(a), **close
    )
    for scale, draws in {"difference": b - a, "ratio": b / a, "odds_ratio": np.exp(logit(b) - logit(a))}.items():
        found = model.comparisons(rows, "x", values=(-1, 0.5), scale=scale, sample_weight=weights)
        np.testing.assert_allclose(found[ENDS], summarised(draws), **close)

    above, below = (mean_draws(model, rows.assign(x=rows.x + step)) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(model.comparisons(rows, "x")[ENDS], summarised((above - below) / 2e-4), atol=1e-6)
    by_cue = model.predictions(rows, by="cue").query("cue == 'sound'")
    np.testing.assert_allclose(by_cue[ENDS], summarised(mean_draws(model, rows.query("cue == 'sound'"))), **close)


@pytest.mark.parametrize("options", [{}, {"link": "probit"}, {"ordered": True, "lapse": 0.05}])
def test_the_short_cut_of_a_large_fit_is_within_a_fifth_of_the_monte_carlo_error(options):
    table = trials(6000).assign(x=lambda own: own.x + 1e4)
    model = fit(f"{'rating' if 'ordered' in options else 'y'} ~ x + z", table, **options)
    rows = table[:700]
    a, b = mean_draws(model, rows.assign(z=1)), mean_draws(model, rows.assign(z=3))
    for found, draws in [
        (model.predictions(rows, at={"z": 1}), a),
        (model.comparisons(rows, "z", values=(1, 3)), b - a),
    ]:
        errors = np.abs(found[ENDS].to_numpy() - summarised(draws))
        sd = draws.std(axis=0)[-len(found) :]
        monte_carlo = np.outer(sd, [1, 2.67, 2.67]) / np.sqrt(len(draws))  # of a mean, and of a 2.5% quantile
        assert np.all((errors > 0) & (errors < monte_carlo / 5))


def test_memory_does_not_hold_rows_by_draws(mixed):
    table = trials(20_000)
    tracemalloc.start()
    mixed.comparisons(table, "x")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000 * 4000 * 8 / 10


def test_typical_and_new_groups(mixed):
    row, values = pd.DataFrame({"x": [1.5], "cue": "light"}), np.array([1, 1.5])
    eta = (mixed.intercept_draws_ + 1.5 * mixed.coef_draws_[..., 0]).ravel()
    assert mixed.predictions(row, groups="typical").estimate[0] == pytest.approx(expit(eta).mean())

    scaled = mixed.varying_sd_draws_["who"].reshape(-1, 2) * values
    sd = np.sqrt(np.einsum("si,sij,sj->s", scaled, mixed.varying_correlation_draws_["who"].reshape(-1, 2, 2), scaled))
    exact, _ = integrate.quad_vec(lambda z: expit(eta + sd * z) * stats.norm.pdf(z), -9, 9)
    found = mixed.predictions(row, groups="new")[ENDS]
    np.testing.assert_allclose(found, summarised(exact[:, None]), atol=1e-5)


def test_new_groups_under_a_softmax():
    model = fit("rating ~ x + (1 | who)", ordered=False)
    eta = (model.intercept_draws_ + model.coef_draws_[..., 0]).reshape(-1, 1, 4)
    effects = model.varying_sd_draws_["who"].reshape(-1, 1, 1) * np.random.default_rng(0).normal(size=(4000, 100, 4))
    p = softmax(eta + effects, axis=2)
    found = model.predictions(pd.DataFrame({"x": [1]}), groups="new").estimate
    np.testing.assert_allclose(found, p.mean(axis=(0, 1)), atol=1e-3 + 4 * p.std(axis=1).max() / np.sqrt(400_000))


def test_counts_and_single_trials_agree():
    single = TRIALS.assign(x=TRIALS.x.round())
    counts = single.groupby(["x", "cue"]).y.agg(k="sum", n="size").reset_index()
    of_counts, of_single = fit("cbind(k, n - k) ~ x + cue", counts), fit("y ~ x + cue", single)
    pd.testing.assert_frame_equal(of_counts.comparisons(counts, "cue"), of_single.comparisons(single, "cue"))
    for rows, weights in [(counts, counts.n), (counts.drop(columns="k"), None)]:
        pd.testing.assert_frame_equal(of_counts.predictions(rows, sample_weight=weights), of_single.predictions(single))
    checks = of_counts.check(counts, by="x", random_state=0), of_single.check(single, by="x", random_state=0)
    pd.testing.assert_frame_equal(*(own[["x", "n", "observed", "predicted"]] for own in checks))


def test_arrays_sparse_rows_and_wider_tables_agree():
    X = TRIALS[["x", "z"]].assign(on=(TRIALS.cue == "sound") * 1)
    named, bare = (BayesianLogisticClassifier(random_state=0).fit(own, TRIALS.y) for own in (X, X.to_numpy()))
    expected = named.comparisons(X.assign(other=1), "on")
    assert expected.contrast[0] == "1 - 0"
    for model, rows, term in [(named, X.to_numpy(), "on"), (bare, X.to_numpy(), 2), (bare, sparse.csr_array(X), "x2")]:
        np.testing.assert_allclose(model.comparisons(rows, term)[ENDS], expected[ENDS])


@pytest.mark.parametrize(("link", "quantile"), [("logit", logit), ("probit", stats.norm.ppf)])
def test_a_line_s_thresholds_are_ratios_of_its_draws(link, quantile):
    table = TRIALS.assign(x=500 - 40 * TRIALS.x)
    model = fit("y ~ x", table, link=link, lapse="fit")
    intercept, slope, lapse = model.intercept_draws_.ravel(), model.coef_draws_.ravel(), model.lapse_draws_.ravel()
    at_level = (quantile((0.7 - lapse / 2) / (1 - lapse)) - intercept) / slope
    found = model.thresholds(table, "x", [0.7, "jnd"])
    for row, draws in zip(found.itertuples(), [at_level, np.abs(quantile(0.75) / slope)], strict=True):
        expected = np.median(draws), *np.quantile(draws, [0.025, 0.975], method="nearest")
        np.testing.assert_allclose([row.threshold, row.low, row.high], expected, rtol=1e-6)


@pytest.mark.parametrize("groups", ["own", "typical", "new"])
def test_a_threshold_s_ends_are_where_the_band_meets_the_level(groups):
    mixed = fit("y ~ x + cue + (1 | who)")  # whose curves all rise
    found = mixed.thresholds(TRIALS[:100], "x", 0.7, groups=groups).iloc[0]
    at_ends = mixed.predictions(TRIALS[:100], at={"x": [found.low, found.high]}, groups=groups)
    np.testing.assert_allclose([at_ends.high[0], at_ends.low[1]], 0.7, atol=5e-4)


def test_an_ordered_class_s_threshold_is_its_cutpoint():
    model = fit("rating ~ log(z) + x", ordered=True)
    found = model.thresholds(TRIALS, "x", at={"z": 1})
    expected = np.median(model.cutpoint_draws_ / model.coef_draws_[..., 1], axis=(0, 1))
    assert found["class"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(found.threshold, expected, rtol=1e-6)


@pytest.mark.parametrize("within", [None, (1e-4, 10)])
@pytest.mark.parametrize("n_levels", [2, 7])
def test_stimuli_that_are_spaced_by_ratios(within, n_levels):
    table = pd.DataFrame({"x": np.logspace(-6 if n_levels > 2 else -3, 0, n_levels), "n": 100})
    table["k"] = np.round(100 * expit(0.8 * np.log(table.x / 0.004)))
    model = fit("k | trials(n) ~ log(x)", table)
    intercept, slope = model.intercept_draws_.ravel(), model.coef_draws_.ravel()
    exact = np.exp(-intercept / slope)
    found = model.thresholds(table, "x", within=within)[["threshold", "low", "high"]].iloc[0]
    np.testing.assert_allclose(found, np.quantile(exact, [0.5, 0.025, 0.975]), atol=0.02 * exact.std())
    p = expit(intercept + np.log(table.x.to_numpy()[:, None]) * slope)
    expected = np.mean(p * (1 - p) * slope / table.x.to_numpy()[:, None])
    assert model.comparisons(table, "x").estimate[0] == pytest.approx(expected, rel=1e-3)


def test_a_term_that_is_zero_in_every_row_is_no_jump():
    table = TRIALS.assign(z=TRIALS.z * (TRIALS.cue == "light"))
    assert fit("y ~ cue * z", table).comparisons(table, "z").contrast[0] == "slope"


def test_a_number_that_names_groups_too_has_its_own_slope():
    table = TRIALS.assign(day=np.arange(400) // 100)
    model = fit("y ~ x + day + (1 | who:day)", table)
    p = model.predict_proba_draws(table)[..., 1]
    expected = np.mean(p * (1 - p) * model.coef_draws_[..., 1])
    assert model.comparisons(table, "day").estimate[0] == pytest.approx(expected, rel=1e-4)


def test_with_a_guess_rate_the_answers_are_about_the_correct_response():
    table = trials(1500)
    table["y"] = table.y | (np.random.default_rng(1).random(1500) < 0.5)
    in_words = table.assign(y=np.where(table.y, "correct", "wrong"))
    found, expected = (fit("y ~ x", own, guess=0.5).thresholds(own, "x", 0.75) for own in (in_words, table))
    assert found.attrs["positive_class"] == "correct"
    assert found.threshold[0] == pytest.approx(expected.threshold[0], abs=0.05 * (expected.high - expected.low)[0])


def test_a_ratio_s_estimate_is_not_left_to_its_tail():
    table = pd.DataFrame({"cue": ["a", "b"], "k": [15, 30]})
    with pytest.warns(UserWarning, match="median"):
        found = fit("k | trials(30) ~ cue", table).comparisons(table, "cue", scale="odds_ratio").iloc[0]
    assert found.low < found.estimate < found.high


def test_a_threshold_that_the_data_do_not_set_says_so():
    table = TRIALS.assign(y=np.random.default_rng(1).random(400) < expit(2 - 2 * TRIALS.x**2))
    hill = fit("y ~ x + I(x^2)", table)
    with pytest.warns(UserWarning, match="cross it twice"):
        assert hill.thresholds(table, "x").threshold.isna().all()
    found = hill.thresholds(table, "x", within=(0, 3)).iloc[0]
    assert found.threshold == pytest.approx(1, abs=found.high - found.low)
    with pytest.warns(UserWarning, match="never cross"):
        assert hill.thresholds(table, "x", 0.999).threshold.isna().all()
    with pytest.warns(UserWarning, match="slope may be zero"):
        fit("y ~ z", table.assign(z=np.arange(400) % 2, y=np.arange(400) % 8 < 2)).thresholds(table, "z")


@pytest.mark.parametrize("n_trials", [1, 3])
def test_a_check_s_interval_is_that_of_simulated_responses(n_trials):
    model = fit("rating ~ x", ordered=True)
    rows = TRIALS[:150]
    found = model.check(rows, sample_weight=n_trials, random_state=0)
    simulated = model.predict_draws(pd.concat(n_trials * [rows]), random_state=1).reshape(4000, -1)
    shares = np.mean(simulated[..., None] == np.arange(4), axis=1)
    # The 2.5% quantile of 4,000 draws has an error of 0.042 SDs, on each side of the comparison.
    slack = 4 * 0.06 * shares.std(axis=0).max() + 1 / (150 * n_trials)
    np.testing.assert_allclose(found[["predicted", "low", "high"]], summarised(shares), atol=slack)
    np.testing.assert_allclose(found.observed, rows.rating.value_counts(normalize=True).sort_index())


def test_a_check_shows_what_the_model_left_out():
    found = fit("y ~ cue").check(TRIALS, by="x", bins=3, random_state=0)
    assert found.n.tolist() == [133, 134, 133]
    assert (found.observed < found.low).tolist() == [True, False, False]
    calibration = fit("y ~ x").check(TRIALS, by="predicted", random_state=0)
    assert calibration.predicted.is_monotonic_increasing
    assert calibration.n.sum() == 400


@given(st.integers(0, 1000), st.sampled_from(["own", "typical", "new"]))
def test_the_cells_average_to_the_whole_in_any_order(mixed, seed, groups):
    rows = TRIALS.sample(12, random_state=seed, replace=True)
    weights = np.arange(1, 13)
    cells = mixed.predictions(rows, by="cue", groups=groups, sample_weight=weights)
    whole = mixed.predictions(rows[::-1], groups=groups, sample_weight=weights[::-1])
    totals = pd.Series(weights).groupby(rows.cue.to_numpy()).sum()
    assert np.average(cells.estimate, weights=totals) == pytest.approx(whole.estimate[0], abs=1e-5)


def test_a_column_that_is_named_like_one_of_ours_keeps_its_values(mixed):
    found = mixed.comparisons(TRIALS.assign(contrast=TRIALS.who % 2), "cue", by="contrast")
    assert (found.contrast_.tolist(), set(found.contrast)) == ([0, 1], {"sound - light"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predictions(TRIALS, at={"z": 1}), "no column 'z' that the model reads"),
        (lambda model: model.predictions(TRIALS, at={"cue": "smell"}), "never saw"),
        (lambda model: model.predictions(TRIALS, at={"cue": "light"}, by="cue"), "in both"),
        (lambda model: model.predictions(TRIALS, groups="all"), "typical"),
        (lambda model: model.predictions(TRIALS.assign(z=np.nan), by="z"), "blank in 400"),
        (lambda model: model.comparisons(TRIALS, "x", scale="ratio"), "needs two values"),
        (lambda model: model.comparisons(TRIALS, "x", values=1), "two values"),
        (lambda model: model.thresholds(TRIALS, "cue"), "as a factor"),
        (lambda model: model.thresholds(TRIALS, "x", by="who"), 'groups="own"'),
        (lambda model: model.thresholds(TRIALS[:1], "x"), "within"),
        (lambda model: model.check(TRIALS, sample_weight=0.5), "fractions"),
        (lambda model: model.report("never.html", TRIALS[1:]), "given to fit"),
        (lambda _: fit("y ~ x", lapse=0.1).thresholds(TRIALS, "x", 0.97), "between 0.05 and 0.95"),
        (lambda _: fit("y ~ I(who > 3)").comparisons(TRIALS, "who"), "jumps"),
        (lambda _: fit("y ~ x + sign(x)").comparisons(TRIALS, "x"), "jumps"),
        (lambda _: fit("y ~ floor(who / 2)").comparisons(TRIALS, "who"), "jumps"),
        (lambda _: fit("y ~ x + offset(sign(x))").comparisons(TRIALS, "x", at={"x": 0}), "jumps"),
    ],
)
def test_bad_questions_are_named(mixed, call, message):
    with pytest.raises(ValueError, match=message):
        call(mixed)


def test_the_figures_draw_the_tables(mixed):
    ax = plot.predictions(mixed, TRIALS, "x", by="cue")
    expected = mixed.predictions(TRIALS, at={"x": TRIALS.x.max()}, by="cue").estimate
    np.testing.assert_allclose([line.get_ydata()[-1] for line in ax.lines], expected)
    ax = plot.predictions(mixed, TRIALS, "cue")
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[:, 1], TRIALS.groupby("cue").y.mean())
    ax = plot.comparisons(mixed, TRIALS, "x", by="cue")
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), mixed.comparisons(TRIALS, "x", by="cue").estimate)
    ax, table = plot.check(mixed, TRIALS, by="z", residuals=True), mixed.check(TRIALS, by="z", bins=10)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), table.observed - table.predicted)
    plt.close("all")


@pytest.mark.parametrize("ordered", [None, True, False])
def test_a_report_draws_every_figure_and_keeps_labels_as_text(tmp_path, ordered):
    table = TRIALS.assign(cue=TRIALS.cue.replace("sound", "<b>$x^$"))
    table["y"] |= table.who == table.who[0]  # an observer whom the model cannot fit, far beyond chance
    model = fit(f"{'y' if ordered is None else 'rating'} ~ x + cue", table, ordered=ordered)
    page = model.report(tmp_path / "report.html", table, by="who").read_text(encoding="utf-8")
    assert page.count("<img") == 5
    assert "<b>$" not in page
    assert "Residuals by who" in page
    assert ordered is not None or "By who, the observed" in page


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("is_near_ceiling", [True, False])
def test_threshold_ranks_the_draws_whose_lapses_keep_them_from_the_level(direction, is_near_ceiling):
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, 600)
    model = fit(
        "y ~ x", pd.DataFrame({"x": x, "y": rng.random(600) < 0.05 + 0.9 * expit(2 * direction * x)}), lapse="fit"
    )
    at_zero, at_one, far = (
        model.predict_proba_draws(pd.DataFrame({"x": [0, 1, 1e3 * direction]}))[..., 1].reshape(-1, 3).T
    )
    floor, scale = 1 - far, 2 * far - 1
    intercept = logit((at_zero - floor) / scale)
    slope = logit((at_one - floor) / scale) - intercept
    level = np.quantile(far, 0.3) if is_near_ceiling else np.quantile(floor, 0.7)
    exact = (logit(np.clip((level - floor) / scale, 0, 1)) - intercept) / slope

    with pytest.warns(UserWarning, match="30% of the draws never cross"):
        table = model.thresholds(pd.DataFrame({"x": x}), "x", level=level)
    assert table["threshold"].item() == pytest.approx(np.median(exact), rel=1e-6)
