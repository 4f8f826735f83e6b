"""A program written against a release keeps working: nothing that it could name has gone or changed."""

import contextlib
import json
from pathlib import Path

import pytest
import release

from cuewise.cli import main

SURFACES = sorted(Path(__file__).parents[1].glob("fixtures/*/surface.json"))
pytestmark = [
    pytest.mark.filterwarnings(
        "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Pareto k", "ignore:The Laplace"
    ),  # of 30 draws
    pytest.mark.parametrize("path", SURFACES, ids=lambda path: path.parent.name),
]


def released(path, section):
    return json.loads(path.read_text())[section]


def broken_calls(old, new):
    """Say which calls of the old signature the new one would refuse or read differently."""
    old_names, positional = {name for name, *_ in old}, [entry for entry in old if entry[1].startswith("POSITIONAL")]
    required = {name for name, _, default in old if default is None}  # which may gain a default
    new = [[name, kind, None if name in required else default] for name, kind, default in new]
    faults = [f"{entry} went or changed" for entry in old if entry not in new]
    faults += ["positions changed"] * (new[: len(positional)] != positional)
    return faults + [
        f"{name} is new and required"
        for name, kind, default in new
        if name not in old_names and default is None and not kind.startswith("VAR")
    ]


def test_names_parameters_positions_and_defaults(path):
    now = {name: release.parameters(value) for name, value in release.public_objects()}
    found = {
        name: broken_calls(old, now[name]) if name in now else "gone" for name, old in released(path, "names").items()
    }
    assert {name: faults for name, faults in found.items() if faults} == {}


def test_the_check_of_signatures_sees_each_kind_of_break(path):
    old = released(path, "names")["cuewise.CueCombiner.predict"]
    self, rows, flag = old
    assert not broken_calls(old, [*old, ["new", "KEYWORD_ONLY", "None"]])
    for new in (
        [self, rows],
        [self, flag, rows],
        [self, rows, [*flag[:2], "True"]],
        [self, rows, [flag[0], "KEYWORD_ONLY", flag[2]]],
        [*old, ["new", "KEYWORD_ONLY", None]],
    ):
        assert broken_calls(old, new)


def test_flags(path):
    before, now = released(path, "flags"), release.flags()
    for name, old in before.items():
        new = now[name]
        assert (new["dest"], new["nargs"]) == (old["dest"], old["nargs"]), name
        assert new["choices"] is None or (old["choices"] and set(old["choices"]) <= set(new["choices"])), name
    commands, required = {name.split()[0] for name in before}, {name for name in before if before[name]["required"]}
    assert {name for name in now if now[name]["required"] and name.split()[0] in commands} <= required


def test_table_columns_keep_their_places_and_objects_their_attributes(path):
    made = release.one_of_each()
    now = release.columns(made)
    for name, old in released(path, "columns").items():
        if name.endswith(("attributes", "options", "stats_")):
            assert set(old) <= set(now[name]), name
        else:
            assert now[name][: len(old)] == old, name


@pytest.mark.slow
@pytest.mark.parametrize("command", [*release.RUNS, "demo"])
def test_output_files(path, command, tmp_path):
    with contextlib.chdir(path.parent):
        assert main([*release.RUNS.get(command, command).split(), "--seed", "1", "--out", str(tmp_path)]) == 0
    now = release.files_in(tmp_path)
    for name, old in released(path, "outputs")[command].items():
        assert now[name][: len(old)] == old, name
