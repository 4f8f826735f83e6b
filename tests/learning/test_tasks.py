import numpy as np
import pytest
from monte_carlo import assert_rate, grid
from scipy import ndimage, special, stats

from cuewise import BayesianLogisticClassifier, learning, priors


def test_ideal_weights():
    np.testing.assert_allclose(learning.ideal_weights([-1, 1], [1, -1], [25, 1]), [-0.08, 2])
    a, b, covariance, x = np.array([1, 0, 2]), np.array([0, 1, -1]), np.eye(3) + 0.6, np.array([0.3, -2, 1])
    log_odds = stats.multivariate_normal(a, covariance).logpdf(x) - stats.multivariate_normal(b, covariance).logpdf(x)
    assert learning.ideal_weights(a, b, covariance) @ (x - (a + b) / 2) == pytest.approx(log_odds)
    with pytest.raises(ValueError, match="positive definite"):
        learning.ideal_weights(a, b, np.ones((3, 3)))


@pytest.mark.parametrize("variances", [(1, 1), (25, 1), (1, 25)])
@pytest.mark.slow
def test_posteriors_cover_the_ideal_weights_at_the_nominal_rate(variances):
    rng, covered = np.random.default_rng(0), []
    model = BayesianLogisticClassifier(priors.Normal(100), fit_intercept=False, n_draws=1500, random_state=rng)
    for _ in range(250):
        task = learning.two_feature_task(variances, random_state=rng)
        trials = learning.simulate_observer(task, random_state=rng)
        low, high = np.quantile(
            model.fit(trials[task.features], trials.response).coef_draws_, [0.05, 0.95], axis=(0, 1, 2)
        )
        covered.append((low < task.ideal[1]) & (task.ideal[1] < high))
    for feature in np.transpose(covered):
        assert_rate(feature, 0.9)


def test_the_likelihood_surface():
    trials, points = learning.two_feature_task(n_trials=50, random_state=0).trials, grid((-3, 1), (-1, 3), n=5)
    X = trials[["x1", "x2"]].to_numpy()
    expected = stats.bernoulli(special.expit(points @ X.T)).logpmf(trials.category.to_numpy()).sum(axis=1)
    surface = learning.log_likelihood(X, trials.category, points.reshape(5, 5, 2))
    np.testing.assert_allclose(surface.ravel(), expected, rtol=1e-8)


def test_the_twenty_feature_task_swaps_truncated_noise_after_block_six():
    task = learning.twenty_feature_task(random_state=0)
    assert sorted(task.variances[0]) == [1] * 10 + [25] * 10
    assert (task.variances[:6] == task.variances[0]).all()
    assert (task.variances[6:] == 26 - task.variances[0]).all()
    assert (task.trials.groupby("block").size() == 600).all()
    noise = task.trials[task.features] - np.outer(2 * task.trials.category - 1, task.prototype)
    z = noise.to_numpy() / np.sqrt(task.variances[task.trials.block - 1])
    assert stats.kstest(z.ravel(), stats.truncnorm(-2, 2).cdf).pvalue > 1e-4


def test_basis_images_are_orthogonal_smooth_and_equally_salient():
    stimuli = learning.make_stimuli(random_state=0)
    flat = stimuli.basis.reshape(20, -1)
    energy = (flat**2).sum(axis=1)
    np.testing.assert_allclose(flat @ flat.T / energy[0], np.eye(20), atol=1e-12)
    np.testing.assert_allclose(flat @ stimuli.background.ravel(), 0, atol=1e-12)
    roughness = np.array([(ndimage.laplace(image) ** 2).sum() for image in stimuli.basis]) / energy
    np.testing.assert_allclose(roughness, roughness[0], rtol=1e-6)
    assert roughness[0] < 20 / 1000  # white noise has 20

    task = learning.twenty_feature_task(n_trials=20, random_state=0)
    images = stimuli.to_images(task.trials[task.features])
    np.testing.assert_allclose(stimuli.to_coefficients(images), task.trials[task.features], atol=1e-10)
    assert np.mean((images < 0) | (images > 1)) < 1e-3


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, special.expit),
        ({"strategy": "exploring", "temperature": 4}, lambda eta: special.expit(eta / 4)),
        ({"strategy": "lapsing", "lapse": 0.3}, lambda eta: 0.15 + 0.7 * special.expit(eta)),
    ],
)
def test_observers_follow_their_laws(options, law):
    task = learning.two_feature_task(n_trials=20_000, random_state=0)
    trials = learning.simulate_observer(task, random_state=1, **options)
    eta = trials[task.features].to_numpy() @ [-2, 2]
    assert_rate(trials.response == (eta > 0), law(np.abs(eta)).mean())
    assert trials.observer[0].startswith("simulated")


def test_regularized_and_learning_observers():
    task = learning.twenty_feature_task(random_state=0)

    def correct(**options):
        trials = learning.simulate_observer(task, random_state=0, **options)
        return (trials.response == trials.category).to_numpy()

    assert_rate(correct(strategy="regularized", prior_scale=1e-5), 0.5)
    assert 0.6 < correct(strategy="regularized").mean() < correct(strategy="regularized", prior_scale=0.3).mean()
    assert_rate(correct(strategy="learning", learning_rate=0), 0.5)


@pytest.mark.slow
def test_the_learner_improves_and_is_set_back_by_the_swap():
    rng, scores = np.random.default_rng(0), []
    for _ in range(150):  # the smaller gain is about 3 points, with an SD of 4 between learners
        task = learning.twenty_feature_task(n_blocks=4, random_state=rng)
        trials = learning.simulate_observer(task, strategy="learning", random_state=rng)
        correct = (trials.response == trials.category).to_numpy()
        scores.append([correct[:100].mean(), correct[600:1200].mean(), correct[1200:1300].mean()])
    naive, practised, swapped = np.transpose(scores)
    for gain in (practised - naive, practised - swapped):
        assert gain.mean() > 4 * stats.sem(gain)
