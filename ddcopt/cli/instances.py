"""The commands that list, make and describe instances, and that keep the library's records."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import ddcopt
from ddcopt.cli.options import (
    CSV,
    DATACENTER,
    FIGURE_SIZE,
    INSTANCE,
    argument,
    figure_options,
    flag,
    given,
    integer,
    option,
    output,
    pairs,
    passes_on,
)
from ddcopt.cli.outputs import require_writable, save
from ddcopt.cli.terminal import say, say_each, show_frame, show_table
from ddcopt.errors import InputError
from ddcopt.files import write_text

_NODE_TYPES_SHOWN = 40
_JOBS_SHOWN = 5
_INFEASIBLE_JOBS_SHOWN = 10


def instances(
    suite: str = argument("SUITE", "List this suite alone.", "all"), csv: Path | None = CSV
) -> None:
    """List the bundled instances and suites, with the best known makespans and bounds.

    Example:
    ddcopt instances small
    """
    from ddcopt.catalog import suites
    from ddcopt.files import write_csv

    require_writable(csv)
    table = ddcopt.studies.list_instances(suite)
    cells = table.astype(object).fillna("-")
    cells["optimum"] = [
        "proven" if row.best_known == row.lower_bound != "-" else "open" for row in cells.itertuples()
    ]
    show_frame(cells.rename(columns=lambda name: name.replace("_", " ")), text_columns=2)
    say()
    for name, members in suites().items():
        if suite in (name, "all"):
            say(f"{name} ({len(members.instances)}): {members.description}")
    if csv:
        save(write_csv, table, csv)


@passes_on(
    jobs=integer("Jobs; by default the paper's number."),
    racks=integer("Racks; by default the paper's number."),
    seed=integer("Seed of all random draws; 0 by default."),
    load=option("X", "Size the data centre so that peak demand is X times its capacity.", kind=float),
    rack_type=option("1|2|3", "dredbox: kinds cycle over racks, boxes or bricks.", kind=int),
    request=option("TYPE", "dredbox, risa, servers: a to f, or d-bc."),
    workload=option("NAME", "cxl: ai, big-data, graph or mixed."),
)
def generate(
    family: str = argument("FAMILY", "dredbox, risa, cxl, servers, training or planted."),
    batch: bool = flag("--batch", "Release all jobs at 0, on a data centre so small that they queue."),
    datacenter: str | None = option("PRESET|FILE", "Put the jobs on another data centre."),
    settings: list[str] | None = option("NAME=VALUE", "Any other parameter; may be repeated.", None, "--set"),
    show_parameters: bool = flag("--parameters", "List the family's parameters and their defaults."),
    out: Path | None = output("Where to write the instance."),
    **options: Any,
) -> None:
    """Make a seeded instance after one of the papers, or one whose optimum is known.

    Example:
    ddcopt generate cxl --jobs 100 --batch --out jobs.json
    """
    if show_parameters:
        listed = ddcopt.generators.parameters(family, datacenter)
        rows = [
            (name, "" if default is None else json.dumps(default), text) for name, default, text in listed
        ]
        show_table(["parameter", "default", "meaning"], rows, text_columns=3)
        return
    if out is None:
        raise InputError("say where to write the instance, with --out FILE")
    require_writable(out, inputs=[datacenter])
    chosen = given(dict(options, batch=batch or None, datacenter=datacenter))
    for name, value in parse_settings(settings).items():
        if name in chosen or name == "family":
            raise InputError(f"--set {name}: it is given twice")
        chosen[name] = value
    if datacenter is not None and datacenter.lower() not in ddcopt.generators.PRESETS:
        chosen["datacenter"] = ddcopt.load_datacenter(datacenter)
    instance = ddcopt.generate(family, **chosen)
    instance.write(out)
    reached = f", load {instance.meta['load']:.2f}" if "load" in instance.meta else ""
    say(f"{out}: {len(instance.jobs):,} jobs on {len(instance.datacenter.pools):,} pools{reached}")


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE, where a value is a number, true or false, a list with commas, or else text."""
    parsed = pairs("--set", settings, spelling=lambda name: name.lower().replace("-", "_"))
    return {name: text if name == "name" else _value(text) for name, text in parsed.items()}


def _value(text: str) -> Any:
    numbers = re.sub(r"(?<!\d)\.(?=\d)", "0.", text)  # JSON has no .5
    for spelling in (numbers.lower(), f"[{numbers}]"):
        with suppress(ValueError, RecursionError):
            return json.loads(spelling)
    return text


