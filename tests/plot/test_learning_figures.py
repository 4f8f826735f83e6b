import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from cuewise import BayesianLogisticClassifier, learning, plot

TASK = learning.twenty_feature_task(n_blocks=2, n_trials=300, random_state=0)
HOSTILE = r"$\broken{$"


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def result():
    trials = pd.concat(
        learning.simulate_observer(TASK, strategy="exploring", random_state=seed).assign(observer=name)
        for seed, name in enumerate([HOSTILE, "b"])
    ).rename(columns={"x1": HOSTILE})
    columns = {name: name for name in ("response", "observer", "block", "category")}
    features = [HOSTILE, *TASK.features[1:]]
    return learning.analyze_blocks(
        trials, features=features, **columns, ideal=TASK.ideal, n_references=1, random_state=0
    )


def drawn(ax, values):
    return any(
        len(line.get_ydata()) == len(values) and np.allclose(line.get_ydata(), values) for line in ax.get_lines()
    )


def test_block_figures_show_their_tables(result):
    assert drawn(plot.accuracy(result), result.blocks.percent_correct)
    assert drawn(plot.dot_products(result), result.blocks.perfect_dot_product)
    ax = plot.dot_products(result, templates={HOSTILE: TASK.ideal[1]}, observer="b")
    assert drawn(ax, result.dot_products(TASK.ideal[1]).dot_product[2:])
    own = plt.subplots()[1]
    assert plot.weights_by_block(result, quantity="sd", groups=TASK.variances[0], observer="b", ax=own) is own
    assert drawn(own, result.weights.query("observer == 'b' and feature == 'x7'")["sd"])
    with pytest.raises(ValueError, match="Choose an observer="):
        plot.weights_by_block(result)


def test_a_feature_missing_from_the_first_block_keeps_its_label():
    trials = TASK.trials.assign(x1=TASK.trials.x1.where(TASK.trials.block == 2))
    columns = {"features": ["x1", "x2"], "response": "category", "block": "block"}
    with pytest.warns(UserWarning, match="never varies 'x1'"):
        result = learning.analyze_blocks(trials, **columns, blank_features="absent", n_references=0, random_state=0)
    ax = plot.weights_by_block(result, quantity="sd_per_sd")
    for entry, handle in zip(ax.get_legend().get_texts(), ax.get_legend().legend_handles, strict=True):
        (line,) = (line for line in ax.lines if line.get_color() == handle.get_color())
        own = result.weights[result.weights.feature == entry.get_text()]
        np.testing.assert_array_equal(line.get_ydata(), own.sd_per_sd.dropna())


def test_templates(result):
    means = result.weights.query("observer != 'b' and block == 2")["mean"].to_numpy()
    assert drawn(plot.template(result, observer=HOSTILE, block=2), means)
    image = plot.template(result, shape=(4, 5), observer=HOSTILE, block=2).get_images()[0]
    np.testing.assert_array_equal(image.get_array(), means.reshape(4, 5))
    with pytest.raises(ValueError, match="matches 2 fits"):
        plot.template(result, block=2)


def test_posterior_figures(result):
    panels = plot.marginals(result, observer="b", block=1)
    assert [ax.get_lines()[0].get_xdata()[0] for ax in panels] == list(TASK.ideal[1])
    model = BayesianLogisticClassifier(random_state=0).fit(TASK.trials[["x1", "x2"]], TASK.trials.category)
    np.testing.assert_allclose(plot.forest(model).get_lines()[-1].get_xdata(), model.summary()["mean"])
    ((path, memory),) = plot.traces(model, terms=["x2"])
    chain = model.coef_draws_[0, :, 0, 1]
    assert drawn(path, chain)
    assert memory.get_lines()[0].get_ydata()[1] == pytest.approx(np.corrcoef(chain[1:], chain[:-1])[0, 1], abs=0.01)
    with pytest.raises(ValueError, match="no term 'x3'"):
        plot.forest(model, terms=["x3"])


def test_task_figures():
    task = learning.two_feature_task((25, 1), random_state=0)
    assert drawn(plot.exemplars(task), task.trials.query("category == 1").x2)
    ax = plot.likelihood_surface(task.trials[task.features], task.trials.category, ideal=task.ideal[1])
    assert ax.get_ylim()[0] < 2 < ax.get_ylim()[1]
    stimuli = learning.make_stimuli(5, size=8, random_state=0)
    np.testing.assert_array_equal(plot.basis_images(stimuli)[4].get_images()[0].get_array(), stimuli.basis[4])
