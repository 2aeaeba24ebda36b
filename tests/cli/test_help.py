import re
import shlex
import subprocess
import sys

import pytest
import typer

from ddcopt.cli.app import COMMANDS, build_app


def commands_below(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_below(command, [*words, name])
        else:
            yield " ".join([*words, name]), command


BY_NAME = dict(commands_below(typer.main.get_command(build_app())))


@pytest.fixture(autouse=True)
def plain_terminal_of_80_columns(monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 80)
    monkeypatch.setattr("typer.rich_utils.FORCE_TERMINAL", False)


def example(name):
    return BY_NAME[name].help.partition("Example:\n")[2]


@pytest.mark.parametrize("name", BY_NAME)
def test_every_command_ends_its_docstring_with_an_example_that_fits_it(name):
    assert example(name).startswith(f"ddcopt {name}")
    arguments = shlex.split(example(name).removeprefix(f"ddcopt {name}"))
    BY_NAME[name].make_context(name, arguments)  # raises on a wrong option


@pytest.mark.parametrize("name", BY_NAME)
def test_help_shows_the_example_on_one_line_and_every_option_in_full(cli, name):
    shown = cli(*name.split(), "--help").out
    assert example(name) in shown
    assert "…" not in shown
    for parameter in BY_NAME[name].params:
        assert (parameter.metavar if parameter.param_type_name == "argument" else parameter.opts[0]) in shown
    assert shown.count("<bool>") <= 1, "only Typer's own --help may look as if it took a value"


def test_the_commands_stand_under_their_headings(cli):
    shown = cli("--help").out
    for heading, commands in COMMANDS.items():
        section = shown.partition(heading)[2].partition("╰")[0]
        listed = [name for name in re.findall(r"^│ (\S+)", section, re.MULTILINE) if name != "import"]
        assert listed == [command.__name__.replace("_", "-") for command in commands]


@pytest.mark.parametrize("words", [[], ["import"]])
def test_a_group_without_a_command_shows_its_help(cli, words):
    code, out, err = cli(*words)
    assert (code, out.strip(), err) == (2, cli(*words, "--help").out.strip(), "")


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "ddcopt", "solve", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported
    assert not {"pandas", "numpy", "matplotlib", "pyomo", "numba"} & set(imported)
