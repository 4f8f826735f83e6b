import matplotlib.pyplot as plt
import numpy as np
import pytest

from cuewise import plot, psychometric

pytestmark = pytest.mark.filterwarnings("ignore:.*do not bracket")
MODEL = {"shape": "gumbel", "log": True, "guess": 0.5}


@pytest.fixture(scope="module")
def result():
    locations, levels = {r"_$\nope$": 0, "hard": 9}, np.geomspace(0.1, 5, 7)
    trials = psychometric.simulate_curves(
        locations, **MODEL, levels=levels, n_observers=2, n_trials=400, random_state=0
    )
    yield psychometric.fit_curves(trials, **{name: name for name in trials if name != "block"}, **MODEL)
    plt.close("all")


def test_curves_are_drawn_with_their_data_sized_by_trials(result):
    ax = plot.psychometric_curves(result, observer="sim2")
    ax.figure.canvas.draw()
    points, curve = result.proportions.query("observer == 'sim2'")[:7], result.predict(observer="sim2")[:101]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), curve[["stimulus", "fitted"]])
    np.testing.assert_allclose(ax.collections[1].get_offsets(), points[["stimulus", "proportion"]])
    assert np.corrcoef(ax.collections[1].get_sizes(), points["n"])[0, 1] > 0.99
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "Proportion correct")


def test_an_open_interval_ends_in_an_arrow(result):
    ax = plot.thresholds(result)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], result.thresholds()["threshold"])
    (arrows,) = (line for line in ax.lines if line.get_marker() == "^")
    assert arrows.get_ydata().tolist() == [ax.get_ylim()[1]] * 2
