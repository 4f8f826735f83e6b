"""Features for earlier trials, against a loop over the trials."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuewise import learning
from cuewise.cli import main

COLUMNS = {"response": "key", "positive": "j", "missed": "late", "observer": "who", "random_state": 0}
HISTORY = {"key": 2, "side": 1}
NAMES = ["key_1", "key_2", "side_1"]


def simulated(seed, n=400):
    """Two observers, whose rows are mixed together."""
    rng = np.random.default_rng(seed)
    trials = pd.DataFrame({"who": rng.integers(2, size=n), "day": np.arange(n) // 100, "x": rng.normal(size=n)})
    key = np.where(trials.x + rng.logistic(size=n) > 0, "j", "f")
    return trials.assign(
        side=np.sign(trials.x), key=np.where(rng.random(n) < 0.1, "late", key), task=rng.choice(["a", "b"], n)
    )


def by_hand(trials):
    terms = pd.DataFrame(0.0, trials.index, NAMES)
    for _, own in trials.groupby(["who", "day"]):
        keys, side = [0, 0], 0
        for row in own.itertuples():
            terms.loc[row.Index] = [*keys, side]
            keys, side = [0, 0] if row.key == "late" else [1 if row.key == "j" else -1, keys[0]], row.side
    return trials.join(terms)


def weights(trials, features=("x",), **options):
    return learning.analyze_blocks(
        trials, **COLUMNS, features=list(features), n_references=0, bias_by=False, **options
    ).weights


@settings(max_examples=3)
@given(st.integers(0, 100))
def test_history_stops_at_sessions_observers_and_misses_and_sees_trials_that_are_left_out(seed):
    trials = simulated(seed)
    trials = trials.assign(x=trials.x.mask(trials.index % 9 == 0))
    options = {"blank_features": "exclude", "block": "task"}
    expected = weights(by_hand(trials), ["x", *NAMES], **options)
    pd.testing.assert_frame_equal(weights(trials, history=HISTORY, **options), expected)
    pd.testing.assert_frame_equal(
        weights(trials.rename(columns={"day": "d"}), history=HISTORY, session="d", **options), expected
    )


def test_drift_has_the_same_terms():
    trials = simulated(0)
    options = COLUMNS | {"session": "day", "step_sd": 0}
    found = learning.track_weights(trials, features=["x"], history=HISTORY, **options).weights
    pd.testing.assert_frame_equal(
        found, learning.track_weights(by_hand(trials), features=["x", *NAMES], **options).weights
    )


def test_trials_that_a_filter_drops_still_count_and_rows_that_are_no_trials_do_not(tmp_path):
    trials = simulated(0)
    expected = weights(by_hand(trials).query("task == 'a'"), ["x", *NAMES]).sort_values("observer", kind="stable")
    found = weights(trials, history=HISTORY, where={"task": "a"}).sort_values("observer", kind="stable")
    np.testing.assert_allclose(found["mean"], expected["mean"])

    pauses = trials.assign(task="pause", key="", x="press space", side="")
    pd.concat([trials, pauses]).sort_index(kind="stable").to_csv(tmp_path / "trials.csv", index=False)
    words = (
        "--response key --positive j --missed late --observer who --features x --history key=2 side=1 --where task=a"
    )
    assert main(f"weights {tmp_path}/trials.csv {words} --n-references 0 --seed 0 --out {tmp_path}/out".split()) == 0
    typed = pd.read_csv(tmp_path / "out/weights.csv").sort_values("observer", kind="stable")
    np.testing.assert_allclose(typed["mean"], expected["mean"])


def test_history_is_no_part_of_the_template():
    trials = simulated(0)
    result = learning.analyze_blocks(trials, **COLUMNS, features=["x"], history=HISTORY, ideal=[1], n_references=0)
    assert (
        result.blocks["dot_product"].tolist()
        == result.dot_products([1])["dot_product"].tolist()
        == pytest.approx([1, 1])
    )


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ({"kye": 1}, "no column 'kye'"),
        ({"key": 0}, "past trials of 'key'"),
        ({"task": 1}, "'task'"),
        ({"x": 1}, "would add 'x_1'"),
    ],
)
def test_bad_history_is_named(history, message):
    with pytest.raises(ValueError, match=message):
        weights(simulated(0).assign(x_1=1.0), ["x", "x_1"], history=history)
