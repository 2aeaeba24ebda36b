"""How a command declares its arguments and options, and those that several commands share.

An option that the command itself reads is a parameter of its function. One that only the library reads is
declared in `passes_on`, under the library's name for it, and reaches the library in `**options`.
"""

import re
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from typing import Any

import typer

from ddcopt.errors import InputError

Command = Callable[..., None]
REQUIRED = ...  # in the place of a default
NO_VALUE = " "  # the metavar of a flag, beside which Typer would otherwise print <bool>
_IN_AN_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}
_LENGTH = rf"(\d*\.?\d+)({'|'.join(_IN_AN_INCH)})?"
_FIGURE_SIZE = re.compile(rf"{_LENGTH}(?:[x×]{_LENGTH})?")
_LABEL = re.compile(r"((?:[^=(\[]|\(.*?\)|\[.*?\])+)=(.+)")  # a method's name may have = in brackets


def argument(metavar: str, meaning: str, default: Any = REQUIRED) -> Any:
    """A positional argument, which `--help` calls `metavar`."""
    return typer.Argument(default, metavar=metavar, help=meaning)


def option(metavar: str, meaning: str, default: Any = None, *names: str, kind: Any = str) -> Any:
    """An option whose value `--help` calls `metavar`.

    `names` spell it on the command line, by default after its parameter. `kind` is the type of its value,
    which `passes_on` needs if there is no default to take it from.
    """
    declared = typer.Option(default, *names, metavar=metavar, help=meaning)
    declared.kind = kind if default in (None, REQUIRED) else type(default)
    return declared


def integer(meaning: str, default: int | None = None) -> Any:
    """An option whose value is a whole number."""
    return option("N", meaning, default, kind=int)


def output(meaning: str) -> Any:
    """An option that names a file to write."""
    return option("FILE", meaning)


def flag(name: str, meaning: str) -> Any:
    """An option that takes no value, and is off unless it is given."""
    return option(NO_VALUE, meaning, False, name)


def panel(heading: str, **options: Any) -> dict[str, Any]:
    """Options that `--help` shows together, under a heading."""
    for declared in options.values():
        declared.rich_help_panel = heading
    return options


def passes_on(**options: Any) -> Callable[[Command], Command]:
    """A decorator that shows Typer these options in the place of a command's `**options`."""

    def declare(command: Any) -> Any:
        *own, _ = signature(command).parameters.values()
        passed = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=declared.kind)
            for name, declared in options.items()
        ]
        command.__signature__ = Signature(passed + [each.replace(kind=each.KEYWORD_ONLY) for each in own])
        return command

    return declare


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}


def pairs(
    name: str, items: list[str] | None, spelling: Callable[[str], str] = str, form: str = "NAME=VALUE"
) -> dict[str, str]:
    """The values of the repeated option `name`, each of the form NAME=VALUE, by names in one `spelling`."""
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = map(str.strip, item.partition("="))
        if not equals or not key:
            raise InputError(f"{name} {item}: must be {form}")
        if found.setdefault(spelling(key), value) != value:
            raise InputError(f"{name} {key}: it is given twice")
    return found


def figure_options(
    figure_size: str | None,
    label: list[str] | None = None,
    method_order: str | None = None,
    methods: Iterable[str] | None = None,
) -> dict[str, Any]:
    """The keywords of a plot function, from those of FIGURE_SIZE, LABEL and METHOD_ORDER that are given.

    Where the figure's `methods` are known beforehand, any other name is refused.
    """
    from ddcopt.comparing.choices import split_methods

    labels = {}
    for item in label or ():
        if not (match := _LABEL.fullmatch(item)):
            raise InputError(f"--label {item}: must be METHOD=TEXT")
        labels[match[1].strip()] = match[2].strip()
    size = None if figure_size is None else _inches(figure_size)
    order = split_methods(method_order) if method_order else None
    if methods is not None and (labels or order):
        from ddcopt.reports.series import method_series

        method_series(methods, labels, order)
    return given({"size": size, "labels": labels or None, "order": order})


def _inches(text: str) -> Any:
    from ddcopt.reports.style import figure_size

    if not (match := _FIGURE_SIZE.fullmatch("".join(text.lower().split()))):
        raise InputError(f"--figure-size {text}: must be like 3.3, 3.3x2.4 (inches) or 8.5x6cm")
    width, width_unit, height, height_unit = match.groups()
    size = float(width) / _IN_AN_INCH[width_unit or height_unit or "in"]
    if height:
        size = (size, float(height) / _IN_AN_INCH[height_unit or width_unit or "in"])  # type: ignore[assignment]
    try:
        figure_size(size)
    except InputError as error:
        raise InputError(f"--figure-size {text}: {error}") from None
    return size


def queue_options(order: Any = None, queue: Any = None, durations: Any = None) -> dict[str, Any]:
    """The options of a policy's queue with these defaults."""
    return panel(
        "A policy's queue",
        order=option(
            "NAME",
            "own, arrival, longest, shortest, area, smallest-area, wfp3, critical-path, due, random, "
            "or FILE.py:FUNCTION.",
            order,
        ),
        queue=option(
            "NAME",
            "Who may pass a blocked job: greedy (any job), fcfs (none), easy (if that job is not delayed), "
            "conservative (if no job ahead is).",
            queue,
        ),
        durations=option(
            "WHAT",
            "What policies see of a job's work: exact, unknown, or estimated:F (up to F times).",
            durations,
        ),
    )


QUEUE = queue_options("own", "greedy", "exact")
INSTANCE = argument("INSTANCE", "An instance file, or the name of a bundled instance.")
METHODS = option(
    "a,b", "Methods as for solve, such as risa,my_policy.py:place. By default all policies and auto."
)
TIME_LIMIT = option("S", "Wall seconds, model building included.", 60.0)
WORKERS = integer("Threads; by default one for each core.")
SEED = integer("Seed of all random choices.", 0)
SOLVER = option("NAME", "The MILP solver, as Pyomo names it.", "highs")
EFFORT = {"time_limit": TIME_LIMIT, "workers": WORKERS, "seed": SEED}
COLD = flag("--cold", "Run cpsat or a MILP alone: no first schedule, no outside bound.")
OBJECTIVE = option(
    "NAME", "makespan, flow, late, tardiness, slowdown, inter-rack, latency or energy.", "makespan"
)
THEN = option("NAME", "A second objective, among the optima of the first.")
FINISH_BY = option("T", "End by this tick, 90min after the first release, or 5% above the best makespan.")
CSV = output("Save the table.")
FIGURE_SIZE = option("WxH", "A figure's size: 3.3x2.4 (inches), 8.5x6cm, or a width alone.")
LABEL = option("METHOD=TEXT", "What figures call a method; repeatable.", kind=list[str])
METHOD_ORDER = option("a,b", "The methods that come first in figures.")
_HARDWARE = "a TOML or JSON file, or a preset. Set values as in rack.toml:rack.host.count=16."
DATACENTER = option("DC", f"Run the jobs on other hardware: {_HARDWARE}")
DATACENTERS = option("DC", f"Run the jobs on each of these instead: {_HARDWARE}", kind=list[str])
