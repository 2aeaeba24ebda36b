"""Arguments that several commands take."""

from typing import Annotated, Any

import typer

InstanceArgument = Annotated[
    str, typer.Argument(metavar="INSTANCE", help="An instance file, or the name of a bundled instance.")
]
TimeLimit = Annotated[float, typer.Option(metavar="S", help="Wall seconds, model building included.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Threads; by default one for each core.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of all random choices.")]


def _queue_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="A policy's queue")


Order = Annotated[
    str,
    _queue_option(
        "NAME", "own, arrival, longest, shortest, area, critical-path, due, random, or FILE.py:FUNCTION."
    ),
]
Queue = Annotated[
    str,
    _queue_option(
        "NAME", "Who may pass a blocked job: greedy (any job), fcfs (none), easy (if it causes no delay)."
    ),
]
Durations = Annotated[
    str,
    _queue_option(
        "WHAT", "What policies see of a job's work: exact, unknown, or estimated:F (up to F times)."
    ),
]
ObjectiveName = Annotated[
    str, typer.Option(metavar="NAME", help="makespan, flow, late, inter-rack, latency or energy.")
]
FinishBy = Annotated[
    str | None,
    typer.Option(
        metavar="T",
        help="End by this tick, 90min after the first release, or 5% above the best makespan.",
    ),
]
_DATACENTER = "a TOML or JSON file, or a preset. Set values as in rack.toml:rack.host.count=16."
DatacenterOption = Annotated[
    str | None,
    typer.Option("--datacenter", metavar="DC", help=f"Run the jobs on other hardware: {_DATACENTER}"),
]
DatacentersOption = Annotated[
    list[str] | None,
    typer.Option("--datacenter", metavar="DC", help=f"Run the jobs on each of these instead: {_DATACENTER}"),
]
