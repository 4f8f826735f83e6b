"""An analysis that no shared file knows of gets its tables, contrast, report and command from the frame."""

import pickle

import numpy as np
import pandas as pd
import pytest
from dprime.analysis import analyze_sensitivity
from dprime.command import COMMAND
from scipy import stats

from cuewise.cli import main
from cuewise.cli.commands import COMMANDS

TRUTH = {"bright": 2.0, "dim": 1.0}
COLUMNS = {name: name for name in ("response", "signal", "condition", "observer")}


@pytest.fixture(scope="module")
def trials():
    design = [[f"p{i}" for i in range(6)], list(TRUTH), [0, 1], range(150)]
    table = pd.MultiIndex.from_product(design, names=["observer", "condition", "signal", "repeat"]).to_frame(
        index=False
    )
    evidence = table.signal * table.condition.map(TRUTH) + np.random.default_rng(0).normal(size=len(table))
    return table.assign(response=(evidence > 0.8).astype(float).mask(table.repeat == 0))


@pytest.fixture(scope="module")
def result(trials):
    return analyze_sensitivity(trials, **COLUMNS)


def test_tables(result, trials):
    assert list(result.tables()) == ["sensitivity", "exclusions"]
    rows = result.sensitivity
    assert list(rows) == ["observer", "condition", "n", "d_prime", "low", "high", "se", "note"]
    assert (np.abs(rows.d_prime - rows.condition.map(TRUTH)) < 4 * rows.se).all()
    assert rows.n.sum() + result.exclusions.n.sum() == len(trials)
    pd.testing.assert_frame_equal(analyze_sensitivity(trials, **COLUMNS, n_jobs=2).sensitivity, rows)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).sensitivity, rows)


def test_the_contrast_is_the_paired_t_test(result):
    wide = result.sensitivity.pivot(index="observer", columns="condition", values="d_prime")
    expected = stats.ttest_rel(wide.bright, wide.dim)
    *each, group = result.contrast("bright", "dim").itertuples()
    assert [row.difference for row in each] == pytest.approx(list(wide.bright - wide.dim))
    assert (group.observer, group.n_observers) == (None, 6)
    assert [group.low, group.high, group.p_value] == pytest.approx([*expected.confidence_interval(), expected.pvalue])
    with pytest.raises(ValueError, match="Did you mean 'bright'"):
        result.contrast("brigt", "dim")


def test_an_unusable_cell_is_a_note_and_the_others_stand(trials):
    flawed = trials.query("not (observer == 'p0' and condition == 'dim' and signal == 0)")
    flawed = flawed.assign(response=flawed.response.mask(flawed.observer.eq("p1") & flawed.signal.eq(1), 1))
    found = analyze_sensitivity(flawed, **COLUMNS)
    summary = " ".join(found.summary().split())
    assert "Observer p0, condition dim is not fitted: it needs trials both with and without the signal." in summary
    assert "Observer p1, condition bright; observer p1, condition dim: every signal was detected" in summary
    assert found.contrast("bright", "dim").n_observers.iloc[-1] == 5


def test_report(result, tmp_path):
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("<h1>Sensitivity", "the mean d′ was", "Observer p5", "<img", result.methods(), "analyze_sensitivity("):
        assert part in page


def test_command_and_its_record(result, trials, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(COMMANDS, COMMAND.name, COMMAND)
    monkeypatch.chdir(tmp_path)
    trials.to_csv("trials.csv", index=False)
    line = f"sensitivity {COMMAND.example} --observer observer --contrast bright dim --out first"
    assert main(line.split()) == 0
    assert "bright against dim" in capsys.readouterr().out
    assert main(["repeat", "first", "--out", "again"]) == 0
    for folder in ("first", "again"):
        assert pd.read_csv(f"{folder}/sensitivity.csv").d_prime.tolist() == pytest.approx(result.sensitivity.d_prime)
        assert {"report.html", "sensitivity.png", "chosen_contrasts.csv"} <= {
            p.name for p in tmp_path.glob(f"{folder}/*")
        }
