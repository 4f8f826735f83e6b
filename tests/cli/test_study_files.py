"""From raw files to a report: with flags, from a study's file, and from what `inspect` guesses."""

import html
import json
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from cuewise import psychometric
from cuewise.cli import main

STUDY = """
[files]
paths = "raw/*.csv"
fields = "{observer}_tilt"

[preparation]
recode.key = { f = 0, j = 1 }
join = "raw/people.csv"
derive.delta = "test - 10"
where = { group = ["young", "old, very"] }

[columns]
response = "key"
stimulus = "delta"
observer = "observer"
condition = "condition"

[analysis]
command = "curves"
overdispersion = false
contrast = [["a", "b"]]

[effects]
by = ["condition", "group"]
measure = "pse"
"""


@pytest.fixture
def run(capsys):
    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    return run


@pytest.fixture
def trials(tmp_path, monkeypatch):
    """Write a simulated study as a lab would have it, in a folder whose name could pass for a pattern."""
    monkeypatch.chdir(tmp_path)
    Path("my [study]/raw").mkdir(parents=True)
    trials = psychometric.simulate_curves({"a": 0, "b": 1}, n_observers=6, n_trials=120, spread=0.2, random_state=0)
    raw = trials.assign(test=trials.stimulus + 10, key=trials.response.map({0: "f", 1: "j"}))
    for observer, own in raw.groupby("observer"):
        own[["condition", "test", "key"]].to_csv(f"my [study]/raw/{observer}_tilt.csv", index=False)
    people = pd.DataFrame({"observer": trials.observer.unique(), "group": ["young", "old, very"] * 3})
    people.to_csv("my [study]/raw/people.csv", index=False)
    Path("my [study]/study.toml").write_text(STUDY)
    return trials


@pytest.mark.slow
def test_a_study_is_made_recorded_and_repeated(run, trials):
    status, output, errors = run("run 'my [study]/study.toml'")
    assert (status, errors) == (0, "")
    results = Path("my [study]/study-results")
    columns = {name: name for name in ("response", "stimulus", "observer", "condition")}
    expected = psychometric.fit_curves(trials, **columns, overdispersion=False, random_state=0).parameters
    assert pd.read_csv(results / "parameters.csv").midpoint.to_numpy() == pytest.approx(expected.midpoint, abs=1e-4)

    record = json.loads((results / "record.json").read_text())
    assert (record["options"]["recode"], record["options"]["join"]) == ({"key": {"f": 0, "j": 1}}, ["people.csv"])
    assert [entry["path"] for entry in record["inputs"]][-2:] == ["../raw/sim6_tilt.csv", "../raw/people.csv"]
    page = html.unescape((results / "report.html").read_text(encoding="utf-8"))
    for step in ("paths gave observer", "f as 0 and j as 1", "people.csv was joined on observer", "delta as test - 10"):
        assert step in (results / "methods.txt").read_text(encoding="utf-8")
        assert step in page
    assert "--recode key:f=0,j=1" in page

    Path("my [study]").rename("moved")
    assert output.startswith(run("repeat moved/study-results")[1])
    Path("moved/raw/people.csv").write_text("observer,group\n")
    assert "people.csv has changed" in run("repeat moved/study-results")[2]


def test_flags_give_what_the_file_does(run, trials, monkeypatch):
    monkeypatch.chdir("my [study]")
    flags = "--fields {observer}_tilt --recode key:f=0,j=1 --join raw/people.csv --derive 'delta=test - 10' "
    flags += "--where group=young --response key --stimulus delta --observer observer --condition condition"
    status, output, _ = run(f"curves raw/*.csv {flags}")
    assert status == 0
    assert "Of 1,440 rows, we kept the 720 in which group was young." in " ".join(output.split())