def describe(
    instance: str = INSTANCE,
    plot: Path | None = output("Save the data centre's tree (.png, .pdf or .svg)."),
    figure_size: str | None = FIGURE_SIZE,
    datacenter: str | None = DATACENTER,
) -> None:
    """Show an instance's hardware, load and likely bottleneck, without scheduling it.

    INSTANCE may also be a data centre alone: a TOML file or a preset.

    Example:
    ddcopt describe cxl-small --plot tree.png
    """
    from ddcopt.datacenters import datacenter_file, load_on

    require_writable(figures=[plot], inputs=map(datacenter_file, (instance, datacenter)))
    looks = figure_options(figure_size)
    loaded = load_on(_instance_or_hardware(instance), datacenter)
    found = ddcopt.describe(loaded)
    say(found.summary, "", "Hardware")
    hardware = found.hardware[["count", "node", "each", "total", "uplink", "details"]]
    show_frame(hardware.head(_NODE_TYPES_SHOWN), text_columns=6)
    if len(hardware) > _NODE_TYPES_SHOWN:
        say(f"and {len(hardware) - _NODE_TYPES_SHOWN:,} more types of node")
    if loaded.jobs:
        _show_load_and_placements(found, any(job.workers > 1 for job in loaded.jobs))
    if plot:
        ddcopt.reports.plot_datacenter(loaded, plot, title=loaded.name, **looks)
        say(f"wrote {plot}")
    if found.infeasible:
        raise SystemExit(1)


def _instance_or_hardware(source: str) -> "ddcopt.Instance":
    from ddcopt.datacenters import datacenter_file
    from ddcopt.formats.reading import name_after

    is_preset = source.partition(":")[0] in ddcopt.generators.PRESETS and not Path(source).is_file()
    if is_preset or datacenter_file(source).lower().endswith(".toml"):
        name = source if is_preset else name_after(datacenter_file(source))
        return ddcopt.Instance(name=name, datacenter=ddcopt.load_datacenter(source))
    return ddcopt.load(source)


def _show_load_and_placements(found: "ddcopt.studies.Description", has_gangs: bool) -> None:
    say("", "Offered load, if no job waited and each took the least that it can")
    show_frame(
        found.load,
        formats={
            "resource": "",
            "capacity": ",.15g",
            "jobs": ",",
            "peak": ".0%",
            "mean": ".0%",
            "busy until": ",",
        },
    )
    if found.weights:
        say("", "What limits the makespan, by the prices of the area LP")
        show_table(["resource", "weight"], ((name, f"{part:.0%}") for name, part in found.weights.items()))
    say("", "Jobs with the fewest options" + ", for one worker" * has_gangs)
    rows = [
        (job, shares, f"{count:,}") if is_exact else (job, f"{shares} ...", f"at least {count:,}")
        for job, count, is_exact, shares in found.options.head(_JOBS_SHOWN).values
    ]
    show_table(["job", "remote shares", "placements"], rows, text_columns=2)
    say("", found.bottleneck)
    say_each("  ", list(found.infeasible.values())[:_INFEASIBLE_JOBS_SHOWN])


def schema(out: Path | None = output("Save it instead of printing it.")) -> None:
    """Print the JSON Schema of an instance file, for editors and other tools.

    Example:
    ddcopt schema --out instance.schema.json
    """
    text = json.dumps(ddcopt.formats.instance_schema(), indent=2)
    if out:
        write_text(out, text + "\n")
    else:
        print(text)


def record(
    sources: list[Path] = argument("RESULT.json|DIR", "Result files, or folders of studies."),
    trust_solver: bool = flag("--trust-solver", "Also take a bound that only a solver vouches for."),
) -> None:
    """Check results on bundled instances, and keep those that beat the library's records.

    Example:
    ddcopt record result.json
    """
    from ddcopt.comparing.library import improve_records

    verdicts = improve_records(sources, trust_solver=trust_solver)
    for verdict in verdicts:
        if verdict.remarks:
            say(f"{verdict.instance}: {verdict.outcome}: {'; '.join(verdict.remarks)}")
    counts = Counter(verdict.outcome for verdict in verdicts)
    say(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no results")
    if counts["rejected"] or counts["skipped"] == len(verdicts):
        raise SystemExit(1)
