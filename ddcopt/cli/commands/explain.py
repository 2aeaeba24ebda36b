"""`ddcopt explain`."""

from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.options import DatacenterOption, InstanceArgument, Seed, Workers
from ddcopt.cli.terminal import say, say_lines, show_table

_RESOURCES_SHOWN = 8


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(explain)


def explain(
    instance: InstanceArgument,
    more: Annotated[float, typer.Option(metavar="F", help="The fraction that an upgrade adds.")] = 0.1,
    method: Annotated[str, typer.Option(metavar="M", help="The method of every solve.")] = "auto",
    time_limit: Annotated[float, typer.Option(metavar="S", help="Wall seconds for all solves.")] = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    datacenter: DatacenterOption = None,
) -> None:
    """Say what holds the makespan back, and what more of each kind would gain."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.comparing.gaps import gap_text

    with solve_progress() as progress:
        found = ddcopt.explain(
            instance,
            more=more,
            method=method,
            time_limit=time_limit,
            workers=workers,
            seed=seed,
            progress=progress,
            datacenter=datacenter,
        )
    if len(found.binding):
        say(f"What binds in the best schedule found, of makespan {found.result.makespan:,}")
        show_table(
            ["resource", "capacity", "mean use", "peak use", "jobs held up"],
            (
                (name, f"{capacity:,.15g}", f"{mean:.0%}", f"{peak:.0%}", held_up)
                for name, capacity, mean, peak, held_up in found.binding.head(_RESOURCES_SHOWN).values
            ),
        )
        say()
    if len(found.gains):
        say("What an upgrade does to the optimum, proven")
        show_table(
            ["upgrade", "optimum", "ticks saved", "gain"],
            (
                (name, _span(*ends[:2]), _span(*ends[2:4]), gap_text(*ends[4:]))
                for name, *ends in found.gains.itertuples(index=False)
            ),
        )
        say()
    say_lines(found.summary)
    if found.result.makespan is None:
        raise typer.Exit(1)


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
