"""`ddcopt describe`."""

from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.options import DatacenterOption, InstanceArgument
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, show_table

_HARDWARE_SHOWN = 40
_JOBS_SHOWN = 5


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(describe)


def describe(
    instance: InstanceArgument,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the data centre's tree (.png, .pdf or .svg).")
    ] = None,
    datacenter: DatacenterOption = None,
) -> None:
    """Show an instance's hardware, load and likely bottleneck, without scheduling it.

    INSTANCE may also be a data centre alone: a TOML file or a preset.
    """
    from ddcopt.datacenters import datacenter_file, load_on

    require_writable(plot, inputs=[datacenter_file(instance), datacenter_file(datacenter)])
    if plot is not None:
        from ddcopt.reports.style import figure_format

        figure_format(plot)
    loaded = load_on(_instance_or_hardware(instance), datacenter)
    found = ddcopt.describe(loaded)
    say(found.summary)
    say()
    say("Hardware")
    hardware = found.hardware[["node", "each", "total", "uplink", "details", "count"]].head(_HARDWARE_SHOWN)
    show_table(["count", *hardware.columns[:-1]], ((r[-1], *r[:-1]) for r in hardware.values), text_columns=6)
    if len(found.hardware) > _HARDWARE_SHOWN:
        say(f"and {len(found.hardware) - _HARDWARE_SHOWN:,} more types of node")
    if loaded.jobs:
        _show_load_and_options(found)
    if plot is not None:
        ddcopt.reports.plot_datacenter(loaded, plot, title=loaded.name)
        say(f"wrote {plot}")
    if found.infeasible:
        raise typer.Exit(1)


def _instance_or_hardware(source: str) -> "ddcopt.Instance":
    from ddcopt.datacenters import datacenter_file
    from ddcopt.formats.reading import name_after

    is_preset = source.partition(":")[0] in ddcopt.generators.PRESETS and not Path(source).is_file()
    if is_preset or datacenter_file(source).lower().endswith(".toml"):
        name = source if is_preset else name_after(datacenter_file(source))
        return ddcopt.Instance(name=name, datacenter=ddcopt.load_datacenter(source))
    return ddcopt.load(source)


def _show_load_and_options(found: "ddcopt.studies.Description") -> None:
    say()
    say("Offered load, if no job waited and each took the least that it can")
    show_table(
        ["resource", "capacity", "jobs", "peak", "mean", "busy until"],
        (
            (name, f"{capacity:,.15g}", f"{jobs:,}", f"{peak:.0%}", f"{mean:.0%}", f"{until:,}")
            for name, capacity, jobs, peak, mean, until in found.load.itertuples(index=False)
        ),
    )
    if found.weights:
        say()
        say("What limits the makespan, by the prices of the area LP")
        show_table(["resource", "weight"], ((name, f"{part:.0%}") for name, part in found.weights.items()))
    say()
    say("Jobs with the fewest options")
    show_table(
        ["job", "remote shares", "placements"],
        (
            (job, shares + " ..." * (not counted), f"{'at least ' * (not counted)}{count:,}")
            for job, count, counted, shares in found.options.head(_JOBS_SHOWN).itertuples(index=False)
        ),
        text_columns=2,
    )
    say()
    say(found.bottleneck)
    for cause in list(found.infeasible.values())[: 2 * _JOBS_SHOWN]:
        say(f"  {cause}")
