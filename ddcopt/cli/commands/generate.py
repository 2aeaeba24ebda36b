"""`ddcopt generate`."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import ddcopt
from ddcopt.cli.import_options import pairs
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, show_table
from ddcopt.errors import InputError


def register(app: typer.Typer) -> None:
    """Add the `generate` command to the program."""
    app.command()(generate)


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, show_default=False)


def generate(
    family: Annotated[str, typer.Argument(metavar="FAMILY", help="dredbox, risa, cxl, servers or planted.")],
    out: Annotated[Path | None, _option("FILE", "Where to write the instance.")] = None,
    jobs: Annotated[int | None, _option("N", "Jobs; by default the paper's number.")] = None,
    racks: Annotated[int | None, _option("N", "Racks; by default the paper's number.")] = None,
    seed: Annotated[int | None, _option("N", "Seed of all random draws; 0 by default.")] = None,
    batch: Annotated[
        bool,
        typer.Option("--batch", help="Release all jobs at 0, on a data centre so small that they queue."),
    ] = False,
    load: Annotated[
        float | None, _option("X", "Size the data centre so that peak demand is X times its capacity.")
    ] = None,
    rack_type: Annotated[
        int | None, _option("1|2|3", "dredbox: kinds cycle over racks, boxes or bricks.")
    ] = None,
    request: Annotated[str | None, _option("TYPE", "dredbox, risa, servers: a to f, or d-bc.")] = None,
    workload: Annotated[str | None, _option("NAME", "cxl: ai, big-data, graph or mixed.")] = None,
    datacenter: Annotated[str | None, _option("PRESET|FILE", "Put the jobs on another data centre.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any other parameter; may be repeated."),
    ] = None,
    show_parameters: Annotated[
        bool, typer.Option("--parameters", help="List the family's parameters and their defaults.")
    ] = False,
) -> None:
    """Make a seeded instance after one of the papers, or one whose optimum is known."""
    from ddcopt import generators

    if show_parameters:
        listed = generators.parameters(family, datacenter)
        rows = [
            (name, "" if default is None else json.dumps(default), text) for name, default, text in listed
        ]
        show_table(["parameter", "default", "meaning"], rows, text_columns=3)
        return
    if out is None:
        raise InputError("say where to write the instance, with --out FILE")
    require_writable(out, inputs=[datacenter] if datacenter else [])
    options: dict[str, Any] = {
        "jobs": jobs,
        "racks": racks,
        "seed": seed,
        "batch": batch or None,
        "load": load,
    }
    options |= {"rack_type": rack_type, "request": request, "workload": workload, "datacenter": datacenter}
    chosen: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name, value in parse_settings(settings or []).items():
        if name in chosen or name == "family":
            raise InputError(f"--set {name}: it is given twice")
        chosen[name] = value
    if datacenter is not None and datacenter.lower() not in generators.PRESETS:
        from ddcopt.datacenters import load_datacenter

        chosen["datacenter"] = load_datacenter(datacenter)
    instance = ddcopt.generate(family, **chosen)
    instance.write(out)
    reached = f", load {instance.meta['load']:.2f}" if "load" in instance.meta else ""
    say(f"{out}: {len(instance.jobs):,} jobs on {len(instance.datacenter.pools):,} pools{reached}")


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """NAME=VALUE, where a value is a number, true or false, a list with commas, or else text."""
    parsed = pairs("--set", settings, spelling=lambda name: name.lower().replace("-", "_"))
    return {name: text if name == "name" else _value(text) for name, text in parsed.items()}


def _value(text: str) -> Any:
    numbers = re.sub(r"(?<!\d)\.(?=\d)", "0.", text)  # JSON has no .5
    for spelling in (numbers.lower(), f"[{numbers}]"):
        with suppress(ValueError, RecursionError):
            return json.loads(spelling)
    return text
