"""What differs on Windows. All but the locked file run everywhere."""

import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from cuewise import BayesianLogisticClassifier, cues, psychometric, random
from cuewise.cli import _parser, main

FLAGS = [
    "curves",
    "t.csv",
    "--response",
    "response",
    "--stimulus",
    "stimulus",
    "--observer",
    "observer",
    "--out",
    "out",
]


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = psychometric.simulate_curves({"a": 0}, n_observers=4, random_state=0)
    table["observer"] = table.observer.map({"sim1": "CON", "sim2": "nul.", "sim3": 'a:b*?"|', "sim4": "Łoś 猫"})
    table.to_csv("t.csv", index=False)


@pytest.mark.slow
@pytest.mark.usefixtures("trials")
def test_reserved_names_as_labels_and_a_console_in_code_page_1252():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "cuewise", *FLAGS], capture_output=True, env=environment, check=True)
    assert "bserver ?o? ?" in done.stdout.decode("cp1252")
    assert "Łoś 猫" in Path("out/summary.txt").read_text(encoding="utf-8")
    figures = [path.name for path in Path("out").glob("psychometric*.png")]
    assert len(figures) == 4
    assert all(name.isascii() and name.count(".") == 1 and PureWindowsPath(name).name == name for name in figures)
    for command in _parser.build()._actions[-1].choices.values():
        assert command.format_help().isascii()


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks the files that a program has open")
@pytest.mark.usefixtures("trials")
def test_a_file_that_a_spreadsheet_holds_open_stops_the_run_and_replaces_nothing(capsys):
    import _winapi

    assert main(FLAGS) == 0
    before = {path: path.stat().st_mtime_ns for path in Path("out").iterdir()}
    share_reading = 1
    handle = _winapi.CreateFile(
        "out/thresholds.csv", _winapi.GENERIC_READ, share_reading, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    status = main([*FLAGS, "--force"])
    _winapi.CloseHandle(handle)
    assert (status, {path: path.stat().st_mtime_ns for path in Path("out").iterdir()}) == (1, before)
    assert "thresholds.csv is open in another program" in capsys.readouterr().err


def test_counts_and_seeds_past_a_32_bit_long():
    model = BayesianLogisticClassifier(fit_intercept=False, random_state=2**40).fit([[1], [1]], [0, 1], [3e9, 9e9])
    assert model.coef_[0, 0] == pytest.approx(np.log(3), abs=1e-4)
    assert random.kolmogorov_smirnov(1, random_state=2**32) != random.kolmogorov_smirnov(1, random_state=0)


@pytest.mark.slow
def test_spawned_workers_give_the_same_result():
    one, two = (cues.power({"A": 1, "V": 1}, n_trials=20, n_experiments=4, n_jobs=n, random_state=0) for n in (1, 2))
    assert one.verdicts.equals(two.verdicts)
