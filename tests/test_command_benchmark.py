"""benchmarks/commands.py must cover every command and every objective. Nothing is timed here."""

from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

from ddcopt.cli.app import build_app
from ddcopt.objectives import OBJECTIVES

REFUSED = {"bound": {"blocking"}, "export": {"blocking"}, "frontier": {"blocking", "makespan"}}


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("commands")


def commands():
    found = dict(get_command(build_app()).commands)
    sources = found.pop("import").commands
    return found | {f"import {name}": source for name, source in sources.items()}


def test_every_command_has_an_entry_for_each_of_its_objectives(benchmark):
    listed = defaultdict(set)
    for entry in benchmark.entries(Path()):
        listed[entry.command].add(entry.objective)
    expected = {
        name: OBJECTIVES.keys() - REFUSED.get(name, ())
        if any(parameter.name == "objective" for parameter in command.params)
        else {""}
        for name, command in commands().items()
    }
    assert listed == expected


def test_every_command_takes_the_options_of_its_entries(benchmark):
    known = commands()
    for entry in benchmark.entries(Path()):
        for gangs in entry.gangs:
            words = benchmark.words_of("", entry.call(gangs, entry.sizes[0]))
            known[entry.command].make_context(entry.command, words)  # raises for an unknown option
