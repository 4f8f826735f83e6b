"""A program that follows a release's manual keeps working: its samples run, and no documented name has gone.

Defaults are free to improve, and the changelog says when they do.
"""

import contextlib
import dataclasses
import json
from pathlib import Path

import pytest
import release

from cuewise.cli import main

SURFACES = sorted(Path(__file__).parents[1].glob("fixtures/*/surface.json"))
each_release = pytest.mark.parametrize("path", SURFACES, ids=lambda path: path.parent.name)


def released(path, section):
    return json.loads(path.read_text())[section]


def broken_calls(old, new):
    """Say which calls of the old signature the new one would refuse or read differently."""
    old_kinds, new_kinds = ([(name, kind) for name, kind, _ in signature] for signature in (old, new))
    faults = [f"{name} went or changed" for name, kind in old_kinds if (name, kind) not in new_kinds]
    positional = [(name, kind) for name, kind in old_kinds if kind.startswith("POSITIONAL")]
    if new_kinds[: len(positional)] != positional:
        faults.append("positions changed")
    was_required = {name for name, _, default in old if default is None}
    for name, kind, default in new:
        if default is None and not kind.startswith("VAR") and name not in was_required:
            faults.append(f"{name} is newly required")
    return faults


@each_release
def test_names_parameters_and_positions(path):
    objects = dict(release.public_objects())
    faults = {}
    for name, old in released(path, "names").items():
        if name not in objects:
            faults[name] = "gone"
        elif not dataclasses.is_dataclass(objects[name]):  # the manual never builds a result by hand
            faults[name] = broken_calls(old, release.parameters(objects[name]))
    assert {name: found for name, found in faults.items() if found} == {}


@each_release
def test_the_check_of_signatures_sees_each_kind_of_break(path):
    old = released(path, "names")["cuewise.CueCombiner.predict"]
    self, rows, flag = old
    assert not broken_calls(old, [*old, ["new", "KEYWORD_ONLY", "None"]])
    assert not broken_calls(old, [self, rows, [*flag[:2], "True"]])
    for new in (
        [self, rows],
        [self, flag, rows],
        [self, rows, [*flag[:2], None]],
        [self, rows, [flag[0], "KEYWORD_ONLY", flag[2]]],
        [*old, ["new", "KEYWORD_ONLY", None]],
    ):
        assert broken_calls(old, new)


@each_release
def test_flags(path):
    before, now = released(path, "flags"), release.flags()
    for name, old in before.items():
        new = now[name]
        assert (new["dest"], new["nargs"]) == (old["dest"], old["nargs"]), name
        assert new["choices"] is None or (old["choices"] and set(old["choices"]) <= set(new["choices"])), name
    commands, required = {name.split()[0] for name in before}, {name for name in before if before[name]["required"]}
    assert {name for name in now if now[name]["required"] and name.split()[0] in commands} <= required


@each_release
@pytest.mark.filterwarnings(*release.WARNINGS_OF_SHORT_FITS)
def test_table_columns_keep_their_places_and_objects_their_attributes(path):
    made = release.one_of_each()
    now = release.columns(made)
    for name, old in released(path, "columns").items():
        if name.endswith(("attributes", "options", "stats_")):
            assert set(old) <= set(now[name]), name
        else:
            assert now[name][: len(old)] == release.renamed(name.rpartition(".")[2], old), name


@pytest.mark.slow
@pytest.mark.parametrize("command", [*release.RUNS, "demo"])
def test_output_files(command, tmp_path):
    with contextlib.chdir(max(SURFACES, key=lambda path: len(released(path, "outputs"))).parent):
        assert main([*release.RUNS.get(command, command).split(), "--seed", "1", "--out", str(tmp_path)]) == 0
    now = release.files_in(tmp_path)
    for path in SURFACES:
        for name, old in released(path, "outputs").get(command, {}).items():
            assert now[name][: len(old)] == release.renamed(Path(name).stem.removeprefix("models-"), old), name
