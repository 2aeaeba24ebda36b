"""A program written against a release keeps working, and the files that a release wrote keep their meaning.

Additions are allowed. Never edit the folders beside this file; `observing.py` says how to add one.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.released import observing


def releases_with(part):
    folders = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{part}.json"))
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name)


# Deliberate breaks, each with its upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {
    "ddcopt.reports.report: the default of out went from 'report.html' to None",
    "ddcopt report: the default of --out went from '<an object>' to None",
    "ddcopt frontier: the default of --plot went from '<an object>' to None",
}
REMOVED_MODULES = ("ddcopt.studies.papers.", "ddcopt.studies.worst_cases.")
ONLY_RETURNED = {"ddcopt.UserModel"}  # by `build_model`; no program calls its constructor
CHANGED_EXITS = {"solve instance.json --method risa --start result.json": 2}


def recorded(release, part):
    return json.loads((release / f"{part}.json").read_text())


@pytest.fixture
def files(release, tmp_path, monkeypatch):
    shutil.copytree(release / "files", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def breaks(then, now):
    """Every way in which a call that worked then fails now, or means something else."""
    for name, parameters in then.items():
        if name not in now:
            yield f"{name} is gone"
        elif parameters is not None:
            yield from (f"{name}: {fault}" for fault in changed_parameters(parameters, now[name] or []))


def changed_parameters(then, now):
    current = {name: (kind, default) for name, kind, default in now}
    positions = [name for name, kind, _ in now if kind.startswith("POSITIONAL")]
    for position, (name, kind, default) in enumerate(then):
        if name not in current:
            yield f"{name} is gone"
            continue
        new_kind, new_default = current.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} became {new_kind}"
        if kind.startswith("POSITIONAL") and positions[position : position + 1] != [name]:
            yield f"{name} moved"
        if default not in (observing.REQUIRED, new_default):
            yield f"the default of {name} went from {default!r} to {new_default!r}"
    for name, (kind, default) in current.items():
        if default == observing.REQUIRED and not kind.startswith("VAR"):
            yield f"{name} is new and required"


@releases_with("names")
def test_names_and_parameters(release):
    promised = {
        name: None if name in ONLY_RETURNED else parameters
        for name, parameters in recorded(release, "names").items()
        if not name.startswith(REMOVED_MODULES)
    }
    assert len(promised) > 200
    assert set(breaks(promised, observing.public_names())) <= CHANGED_DEFAULTS


@releases_with("commands")
def test_commands_and_flags(release):
    assert set(breaks(recorded(release, "commands"), observing.commands())) <= CHANGED_DEFAULTS


@releases_with("names")
def test_a_break_is_noticed(release):
    then = {"solve": recorded(release, "names")["ddcopt.solve"]}
    first, second, *rest = then["solve"]
    assert not list(breaks(then, {"solve": [*then["solve"], ["new", "KEYWORD_ONLY", None]]}))
    for changed in (
        [first, second],
        [second, first, *rest],
        [first, [*second[:2], "another default"], *rest],
        [*then["solve"], ["new", "KEYWORD_ONLY", observing.REQUIRED]],
    ):
        assert list(breaks(then, {"solve": changed}))


@releases_with("exits")
def test_exit_statuses_and_columns(release, files):
    exits = recorded(release, "exits") | CHANGED_EXITS
    assert {line: observing.exit_status(line) for line in exits} == exits
    now = observing.columns()
    for table, columns in recorded(release, "columns").items():
        assert [column for column in now[table] if column in columns] == columns, table


@releases_with("figures")
def test_files_give_the_same_figures(release, files):
    then, now = recorded(release, "figures"), observing.figures()
    assert {name: now[name] for name in then} == then
