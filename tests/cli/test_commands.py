import html
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cuewise import cues, learning, psychometric, read_trials
from cuewise.cli import _output, _parser, main
from cuewise.cli.commands import COMMANDS

COLUMNS = "--response response --condition condition --observer observer"


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = cues.simulate_settings({"A": 1, "V": 1.2}, n_trials=30, random_state=0).assign(observer="001")
    table.to_csv("t.csv", index=False)
    return table


@pytest.mark.slow
def test_the_demo_and_every_example_in_the_help(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = {name: f"{name} {command.example}" for name, command in COMMANDS.items()}
    examples |= {"demo": "demo --out demo", "repeat": "repeat demo/record.json"}
    status, demo, errors = run(examples["demo"])
    assert (status, errors) == (0, "")
    assert "simulated" in demo
    assert "gibbs" in demo
    for command, example in examples.items():
        assert f"cuewise {example}" in run(f"{command} --help")[1]
        if command != "demo":
            status, output, errors = run(example)
            assert (status, errors) == (0, "")
            assert demo.startswith(output) if command == "repeat" else "Methods." in output


def test_help_needs_no_scientific_stack():
    code = "import sys\nfrom cuewise.cli import main\ntry: main(['weights', '--help'])\nfinally: print([*sys.modules])"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--features" in output
    assert not [name for name in ("numpy", "scipy", "pandas", "sklearn", "matplotlib") if f"'{name}'" in output]


def test_the_command_gives_the_library_result_and_its_record_repeats_it(run, trials, tmp_path):
    assert run(f"settings t.csv {COLUMNS} --cutoff none --out first")[0] == 0
    record = json.loads((tmp_path / "first/record.json").read_text())
    expected = cues.analyze_settings(
        trials, response="response", condition="condition", cutoff=None, random_state=record["random_state"]
    )
    assert pd.read_csv("first/tests.csv").p_value.tolist() == pytest.approx(expected.tests.p_value.tolist())
    assert run("repeat first/record.json --out second")[0] == 0
    names = os.listdir("first")
    assert {"methods.txt", "efficiencies.png", "reliability-regions-01-001.pdf"} <= set(names)
    for name in names:
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes(), name
    assert "Methods." in run("power --pilot first --n-trials 30 --n-experiments 5")[1]
    trials[1:].to_csv("t.csv", index=False)
    assert "has changed since the run" in run("repeat first")[2]


@pytest.mark.slow
def test_nothing_is_overwritten_without_force(run, trials, tmp_path):
    (tmp_path / "tests.csv").write_text("mine")
    assert "tests.csv already exists" in run(f"settings t.csv {COLUMNS} --out .")[2]
    assert sorted(os.listdir()) == ["t.csv", "tests.csv"]
    assert (tmp_path / "tests.csv").read_text() == "mine"
    assert run(f"settings t.csv {COLUMNS} --out . --force")[0] == 0
    trials.to_csv("tests.csv", index=False)
    assert "is an input" in run(f"settings tests.csv {COLUMNS} --out . --force")[2]


def test_an_interrupted_run_leaves_no_file(run, trials, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(_output, "render", interrupt)
    assert run(f"settings t.csv {COLUMNS} --out out") == (130, "", "cuewise: error: Interrupted.\n")
    assert os.listdir("out") == []


@pytest.mark.slow
def test_labels_stay_text(run, trials):
    labels = ["=1+1", "../../up", r"$\broken{$", "\x1b[2Jx"]
    pd.concat(trials.assign(observer=label) for label in labels).to_csv("t.csv", index=False)
    status, output, _ = run(f"settings t.csv {COLUMNS} --out out")
    assert status == 0
    assert "\x1b" not in output
    assert pd.read_csv("out/observers.csv").observer.tolist() == ["'=1+1", *labels[1:]]
    assert "reliability-regions-02-_up.png" in os.listdir("out")


@pytest.mark.slow
def test_one_file_per_observer_with_filters_and_conditions_over_two_columns(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    combined = {"both 1": ("A", "V 1"), "both 2.5": ("A", "V 2.5")}
    table = cues.simulate_choices(
        {"A": 2, "V 1": 2, "V 2.5": 3}, combined=combined, intervals=2, n_observers=2, random_state=0
    )
    table[["cue", "blur"]] = table.condition.str.split(expand=True)
    table["key"] = table.response.map({0: "f", 1: "j"})
    for observer, rows in table.groupby("observer"):
        pd.concat([pd.DataFrame({"stimulus": ["welcome"]}), rows.assign(phase="test")]).to_csv(
            f"s{observer}.csv", index=False
        )
    status, _, errors = run(
        "choices s*.csv --observer file --where phase=test --response key --positive j --stimulus stimulus "
        "--condition cue blur --combined both=A,V --intervals 2 --seed 1 --out out"
    )
    assert (status, errors) == (0, "")
    columns = {name: name for name in ("response", "stimulus", "condition", "observer")}
    expected = cues.analyze_choices(table, **columns, combined=combined, intervals=2, random_state=1)
    assert read_trials("out/observers.csv").efficiency.tolist() == pytest.approx(expected.observers.efficiency.tolist())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("settings t.csv --response response", "required: --condition"),
        (f"settings gone.csv {COLUMNS}", "No file matches gone.csv"),
        ("settings t.csv --response answer --condition condition", "no column 'answer'"),
        ("settings t.csv --response respnse --condition condition", "Did you mean 'response'?"),
        ("settings t.csv --response condition --condition block", "t.csv, row 2: column 'condition' has"),
        ("settings t.csv --response condition --condition block", "or list it in --missed.\n"),
        ("weights t.csv --response condition --features target,response", "with no comma"),
        (f"settings t.csv {COLUMNS} --where block", "NAME=VALUE"),
        (f"settings t.csv {COLUMNS} --where 'block=__import__(1)'", "No row has"),
        (f"settings t.csv {COLUMNS} --combined AV=A,V", "no condition 'AV'"),
        (f"settings t.csv {COLUMNS} --cutoff two", "--cutoff must be"),
        (f"settings t.csv {COLUMNS} --out t.csv", "is a file"),
        (f"choices t.csv {COLUMNS} --stimulus target --intervals 1", "in --missed"),
        ("weights t.csv --response condition --features target --shape 2 2", "--shape 2 2"),
        (f"settings t.csv {COLUMNS} --protocol published --cutoff 3", "for --cutoff 2 only"),
        ("settings t.csv --response response --condition block", "single cues only, pass --combined with no"),
        (f"settings t.csv {COLUMNS} --where 'condition=the block=1'", "No row has 'the block=1'"),
        ("power --sigmas A=1 V=1 --n-simulations 5", "--n-simulations must be"),
        ("power --sigmas A=x V=1", "needs a number"),
        ("repeat t.csv", "not a record"),
        (f"settings t.csv {COLUMNS} --colour red", "--colour red. See `cuewise settings --help`"),
    ],
)
def test_a_mistake_gives_one_line(line, message, run, trials):
    status, output, errors = run(line)
    assert status != 0
    assert (output, errors.count("\n")) == ("", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "settings saccades.csv --where valid_tr=1 --response x_first --condition trial_type --combined AV=A,V "
            "--observer observer --target A=A_tar V=V_tar",
            "H02",
        ),
        (
            "settings heading-reports.csv --response response_deg --condition condition --observer observer "
            "--period 360 --combined combined=visual,inertial --target visual=visual_deg inertial=inertial_deg",
            "weight",
        ),
        (
            "choices heading-choices.csv --response right --stimulus heading --condition condition coherence "
            "--combined combined=visual,vestibular --observer observer --intervals 1 --lapse 0",
            "no-benefit",
        ),
        (
            "choices heading-conflicts.csv --response response_code --missed 0 4 5 --condition condition noise_level "
            "--combined combined=visual,vestibular --stimulus visual=vis_deg vestibular=vest_deg --observer observer "
            "--intervals 1",
            "conflict",
        ),
        (
            "weights pulses.csv --response response --features llr1..llr5 --observer subject --blank-features absent",
            "llr1 +3.4",
        ),
        ("weights gabor.csv --response yes --features n1..n32 --covariates signal", "3,584 trials"),
        (
            "weights voice.csv --response response --features g1..g21 --observer participant --interval interval "
            "--trial trial",
            "1 (only one interval)",
        ),
    ],
    ids=lambda value: value.split()[1] if ".csv" in value else "",
)
@pytest.mark.slow
def test_each_public_experiment_runs_from_one_command(line, expected, run, data_folder, monkeypatch):
    monkeypatch.chdir(data_folder)
    status, output, errors = run(f"{line} --seed 0")
    assert status == 0
    assert all("wild settings" in line for line in errors.splitlines())  # the saccades have some, and trimming is off
    assert expected in " ".join(output.split())


