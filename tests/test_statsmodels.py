"""Fits to the public data, against statsmodels' fits of the same models."""

import numpy as np
import pytest

from cuewise import BayesianLogisticClassifier, cues, priors

sm = pytest.importorskip("statsmodels.api")
OPTIONS = {"observer": "observer", "n_simulations": 200, "random_state": 0}


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_posteriors_under_a_weak_prior_are_near_the_likelihoods(data, link):
    trials = data("gabor")
    X = trials.filter(regex=r"^(signal|n\d+)$")
    theirs = getattr(sm, link.title())(trials.yes, sm.add_constant(X)).fit(disp=False)
    model = BayesianLogisticClassifier(priors.Normal(autoscale=True), link=link, n_draws=5000, random_state=0)
    ours = model.fit(X, trials.yes).summary()
    # The mean lies further out than the peak, by about the share of parameters in trials: 1% of each estimate.
    assert (np.abs(ours["mean"].to_numpy() - theirs.params) < theirs.bse / 4).all()
    np.testing.assert_allclose(ours["sd"], theirs.bse, rtol=0.05)


def test_sigmas_and_pses_of_choices(data):
    trials = data("heading-choices").query("observer == 'a'")
    columns = {"response": "right", "stimulus": "heading", "condition": ["condition", "coherence"]}
    plain = {"lapse": 0, "overdispersion": False}
    ours = cues.analyze_choices(trials, **columns, combined={}, intervals=1, **plain, **OPTIONS).conditions
    assert len(ours) == 7
    for row in ours.itertuples():
        own = trials.groupby(columns["condition"]).get_group(row.condition)
        fit = sm.Probit(own.right, sm.add_constant(own.heading)).fit(disp=False)
        found = np.array([-row.pse, 1]) / row.sigma
        assert (np.abs(found - fit.params) < fit.bse / 4).all()
        assert np.log(row.sigma_high / row.sigma) == pytest.approx(1.96 * fit.bse.heading * row.sigma, rel=0.1)


@pytest.mark.filterwarnings("ignore:.*wild settings")
def test_sds_slopes_and_weights_of_settings(data):
    trials = data("saccades").query("valid_tr == 1 and observer == 'H02'")
    columns = {"response": "x_first", "condition": "trial_type", "target": {"A": "A_tar", "V": "V_tar"}}
    with pytest.warns(UserWarning, match="compared on the targets that they share"):  # no sound is nearer than 12°
        ours = cues.analyze_settings(trials, **columns, combined={"AV": ("A", "V")}, cutoff=None, **OPTIONS)
    for cue, target in columns["target"].items():
        own, row = trials[trials.trial_type == cue], ours.conditions.set_index("condition").loc[cue]
        own = own[own[target].abs() >= 12]
        slope = sm.OLS(own.x_first, sm.add_constant(own[target])).fit().params[target]
        variance = sm.OLS.from_formula(f"x_first ~ C({target})", own).fit().scale
        assert [row.slope, row.sigma] == pytest.approx([slope, np.sqrt(variance) / slope])
    slopes = sm.OLS.from_formula("x_first ~ A_tar + V_tar", trials.query("trial_type == 'AV'")).fit().params.iloc[1:]
    np.testing.assert_allclose(ours.weights.observed, slopes / slopes.sum())
