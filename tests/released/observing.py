"""What a program written against a release can see, as plain data.

To record a new release, put its files in `tests/released/vX.Y.Z/files` and run, with that release installed:

    python tests/released/observing.py tests/released/vX.Y.Z

Never record an old release again.
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd
import pydantic
import typer

import ddcopt
from ddcopt.cli.app import build_app, main

PACKAGES = ["", ".formats", ".generators", ".heuristics", ".reports", ".simulation", ".studies"]
IMPORTED_BY_THE_MODELS = ["ddcopt.exact.multimode.MultiMode"]
REQUIRED = "<required>"

COMMAND_LINES = [
    "--version",
    "no-such-command",
    "solve instance.json --method risa --out new.json",
    "solve instance.json --method my_policy.py:place",
    "solve instance.json --method risa --start result.json",
    "solve instance.json --method no-such-method",
    "solve missing.json",
    "solve infeasible.json --method ff",
    "check instance.json result.json",
    "check instance.json claims-optimal.json",
    "check instance.json wrong-makespan.json",
    "check instance.json four-racks.toml",
    "bound infeasible.json",
    "export infeasible.json --out model.lp",
    "describe four-racks.toml",
    "describe infeasible.json",
    "explain infeasible.json",
    "compare infeasible.json --methods ff",
    "compare instance.json --methods no-such-method",
    "compare cxl-small --methods ff,risa --csv compare.csv",
    "compare cxl-small --methods ff --objective blocking --time-limit 1 --csv blocking.csv",
    "simulate instance.json --jobs-csv jobs.csv --series-csv series.csv",
    "instances small --csv instances.csv",
    "bench cxl-small --methods ff --out new-study",
]


def public_names():
    """Every exported name, and every public member of an exported class, with its parameters."""
    paths = list(IMPORTED_BY_THE_MODELS)
    for package in PACKAGES:
        paths += [f"ddcopt{package}.{name}" for name in importlib.import_module(f"ddcopt{package}").__all__]
    names = {}
    for path in sorted(paths):
        module, _, name = path.rpartition(".")
        value = getattr(importlib.import_module(module), name)
        names[path] = _parameters(value)
        if inspect.isclass(value):
            for member in _members(value):
                names[f"{path}.{member}"] = _parameters(getattr(value, member, None))
            for base in value.__mro__[1:-1]:
                if issubclass(base, BaseException):
                    names[f"{path} is a {base.__name__}"] = None
    return names


def _members(cls):
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("ddcopt"):
            names |= {*vars(base), *inspect.get_annotations(base)}
    return sorted(n for n in names if n == "__call__" or not n.startswith(("_", "model_")))


def _parameters(value):
    if inspect.isclass(value) and issubclass(value, pydantic.BaseModel):
        return [
            [name, "KEYWORD_ONLY", REQUIRED if field.is_required() else _plain(field.default)]
            for name, field in value.model_fields.items()
        ]
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException | enum.Enum)):
        return None
    return [
        [p.name, p.kind.name, REQUIRED if p.default is p.empty else _plain(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def _plain(default):
    if isinstance(default, enum.Enum):
        return default.value
    if default is None or isinstance(default, bool | int | float | str):
        return default
    if isinstance(default, tuple | list) or dataclasses.is_dataclass(default):
        return repr(default)
    return "<an object>"


def commands(command=None, path="ddcopt"):
    """Every command with its arguments, in their order, and its flags, in the form of parameters."""
    command = command or typer.main.get_command(build_app())
    found = {path: []}
    for parameter in command.params:
        default = REQUIRED if parameter.required else _plain(parameter.default)
        if parameter.param_type_name == "argument":
            found[path].append([f"argument {len(found[path]) + 1}", "POSITIONAL_ONLY", default])
    for parameter in command.params:
        default = REQUIRED if parameter.required else _plain(parameter.default)
        if parameter.param_type_name == "option":
            found[path] += [
                [flag, "KEYWORD_ONLY", default] for flag in parameter.opts + parameter.secondary_opts
            ]
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{path} {name}")
    return found


def exit_status(line):
    """The exit status of a command line, run in a copy of the release's files."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(line.split())
        except SystemExit as stop:
            return stop.code or 0


def columns():
    """The columns of the library's tables, and of the CSV files that COMMAND_LINES have written."""
    instance = ddcopt.load("instance.json")
    description = ddcopt.describe(instance)
    explanation = ddcopt.explain(instance, method="ff", time_limit=1)
    simulation = ddcopt.simulate(instance)
    tables = {
        "compare": ddcopt.compare("cxl-small", ["ff"]),
        "bound": ddcopt.bound(instance, time_limit=0.2),
        "read_study": ddcopt.studies.read_study("study"),
        "list_instances": ddcopt.studies.list_instances("small"),
        "Result.to_frame": ddcopt.read_result("result.json").to_frame(),
        "Simulation.to_frame": simulation.to_frame(),
        "Simulation.time_series": simulation.time_series(),
        "AdmissionResult.to_frame": ddcopt.studies.best_admission(instance, time_limit=1).to_frame(),
        "Description.hardware": description.hardware,
        "Description.load": description.load,
        "Description.options": description.options,
        "Explanation.binding": explanation.binding,
        "Explanation.gains": explanation.gains,
    }
    for path in [*sorted(Path().glob("*.csv")), Path("new-study/results.csv")]:
        tables[path.as_posix()] = pd.read_csv(path)
    return {name: list(table.columns) for name, table in tables.items()}


def figures():
    """What the release's files say when they are opened."""
    instance = ddcopt.load("instance.json")
    result = ddcopt.read_result("result.json")
    with mock.patch("ddcopt.catalog.LIBRARY", Path("library").resolve()):
        record = ddcopt.studies.best_known(instance)
    study = ddcopt.studies.read_study("study")
    pools = ddcopt.load_datacenter("four-racks.toml").pools
    own_policy = ddcopt.solve(instance, "my_policy.py:place")
    return {
        "instance": [instance.name, len(instance.jobs), own_policy.digest],
        "result": [result.status, result.makespan, result.lower_bound, result.certificate["bound"]],
        "violations of the result": [str(violation) for violation in ddcopt.check(instance, result)],
        "record": [record.status, record.makespan, record.lower_bound],
        "violations of the record": [str(violation) for violation in ddcopt.check(instance, record)],
        "data centre": [f"{pool.name} {pool.kind} {float(pool.capacity)}" for pool in pools],
        "policy": [
            f"{row.job} {row.start} {row.end} {sorted(row.pools.items())}" for row in own_policy.schedule
        ],
        "study": study[["instance", "method", "status", "makespan", "gap_min", "gap_max", "inter_rack"]]
        .to_csv(index=False, float_format="%.6f")
        .splitlines(),
    }


def record(release):
    """Write what the installed ddcopt shows into the folder of a release."""
    seen = {"names": public_names(), "commands": commands()}
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(release / "files", scratch, dirs_exist_ok=True)
        with contextlib.chdir(scratch):
            seen["figures"] = figures()
            seen["exits"] = {line: exit_status(line) for line in COMMAND_LINES}
            seen["columns"] = columns()
    for part, entries in seen.items():
        lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        (release / f"{part}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