def test_practice_is_counted_over_blocks_in_two_columns(run, trials):
    trials.assign(session=(trials.block - 1) // 10, block=(trials.block - 1) % 10).to_csv("t.csv", index=False)
    output = run(f"settings t.csv {COLUMNS} --block session block --practice-blocks 2")[1]
    assert ": 6 (practice block" in output


def test_a_column_called_true_is_not_the_number_one(run, trials):
    table = cues.simulate_settings({"A": 1, "V": 1.2}, targets=[-20, 0, 20], random_state=0)
    table.rename(columns={"target": "true"}).to_csv("t.csv", index=False)
    expected = cues.analyze_settings(table, response="response", condition="condition", target="target", random_state=0)
    output = run("settings t.csv --response response --condition condition --target true --seed 0")[1]
    assert output.startswith(expected.summary())


@pytest.mark.slow
def test_no_page_table_or_figure_names_a_folder_above_the_inputs(run, trials, tmp_path):
    (study := tmp_path / "some_login/study").mkdir(parents=True)
    (study / "t.csv").write_text(trials.to_csv(index=False) + "Mean" + "," * (trials.shape[1] - 1) + "\n")
    runs = {
        "far": f"settings {(study / 't.csv').as_posix()} {COLUMNS} --n-simulations 100",
        "some_login/near": f"repeat {(tmp_path / 'far').as_posix()}",
        "planned": f"power --pilot {tmp_path.as_posix()}/some_login/near/record.json --n-trials 20 --n-experiments 3",
    }
    for out, line in runs.items():
        assert run(f"{line} --out {out}")[0] == 0
        assert "t.csv: the last 1 row" in Path(out, "report.html").read_text(encoding="utf-8")
        for path in Path(out).iterdir():
            assert path.name == "record.json" or b"some_login" not in path.read_bytes(), path


def test_pooling_files_takes_insistence_which_a_record_keeps(run, trials):
    for name in ("u.csv", "v.csv"):
        trials.drop(columns="observer").assign(note=name).to_csv(name, index=False)
    command = "settings u.csv v.csv --response response --condition condition"
    assert re.search("from 2 files.*--observer file.*--no-observer", run(command)[2])
    status, output, _ = run(f"{command} --no-observer --no-target --no-bias-by --out out")
    assert status == 0
    assert output.startswith(run("repeat out")[1])

    record = json.loads(Path("out/record.json").read_text())
    del record["options"]["observer"]  # as it would be in format 1
    Path("out/record.json").write_text(json.dumps(record | {"format": 1}))
    status, repeated, _ = run("repeat out")
    assert status == 0
    assert output.startswith(repeated)


@pytest.mark.slow
def test_points_and_the_options_of_a_study(run, trials):
    table = cues.simulate_settings(
        {"A": 1, "V": 1.2}, dimensions=2, conflicts=[-2, -1, 1, 2], n_observers=3, random_state=0
    )
    table.assign(side=table.block % 2).to_csv("t.csv", index=False)
    columns = {"response": ["response_x", "response_y"], "condition": "condition", "observer": "observer"}
    options = {"target": {"A": ["target_A", 0], "V": ["target_V", 0]}, "max_conflict": 2, "bias_by": "side"}
    expected = cues.analyze_settings(pd.read_csv("t.csv"), **columns, **options, anisotropic=True, random_state=0)
    flags = "--target A=target_A,0 V=target_V,0 --max-conflict 2 --bias-by side --anisotropic --seed 0 --out out"
    output = run(f"settings t.csv --response response_x,response_y --condition condition --observer observer {flags}")[
        1
    ]
    assert output.startswith(expected.summary())
    assert {"group-sigmas.png", "conflict-biases.png", "group-weights.png"} < {
        path.name for path in Path("out").iterdir()
    }
    assert run("repeat out/record.json")[1].startswith(expected.summary())


def test_a_comma_in_a_columns_name_is_no_list_of_axes(run, trials):
    table = cues.simulate_settings({"A": 1, "V": 1.2}, random_state=0).rename(columns={"response": "angle,deg"})
    table.to_csv("t.csv", index=False)
    assert "efficiency" in run("settings t.csv --response angle,deg --condition condition")[1]


def test_curves_gives_the_library_s_thresholds_and_repeats(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"shape": "gumbel", "log": True, "guess": 0.25}
    trials = psychometric.simulate_curves({"a": 0, "b": 0.5}, **model, random_state=0)
    trials.to_csv("t.csv", index=False)
    flags = "--stimulus stimulus --shape gumbel --log --guess 0.25 --level 0.6"
    assert run(f"curves t.csv {COLUMNS} {flags} --out first")[0] == 0
    columns = {name: name for name in ("response", "stimulus", "condition")}
    expected = psychometric.fit_curves(trials, **columns, **model).thresholds(0.6)
    assert pd.read_csv("first/thresholds.csv").high.tolist() == pytest.approx(expected.high.tolist(), rel=1e-4)
    assert {"contrasts.csv", "thresholds.png", "psychometric-curves-01-sim1.pdf"} <= set(os.listdir("first"))
    assert run("repeat first")[1].startswith((tmp_path / "first/summary.txt").read_text(encoding="utf-8"))


def test_every_option_of_every_analysis_has_a_flag():
    analyses = {
        "settings": cues.analyze_settings,
        "choices": cues.analyze_choices,
        "models": cues.compare_models,
        "power": cues.power,
        "curves": psychometric.fit_curves,
        "weights": learning.analyze_blocks,
        "drift": learning.track_weights,
    }
    for command, analysis in analyses.items():
        flags = {flag.dest for flag in _parser.parser_of(command)._actions}
        assert set(inspect.signature(analysis).parameters) - flags <= {"trials", "verbose", "model"}, command


@pytest.mark.slow
def test_models_of_two_tasks_give_the_librarys_fits_and_the_reports_command_repeats_them(run, trials):
    table = cues.simulate_model(
        "switching", {"A": 4, "V": 2}, task=["settings", "choices"], n_repeats=2, random_state=0
    )
    table.assign(key=table.response.map({0: "f", 1: "j"}).mask(table.index == len(table) - 1, "late")).to_csv(
        "t.csv", index=False
    )
    status, output, errors = run(
        "models t.csv --task task --response settings=response choices=key --positive j --missed choices=late "
        "--condition condition --target A=A V=V --reported reported --intervals 1 --models fusion switching "
        "--fixed motor_sd=0 --bounds prior_sd=5,100 --recovery 2 --out out"
    )
    assert (status, errors, Path(output.splitlines()[-1])) == (0, "", Path("out/report.html").resolve())
    columns = {name: name for name in ("task", "response", "condition", "reported")}
    options = {"models": ["fusion", "switching"], "fixed": {"motor_sd": 0}, "bounds": {"prior_sd": (5, 100)}}
    expected = cues.compare_models(table[:-1], **columns, target={"A": "A", "V": "V"}, intervals=1, **options)
    assert pd.read_csv("out/fits.csv").bic.tolist() == pytest.approx(expected.fits.bic.tolist())
    assert {"recovery.csv", "model-recovery.png"} <= set(os.listdir("out"))
    os.chdir("out")
    commands = re.findall(
        r"(?m)^cuewise (.*?)(?:</pre>)?$", html.unescape(Path("report.html").read_text(encoding="utf-8"))
    )
    assert len(commands) == 2
    summary = Path("summary.txt").read_text(encoding="utf-8")
    assert run(commands[0])[1].startswith(summary)
    os.chdir("..")  # to the inputs
    assert run(commands[1])[1].startswith(summary)


@pytest.mark.slow
def test_drift_with_its_typed_options(run, trials):
    table = learning.simulate_drift({"a": 1, "b": 0.5}, n_trials=100, n_sessions=2, n_observers=2, random_state=0)
    table.assign(zero=0).to_csv("t.csv", index=False)
    status, _, errors = run(
        "drift t.csv --response response --observer observer --features a=zero,a b=zero,b --session session --seed 0 "
        "--changes sim2=50,150 --step-sd intercept=0 --history choice --ideal 1=1,0.1 2=0.1,1 --out out"
    )
    assert (status, errors) == (0, "")
    options = {"changes": {"sim2": [50, 150]}, "step_sd": {"intercept": 0}, "ideal": {1: [1, 0.1], 2: [0.1, 1]}}
    columns = {name: name for name in ("response", "observer", "session")}
    expected = learning.track_weights(
        table, features=["a", "b"], **columns, **options, history="choice", random_state=0
    )
    assert pd.read_csv("out/measures.csv").dot_product.tolist() == pytest.approx(expected.measures.dot_product.tolist())
    assert run("repeat out")[1].startswith(Path("out/summary.txt").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_contrasts_within_and_between_observers(run, trials):
    table = cues.simulate_choices({"A": 1, "V": 2}, intervals=1, n_observers=6, random_state=0)
    table.assign(age=table.observer > "sim3").to_csv("t.csv", index=False)
    columns = {name: name for name in ("response", "stimulus", "condition", "observer")} | {"random_state": 0}
    expected = {
        "choices --intervals 1 --between age": cues.analyze_choices(
            read_trials("t.csv"), **columns, intervals=1
        ).contrast("A", "V", "age"),
        "curves --measure jnd --ratio": psychometric.fit_curves(table, **columns).contrast(
            "A", "V", measure="jnd", ratio=True
        ),
    }
    for line, found in expected.items():
        command, flags = line.split(maxsplit=1)
        assert (
            run(f"{command} t.csv {COLUMNS} --stimulus stimulus --contrast A V {flags} --seed 0 --out {command}")[0]
            == 0
        )
        assert pd.read_csv(f"{command}/chosen_contrasts.csv").low.tolist() == pytest.approx(
            found.low.tolist(), rel=1e-4
        )
        assert "A against V" in run(f"repeat {command}")[1]


def test_a_problem_is_said_once(run, trials):
    trials.assign(condition=trials.condition.mask(trials.index == 0, "a"), response=1).to_csv("t.csv", index=False)
    for line in ("curves --stimulus target", "drift --features block", "weights --features block"):
        command, flags = line.split(maxsplit=1)
        assert run(f"{command} t.csv --response response {flags}")[2].count("\n") <= 1, line


@pytest.mark.parametrize("command", ["settings", "choices", "curves", "ratings", "weights"])
def test_ordered_responses_with_names(run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    trials = cues.simulate_choices({"A": 2, "V": 2}, intervals=1, boundaries=[-1, 1], random_state=0)
    names = trials["response"].map({1: "first", 2: "same", 3: "second"})
    trials.assign(response=names, side=trials["stimulus"] > 0).to_csv("t.csv", index=False)
    flags = {
        "settings": f"{COLUMNS} --target stimulus",
        "choices": f"{COLUMNS} --stimulus stimulus --intervals 1",
        "curves": f"{COLUMNS} --stimulus stimulus --contrast A A+V --measure scale",
        "ratings": f"{COLUMNS} --category side",
        "weights": "--response response --features stimulus",
    }
    status, output, errors = run(f"{command} t.csv {flags[command]} --ordered first same second --seed 0 --out out")
    assert (status, errors) == (0, "")
    assert "ordered" in output or "cumulative" in output
    assert run("repeat out/record.json")[1].splitlines()[0] == output.splitlines()[0]
    assert "low to high in --ordered" in run(f"{command} t.csv {flags[command]} --ordered")[2]
