import matplotlib.pyplot as plt
import numpy as np
import pytest

from cuewise import cues, learning, plot


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def drawn(ax, values):
    return any(
        np.shape(line.get_ydata()) == np.shape(values) and np.allclose(line.get_ydata(), values) for line in ax.lines
    )


def test_model_figures_show_their_tables():
    trials = cues.simulate_model("fusion", {"A": 3, "V": 2}, levels=[-4, 0, 4], reported="A", random_state=0)
    columns = {name: name for name in ("task", "response", "condition", "reported")}
    result = cues.compare_models(trials, **columns, target={"A": "A", "V": "V"}, models=["fusion", "segregation"])
    (ax,), combined = plot.model_predictions(result), trials.dropna()
    assert drawn(ax, (combined.response - combined.A).groupby(combined.V - combined.A).mean())
    assert drawn(ax, result.predict().query("model == 'fusion'").response)
    assert len(plot.response_distributions(result)) == 5
    np.testing.assert_allclose(plot.model_comparison(result)[0].collections[0].get_offsets()[:, 0], result.fits.behind)
    with pytest.raises(ValueError, match="recovery"):
        plot.model_recovery(result)
    matrix = result.recovery(2, random_state=0)
    np.testing.assert_array_equal(plot.model_recovery(result).images[0].get_array(), matrix)


def test_paths_become_a_heat_map_when_there_are_many():
    names = list("abcdefgh")
    trials = learning.simulate_drift(dict.fromkeys(names, 0.3), n_trials=150, n_sessions=3, random_state=0)
    options = {"session": "session", "ideal": {1: range(8), 2: range(8), 3: range(8, 0, -1)}, "random_state": 0}
    result = learning.track_weights(trials, features=names, response="response", **options)
    means = result.weights["mean"].to_numpy().reshape(9, -1)
    np.testing.assert_allclose(plot.weight_paths(result).images[0].get_array(), means)
    ax = plot.weight_paths(result, features=["b"])
    assert drawn(ax, means[2])
    assert [segment[0, 0] for segment in ax.collections[1].get_segments()] == [150.5, 300.5]
    assert drawn(plot.learning_curves(result)[0], result.measures.query("trial > 300").dot_product)
