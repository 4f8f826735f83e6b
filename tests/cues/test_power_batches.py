"""Power on whole arrays, against the analysis of one observer at a time."""

import numpy as np
import pytest

from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._power import batch, study
from cuewise.cues._power.population import Population
from cuewise.cues._verdicts.group import group_tests
from cuewise.cues._verdicts.inference import TAILS, ObserverTests, Protocol

PROTOCOL = Protocol.checked("calibrated", 400, 0.9)
SIGMAS, COMBINED = {"A": 1, "V": 1.3, "H": 1.1}, {"AV": ("A", "V"), "AVH": ("A", "V", "H")}


def sides(outcome):
    return [outcome.rejected and not outcome.too_high, outcome.too_high]


def test_the_same_numbers_give_the_same_tests():
    rng, design = np.random.default_rng(0), Population.checked(SIGMAS, COMBINED, "optimal", 0, 0).design
    observed, errors = np.exp(0.6 * rng.normal(size=(5, 300))), 30 / rng.chisquare(30, (5, 400))
    observed[3:] *= 1.5
    singly = [ObserverTests(design, Measurement(own, lambda t: t[:, None] * errors), PROTOCOL) for own in observed.T]
    shared = batch.SharedNull(design, observed, errors)

    excesses = shared.excesses()
    np.testing.assert_allclose(excesses.T, [[one.excess[test] for test in TAILS] for one in singly], atol=1e-5)
    expected = np.array([[sides(one.outcomes[test]) for test in TAILS] for one in singly])
    np.testing.assert_array_equal(shared.tails(PROTOCOL.alpha).transpose(2, 0, 1), expected)
    assert expected.any(axis=0).sum() == 4  # every way to reject was met

    groups = [group_tests([one.excess for one in singly[first::100]], PROTOCOL.alpha) for first in range(100)]
    found = batch.group_tails(excesses.reshape(3, 3, 100).swapaxes(0, 1), PROTOCOL.alpha)
    np.testing.assert_array_equal(
        found.transpose(2, 0, 1), [[sides(g[test].outcome) for test in TAILS] for g in groups]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "sigmas", "spread"),
    [("optimal", SIGMAS, 0), ("best-cue", SIGMAS, 0.3), ("switching", {"A": 1, "V": 3, "H": 1.2}, 0.1)],
)
def test_verdicts_are_as_frequent_as_when_every_experiment_is_analysed_alone(strategy, sigmas, spread):
    population, n = Population.checked(sigmas, COMBINED, strategy, spread, 0), 1500
    arguments = population, study.SettingsTask(Trimming(2.0)), PROTOCOL, 25, [1, 3], n, np.random.SeedSequence(0)
    ours, twins = (way.run_experiments(*arguments) / n for way in (batch, study))
    middle = (ours + twins) / 2
    assert (np.abs(ours - twins) <= 4 * np.sqrt(2 * middle * (1 - middle) / n)).all()
