"""What `--help` shows: the commands grouped by job, and one example of each.

Typer's own layout prints Python's types for values, and wraps or cuts an example so that it cannot be copied.
"""

import inspect
from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# Every command has its place and its example here.
EXAMPLES_BY_JOB = {
    "Get an instance": {
        "instances": "ddcopt instances small",
        "generate": "ddcopt generate cxl --jobs 100 --batch --out jobs.json",
        "import": "ddcopt import table jobs.csv --datacenter cxl --out jobs.json",
        "describe": "ddcopt describe cxl-small --plot tree.png",
    },
    "Solve and verify": {
        "solve": "ddcopt solve cxl-small --time-limit 10 --out result.json",
        "bound": "ddcopt bound cxl-small",
        "check": "ddcopt check cxl-small result.json --strict",
        "confirm": "ddcopt confirm cxl-small result.json --time-limit 600",
        "export": "ddcopt export risa-near-8-1 --method milp-flow --out model.lp",
    },
    "Measure policies": {
        "compare": "ddcopt compare cxl-small --methods risa,score,auto",
        "bench": "ddcopt bench small --methods risa,score --out study",
        "report": "ddcopt report study --out report.html",
        "simulate": "ddcopt simulate cxl-small --policy score --on-block wait",
        "worst-case": "ddcopt worst-case --policy risa --time-limit 10 --out worst.json",
        "reproduce": "ddcopt reproduce risa --quick --out risa-again",
    },
    "Plan hardware": {
        "explain": "ddcopt explain cxl-small --time-limit 10",
        "size": "ddcopt size cxl-small memory --within 5% --step 64GB --time-limit 10",
        "frontier": "ddcopt frontier cxl-small --time-limit 10",
    },
    "Set up and maintain": {
        "compile": "ddcopt compile",
        "schema": "ddcopt schema --out instance.schema.json",
        "record": "ddcopt record result.json",
    },
    "Sources": {
        "import table": "ddcopt import table jobs.csv --datacenter site.toml --out jobs.json",
        "import slurm": "ddcopt import slurm sacct.txt --window 2024-03-01.. --datacenter cxl --out j.json",
        "import swf": "ddcopt import swf log.swf --window 2d..3d --out jobs.json",
        "import alibaba": "ddcopt import alibaba pods.csv --nodes nodes.csv --jobs 100 --out jobs.json",
        "import azure": "ddcopt import azure vmtable.csv --datacenter risa --jobs 500 --out jobs.json",
        "import psplib": "ddcopt import psplib j301_1.sm --out project.json",
        "import solution": "ddcopt import solution cxl-small model.mps model.sol --out result.json",
    },
}
EXAMPLES = {name: example for examples in EXAMPLES_BY_JOB.values() for name, example in examples.items()}
_JOBS = {name: job for job, examples in EXAMPLES_BY_JOB.items() for name in examples}
_WIDEST = 110


class Command(TyperCommand):
    """A command with this module's layout of `--help`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


class Group(TyperGroup):
    """A group of commands with this module's layout of `--help`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:  # Typer would print its own layout or nothing
            typer.echo(ctx.get_help())
            raise typer.Exit(2)
        return super().parse_args(ctx, args)


def use_help_layout(app: typer.Typer) -> None:
    """Give this layout to every command that the application has by now."""
    app.info.cls = Group
    app.info.context_settings = {"max_content_width": _WIDEST}
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        assert group.typer_instance is not None
        use_help_layout(group.typer_instance)


def _write_help(command: Any, context: Any, formatter: Any) -> None:
    words = context.command_path.split()[1:]
    parameters = [parameter for parameter in command.get_params(context) if not parameter.hidden]
    arguments = [parameter for parameter in parameters if parameter.param_type_name == "argument"]
    options = [parameter for parameter in parameters if parameter.param_type_name == "option"]
    operands = ["COMMAND"] if isinstance(command, TyperGroup) else [each.metavar for each in arguments]
    required = [_term(option) for option in options if option.required]
    formatter.write_usage(context.command_path, " ".join([*operands, *required, "[OPTIONS]"]))
    formatter.write_paragraph()
    formatter.write_text(inspect.cleandoc(command.help or ""))
    if " ".join(words) in EXAMPLES:
        formatter.write(f"\nExample:\n  {EXAMPLES[' '.join(words)]}\n")

    sections = _commands_by_job(command, words)
    sections["Arguments"] = [(argument.metavar, argument.help) for argument in arguments if argument.help]
    for option in options:
        panel = getattr(option, "rich_help_panel", None)  # --help itself has none in older versions of Typer
        sections[panel if isinstance(panel, str) else "Options"].append((_term(option), _meaning(option)))
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


def _commands_by_job(group: Any, words: list[str]) -> defaultdict[str, list[tuple[str, str]]]:
    """Each subcommand with the first sentence of its help, in the order of the examples."""
    commands = {" ".join([*words, name]): each for name, each in getattr(group, "commands", {}).items()}
    sections = defaultdict(list)
    for name in dict.fromkeys([*EXAMPLES, *commands]):
        if name in commands:
            summary = commands[name].get_short_help_str(limit=200)
            sections[_JOBS.get(name, "Other commands")].append((commands[name].name, summary))
    return sections


def _term(option: Any) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    return names if option.is_flag else f"{names} {option.metavar or option.name.upper()}"


def _meaning(option: Any) -> str:
    default = option.default
    if option.secondary_opts and default is not None:
        default = (option.opts if default else option.secondary_opts)[0]
    elif option.is_flag or option.required or not option.show_default or default in (None, ""):
        return option.help or ""
    return f"{option.help or ''} Default: {format(default, 'g' if isinstance(default, float) else '')}."
