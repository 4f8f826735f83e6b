"""`cuewise regress`, and the formulas that it refuses."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cuewise import BayesianLogisticClassifier
from cuewise.cli import main

FORMULA = "response ~ stim.level * cue + (1 | who)"


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"stim.level": rng.integers(-3, 4, 300), "cue": rng.choice(["far", "near"], 300)})
    table["who"] = np.arange(300) % 6
    table["response"] = np.where(table["stim.level"] + rng.logistic(size=300) > 0, "yes", "no")
    table.to_csv("t.csv", index=False)
    return table


def regress(formula, flags="", file="t.csv"):
    return main(["regress", file, "--formula", formula, "--seed", "0", *shlex.split(flags)])


@pytest.mark.slow
def test_the_command_gives_the_library_s_tables_and_repeats_them(trials):
    flags = "--threshold stim.level --level 0.5 jnd --by cue --compare 'response ~ cue' --cv 3 --groups who --out first"
    assert regress(FORMULA, flags) == 0
    model = BayesianLogisticClassifier(formula=FORMULA, random_state=0).fit(trials)
    expected = model.thresholds(trials, "stim.level", [0.5, "jnd"], by="cue")
    np.testing.assert_allclose(pd.read_csv("first/thresholds.csv").threshold, expected.threshold)
    np.testing.assert_allclose(
        pd.read_csv("first/comparisons.csv").estimate[1], model.comparisons(trials, "cue").estimate
    )
    assert pd.read_csv("first/models.csv").verdict.tolist() == ["best", "worse"]

    assert main(["repeat", "first/record.json", "--out", "second"]) == 0
    for table in Path("first").glob("*.csv"):
        assert table.read_bytes() == Path("second", table.name).read_bytes()


def test_an_untidy_file_gives_the_same_answer_and_counts_what_it_lacks(trials, capsys):
    untidy = trials.assign(cue=np.where(trials.who == 1, trials.cue.str.upper(), trials.cue))
    untidy = pd.concat([untidy, trials[:2].assign(response="timeout"), trials[:1].assign(cue=None)])
    untidy.rename(columns=str.title).to_csv("untidy.csv", index=False, sep=";")
    assert regress("response ~ .") == 0
    clean = capsys.readouterr().out
    assert regress("response ~ stim.level + cue + who", "--missed timeout", "untidy.csv") == 0
    found = capsys.readouterr().out
    assert found.split("\n\n")[0] == clean.split("\n\n")[0]
    assert "1 (cue is blank); 2 (no response)" in found


@pytest.mark.parametrize(
    ("column", "code", "formula", "words"),
    [
        ("response", "NA", "response ~ C(cue, contr.sum)", "30 (no response)"),
        ("response", "NA", "response == 'yes' ~ cue", "30 (no response)"),
        ("response", "None", "response ~ cue", "--missed None"),
        ("response", "x", "response ~ cue", "--missed x"),
        ("cue", "NA", "response ~ cue", "--recode cue:NA="),
        ("cue", "far", "response ~ I(cue == 'naer')", "which no row has"),
        ("cue", "far", "response ~ sign(stim.level)", "stim.level (3 - (-3)) changes P(yes) by 0."),
    ],
)
def test_codes_and_slips_are_not_fitted_silently(trials, capsys, column, code, formula, words):
    trials.loc[::10, column] = code
    trials.to_csv("t.csv", index=False)
    regress(formula)
    assert words in " ".join("".join(capsys.readouterr()).split())


def test_a_label_can_be_blanked(trials, capsys):
    trials.assign(cue=trials.cue.mask(trials.index < 3, "NA")).to_csv("t.csv", index=False)
    assert regress("response ~ cue", "--recode cue:NA=") == 0
    assert "3 (cue is blank)" in capsys.readouterr().out


def test_the_positive_response_can_be_chosen(trials, capsys):
    assert regress("response ~ stim.level", "--positive No") == 0
    assert "changes P(no) by −0.1" in capsys.readouterr().out


@pytest.mark.parametrize(
    "formula",
    [
        "response ~ I(open('made', 'w'))",
        "response ~ {__import__('os').mkdir('made')}",
        "response ~ np.save('made', who)",
        "response ~ I(who.tofile('made'))",
        "response ~ (I(open('made', 'w')) | who)",
        "response ~ offset(open('made', 'w'))",
        "cbind(who, open('made', 'w')) ~ 1",
        "who | trials(open('made', 'w')) ~ 1",
        "response ~ I([open('made', 'w') for x in who])",
        "response ~ I(cue == \"}+{open('made', 'w')}+{\")",
        "response ~ I(who + 9**9**9**9)",
        "response ~ I('a' * 99999999999)",
        "response ~ I(c(1) * 99999999999)",
        "response ~ poly(who, 99999999)",
        "response ~ bs(who, df=10**9)",
        "response ~ (cue + who + stim.level)**99",
        "response ~ " + "I(" * 40 + "who" + ")" * 40,
        "response ~ " + "who + " * 200 + "cue",
        "response ~ C(who):C(stim.level):cue:C(who + stim.level):C(-who)",
        "response ~ (C(who):C(stim.level):cue | who)",
        "~ who",
    ],
)
def test_a_formula_from_a_flag_never_runs_as_code(trials, formula, capsys):
    assert regress(formula) != 0
    assert "error: --formula" in capsys.readouterr().err
    assert not list(Path().glob("made*"))


@pytest.mark.slow
def test_nor_does_one_from_a_study_a_record_or_a_rival(trials, capsys):
    code = "response ~ I(open('made', 'w'))"
    study = '[files]\npaths = ["t.csv"]\n[analysis]\ncommand = "regress"\nformula = "{}"\n'
    Path("study.toml").write_text(study.format("response ~ cue"))
    assert main(["run", "study.toml"]) == 0
    record = json.loads(Path("study-results/record.json").read_text())
    record["options"]["formula"] = code
    Path("study-results/record.json").write_text(json.dumps(record))
    Path("bad.toml").write_text(study.format(code))
    capsys.readouterr()
    for status in (
        main(["run", "bad.toml"]),
        main(["repeat", "study-results"]),
        regress(FORMULA, f'--compare "{code}"'),
    ):
        assert status != 0
    assert capsys.readouterr().err.count("cannot have") == 3
    assert not Path("made").exists()
