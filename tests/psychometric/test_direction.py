"""Curves that fall, that turn, or that start at chance. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from cuewise import cues
from cuewise.psychometric import fit_curves, simulate_curves

COLUMNS = {name: name for name in ("response", "stimulus", "condition", "observer")} | {"random_state": 0}


def judgements(curve, levels, n_observers=4, n=30):
    trials = pd.MultiIndex.from_product(
        [range(n_observers), ["a"], levels], names=["observer", "condition", "stimulus"]
    )
    trials = trials.to_frame(index=False).assign(n=n)
    return trials.assign(response=np.random.default_rng(0).binomial(n, curve(trials.stimulus)))


@pytest.mark.parametrize(
    "model", [{}, {"guess": 0.5, "shape": "gumbel", "log": True}, pytest.param({"pool": True}, marks=pytest.mark.slow)]
)
def test_a_falling_curve_is_the_mirror_image_of_a_rising_one(model):
    truth = {name: value for name, value in model.items() if name != "pool"}
    trials = simulate_curves({"a": 0.2, "b": 0.6}, 0.5, **truth, n_trials=200, n_observers=3, random_state=0)
    mirror = (lambda x: 1 / x) if model.get("log") else (lambda x: -x)
    rising = fit_curves(trials, **COLUMNS, **model)
    falling = fit_curves(trials.assign(stimulus=mirror(trials.stimulus)), **COLUMNS, **model)

    def close(found, expected):
        np.testing.assert_allclose(found, expected, atol=0.03)  # a lattice's rank or two, and the sampler's error

    found, expected = falling.thresholds(), rising.thresholds()
    close(mirror(found["threshold"]), expected["threshold"])
    # For a population of three, the ends have a Monte Carlo error of 0.05.
    is_own = expected["observer"].notna()
    close(mirror(found.loc[is_own, ["high", "low"]]), expected.loc[is_own, ["low", "high"]])
    close(-falling.parameters[["scale", "scale_high"]], rising.parameters[["scale", "scale_low"]])
    assert (falling.parameters.slope_high < 0).all()
    assert (falling.parameters.jnd_low > 0).all()
    assert falling.parameters.note.tolist() == rising.parameters.note.tolist()
    close(falling.predict(mirror(np.array([0.5, 2]))).fitted, rising.predict([0.5, 2]).fitted)
    close(*(result.contrast("a", "b", measure="scale", ratio=True).ratio for result in (falling, rising)))
    close(np.sort(mirror(falling.proportions.stimulus)), np.sort(rising.proportions.stimulus))


def test_accuracy_that_falls_has_its_threshold():
    trials = judgements(lambda x: 0.5 + 0.5 * ndtr((5 - x) / 1.5), np.linspace(0, 10, 7), n_observers=1, n=20_000)
    (row,) = fit_curves(trials, **COLUMNS, n_trials="n", guess=0.5, lapse=0, confidence=0.995).thresholds().itertuples()
    assert row.low < 5 < row.high < row.low + 0.3


def test_one_observer_with_swapped_keys_is_not_fitted():
    trials = simulate_curves(n_observers=5, random_state=0)
    swapped = trials.assign(response=trials.response.where(trials.observer != "sim2", 1 - trials.response))
    with pytest.warns(UserWarning, match="run the wrong way"):
        assert fit_curves(swapped, **COLUMNS).parameters.jnd.isna().tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("curve", "options"),
    [
        (lambda x: ndtr((x + 140) / 70) - ndtr((x - 140) / 70), {}),
        (lambda x: ndtr((x + 100) / 70) - 0.6 * ndtr((x - 300) / 70), {}),
        (lambda x: ndtr(np.abs(x) / 200), {"guess": 0.5}),
    ],
)
def test_judgements_that_turn_are_refused(curve, options):
    with pytest.raises(ValueError, match="both rise and fall"):
        fit_curves(judgements(curve, np.arange(-500, 501, 100)), **COLUMNS, n_trials="n", **options)


@pytest.mark.parametrize("chance", [0.25, 0.5])
@pytest.mark.parametrize("sign", [1, -1])
def test_scores_need_their_guess_rate(chance, sign):
    trials = judgements(lambda x: chance + (1 - chance) * ndtr(sign * (x - 4)), np.arange(1, 8), n=100)
    with pytest.raises(ValueError, match=r"look like scores.*guess=0.5.*guess=0\."):
        fit_curves(trials, **COLUMNS, n_trials="n")
    with pytest.raises(ValueError, match="look like scores"):
        cues.analyze_choices(trials, **COLUMNS, n_trials="n", intervals=1, combined={})
    assert fit_curves(trials, **COLUMNS, n_trials="n", guess=0).options["guess"] == 0


def test_no_headline_is_a_number_that_only_the_prior_sets():
    trials = judgements(lambda x: 0.5 + 0.002 * x, np.arange(-3, 4))
    with pytest.warns(UserWarning, match="do not bracket"):
        everyone, one = (fit_curves(rows, **COLUMNS, n_trials="n") for rows in (trials, trials.query("observer == 0")))
    assert "mean JND was not bounded by the data" in " ".join(everyone.summary().split())
    assert f"JND over {one.parameters.jnd_low[0]:.3g}" in " ".join(one.summary().split())


def staircase(rng, floor, n_down, n_trials=200):
    """Start well above a midpoint of 10, and step by half the scale."""
    level, run, rows = 14.0, 0, []
    for _ in range(n_trials):
        response = rng.random() < floor + (0.99 - floor) * ndtr(level - 10)
        rows.append((level, response))
        run = (run + 1) * response
        if run in (0, n_down):
            level, run = level + (-0.5 if response else 0.5), 0
    return pd.DataFrame(rows, columns=["level", "response"])


def test_a_staircase_of_scores_is_refused_and_one_of_yes_or_no_is_not():
    rng = np.random.default_rng(0)
    for _ in range(5):
        with pytest.raises(ValueError, match="look like scores"):
            fit_curves(staircase(rng, 0.5, n_down=3), response="response", stimulus="level")
        found = fit_curves(
            staircase(rng, 0.01, n_down=1), response="response", stimulus="level", confidence=0.995
        ).parameters
        assert found.midpoint_low[0] < 10 < found.midpoint_high[0]


def test_a_staircase_that_never_shows_its_floor_still_gives_the_threshold():
    rng, n_staircases = np.random.default_rng(0), 40
    staircases = [staircase(rng, 0.25, n_down=1) for _ in range(n_staircases)]
    results = [fit_curves(own, response="response", stimulus="level", random_state=0) for own in staircases]
    found = [result.thresholds().iloc[0] for result in results]
    truth = 10 + ndtri((0.75 - 0.25) / (0.99 - 0.25))
    n_missed = sum(not own.low < truth < own.high for own in found)
    assert binom.sf(n_missed - 1, n_staircases, 0.05) > 0.001


def test_a_column_of_people_s_names_is_not_pooled_but_one_of_stimuli_is():
    trials = simulate_curves({"a": 0}, n_trials=200, random_state=0)[["stimulus", "response"]]
    columns = {"response": "response", "stimulus": "stimulus"}
    with pytest.raises(ValueError, match='observer="Name"'):
        fit_curves(trials.assign(Name=np.repeat(["north", "south"], 100)), **columns)
    assert len(fit_curves(trials.assign(Name=np.tile(["cat", "dog"], 100)), **columns).parameters) == 1