@pytest.mark.parametrize("stack", ["y:cue=A,V", "y={cue:1l}"])
def test_a_wide_table(stack, run, tmp_path):
    (tmp_path / "wide.csv").write_text("A,V\n" + "".join(f"{i % 7},{i % 5}\n" for i in range(30)))
    status, output, _ = run(f"inspect {tmp_path.as_posix()}/wide.csv --stack {stack} --out {tmp_path.as_posix()}")
    assert status == 0
    assert "'A' (30), 'V' (30)" in output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("response =", "respnse =", "Did you mean 'response'"),
        ('response = "key"', "", "these settings are needed: response"),
        ('"curves"', '"run"', "a command that is one of"),
        ("[effects]", "[efects]", "'efects' outside its sections"),
        ("overdispersion = false", "shape = 'round'", "shape: invalid choice"),
        ("overdispersion = false", "force = true", "no setting 'force'"),
        ("overdispersion = false", "response = 'a'", "sets 'response' twice"),
        ("overdispersion = false", "level = 0,5", "is not TOML"),
        ("overdispersion = false", "level = " + "[" * 9 + "]" * 9, "more than 4 deep"),
        ("derive.delta", "derive.key.delta", "put quotes about any key of derive"),
        ("test - 10", "__import__('os').remove('x')", "cannot have"),
        ('"raw/people.csv"', '"raw/nobody.csv"', "No file matches"),
    ],
)
def test_mistakes_in_a_study(old, new, message, run, trials):
    Path("my [study]/study.toml").write_text(STUDY.replace(old, new))
    status, _, errors = run("run 'my [study]'")
    assert status == 1
    assert message in errors


def test_inspect_says_what_it_read_and_its_guesses_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials = psychometric.simulate_curves({"a": 0, 'b "2"': 1}, n_observers=2, random_state=0).assign(rt="0.5")
    trials.loc[3, "rt"] = "late"
    for number, (_, own) in enumerate(trials.groupby("observer"), 1):
        Path(f"sub-0{number}.csv").write_text("A title\n" + own.drop(columns="observer").to_csv(index=False))
    status, output, _ = run("inspect sub-*.csv")
    assert status == 0
    for text in (f"sub-02  {len(trials) // 2}", "the text is 'late' (1)", "labels, from the path", "above the header"):
        assert text in output
    written = Path("study.toml").read_text()
    expected = {"response": "response", "observer": "sub", "condition": "condition", "stimulus": "stimulus"}
    assert tomllib.loads(written)["columns"] == expected
    assert written.count("# guess") == 5

    Path("study.toml").write_text(written + "# mine\n")
    assert "left as it is" in run("inspect sub-*.csv")[1]
    assert Path("study.toml").read_text().endswith("# mine\n")
    assert run("run study.toml")[0] == 0
    assert Path("results/report.html").exists()
    Path("study.toml").write_text(written.replace("sub-*.csv", "**/*.csv"))
    assert run("run study.toml --force")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "n_rows"),
    [
        (
            "settings {}/psychopy.csv --where isTrial=trial --derive 'target=targetTimeMs/1000' "
            "--response perceivedTime --target target --condition stim_color --combined",
            150,
        ),
        (
            "curves {}/jspsych.csv --where event=response --recode key_press:38=1,40=0 pitch_shift:+=1,-=-1 "
            "--response key_press --stimulus offset --condition pitch_shift",
            240,
        ),
    ],
)
def test_raw_public_files_reach_a_report(line, n_rows, run, data_folder, tmp_path):
    assert run(f"{line.format(data_folder / 'raw')} --out {tmp_path}")[0] == 0
    assert f"we kept the {n_rows} in which" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_several_sheets_by_flags_and_by_a_study(run, tmp_path, monkeypatch):
    pytest.importorskip("python_calamine")
    monkeypatch.chdir(tmp_path)
    trials = psychometric.simulate_curves({"a": 0}, n_observers=3, random_state=0)
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        for observer, own in trials.groupby("observer"):
            own[["stimulus", "response"]].to_excel(book, sheet_name=observer, index=False)
    assert run("inspect --sheet sim1 --sheet sim3 a.xlsx")[0] == 0
    assert run("run study.toml")[0] == 0
    assert pd.read_csv("results/parameters.csv").observer.dropna().tolist() == ["sim1", "sim3"]
    assert "--sheet sim1 --sheet sim3" in Path("results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("value", "is_ordered"), [("true", True), ("[1, 2, 3]", True), ("false", False)])
def test_ordered_is_a_truth_or_a_list(tmp_path, monkeypatch, capsys, value, is_ordered):
    monkeypatch.chdir(tmp_path)
    psychometric.simulate_curves(boundaries=[-1, 1], random_state=0).to_csv("t.csv", index=False)
    columns = '[columns]\nresponse = "response"\nstimulus = "stimulus"'
    Path("s.toml").write_text(
        f'[files]\npaths = ["t.csv"]\n{columns}\n[analysis]\ncommand = "curves"\nordered = {value}'
    )
    assert (main(["run", "s.toml"]) == 0) == is_ordered
    assert ("a choice has two responses" in capsys.readouterr().err) != is_ordered
