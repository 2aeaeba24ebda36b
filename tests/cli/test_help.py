import re
import shlex

import pytest
import typer

from ddcopt.cli.app import build_app
from ddcopt.cli.help import EXAMPLES, EXAMPLES_BY_JOB


def commands_below(group, words=()):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join([*words, name]), command
        yield from commands_below(command, [*words, name])


COMMANDS = dict(commands_below(typer.main.get_command(build_app())))


def test_every_command_has_a_group_and_an_example():
    assert set(COMMANDS) == set(EXAMPLES), "add it to EXAMPLES_BY_JOB in ddcopt/cli/help.py"


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_fits_its_command(name):
    words = shlex.split(EXAMPLES[name])
    assert EXAMPLES[name].startswith(f"ddcopt {name}")
    length = 3 if words[1] == "import" else 2
    COMMANDS[" ".join(words[1:length])].make_context(name, words[length:])  # raises on a wrong option


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_narrow_terminal_shows_the_whole_example_and_every_option_but_no_type(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "60")
    shown = cli(*name.split(), "--help").out
    assert f"\n  {EXAMPLES[name]}\n" in shown
    assert not re.search(r"<(bool|str|int|float|path|list)|…", shown)
    for parameter in COMMANDS[name].params:
        assert parameter.metavar if parameter.param_type_name == "argument" else parameter.opts[0] in shown


def test_the_commands_stand_under_their_jobs(cli):
    shown = cli("--help").out
    for job, examples in EXAMPLES_BY_JOB.items():
        if job != "Sources":
            section = shown.partition(f"\n{job}:\n")[2].partition("\n\n")[0]
            assert re.findall(r"^  (\S+)", section, re.MULTILINE) == list(examples)


@pytest.mark.parametrize("words", [[], ["import"]])
def test_a_group_without_a_command_shows_its_help(cli, words):
    assert cli(*words) == (2, cli(*words, "--help").out, "")
