import matplotlib.pyplot as plt
import numpy as np
import pytest

from cuewise import cues, plot

# As mathtext, this label would raise; and a legend skips labels that start with an underscore.
SIGMAS = {r"_$\nope$": 1.3, "V": 1.0}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "n_simulations": 200}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=[1, 20])
def settings(request):
    design = {"targets": [-5, 5], "conflicts": [-2, 0, 1], "n_trials": 20}
    trials = cues.simulate_settings(SIGMAS, n_observers=request.param, **design, random_state=0)
    trials["observer"] += r"$\nope$"
    target = {cue: f"target_{cue}" for cue in SIGMAS}
    return cues.analyze_settings(trials, **COLUMNS, target=target, block="block", practice_blocks=2, random_state=0)


def drawn(ax, x, y):
    """Tell whether some line of the axes holds these points."""
    points = np.column_stack([x, y])
    return any(line.get_xydata().shape == points.shape and np.allclose(line.get_xydata(), points) for line in ax.lines)


@pytest.mark.parametrize(
    "name",
    [
        "reliability_regions",
        "efficiencies",
        "predicted_sigmas",
        "predicted_weights",
        "setting_errors",
        "weights_by_conflict",
    ],
)
def test_figures_are_labelled_and_their_ticks_apart(settings, name):
    ax = getattr(plot, name)(settings)
    ax.figure.canvas.draw()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1


def test_figures_show_the_tables_numbers(settings):
    combinations, weights = settings.combinations, settings.weights[::2]
    first = settings.observers["observer"][0]
    assert drawn(
        plot.predicted_sigmas(settings), combinations["predicted"] ** -0.5, combinations["reliability"] ** -0.5
    )
    assert drawn(plot.predicted_weights(settings), weights["predicted"], weights["observed"])
    assert drawn(plot.efficiencies(settings), range(len(combinations)), settings.observers["efficiency"])
    assert drawn(plot.reliability_regions(settings, observer=first), [0], combinations["reliability"][:1])
    assert drawn(plot.setting_errors(settings, observer=first), range(1, 21), settings.blocks["setting_error"][:20])
    starred = [text.get_text().endswith("*") for text in plot.efficiencies(settings, correlated=True).texts]
    assert starred == settings.tests.query("test == 'correlation'")["rejected"].tolist()


def test_reliability_by_weight_peaks_where_the_paper_says():
    _, ax = plt.subplots()
    assert plot.reliability_by_weight([0.5, 2], correlation=0.9, nonnegative=False, ax=ax) is ax
    points = ax.lines[0].get_xydata()
    assert points[points[:, 1].argmax()] == pytest.approx([-0.571, 3.684], abs=1e-3)


def test_psychometric_curves():
    trials = cues.simulate_choices(SIGMAS, intervals=1, n_observers=2, random_state=0)
    result = cues.analyze_choices(trials, **COLUMNS, stimulus="stimulus", intervals=1, random_state=0)
    ax = plot.psychometric_curves(result, observer="sim2")
    ax.figure.canvas.draw()
    curve = result.curves.query("observer == 'sim2' and condition == 'V'")
    assert drawn(ax, curve["stimulus"], curve["fitted"])
    assert ((curve["low"] < curve["fitted"]) & (curve["fitted"] < curve["high"])).all()
    assert len(ax.get_legend().get_texts()) == 3


def test_power_curves():
    result = cues.power(SIGMAS, n_trials=[20, 80], n_experiments=10, random_state=0)
    assert drawn(plot.power_curves(result), [20, 80], result.power["power"])


def test_a_figure_without_data_says_what_it_needs(settings):
    with pytest.raises(ValueError, match=r"needs .* choices"):
        plot.psychometric_curves(settings)
    with pytest.raises(ValueError, match="no observer 'x'"):
        plot.reliability_regions(settings, observer="x")
    assert not plt.get_fignums()
