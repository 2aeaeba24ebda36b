"""`ddcopt simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ddcopt
from ddcopt.cli.options import Durations, InstanceArgument, Order, Queue, Seed
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import complain, say, show_table
from ddcopt.errors import InputError

if TYPE_CHECKING:
    from ddcopt.simulation import Simulation


def register(app: typer.Typer) -> None:
    """Add the command to the program."""
    app.command()(simulate)


def _energy(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Energy")


def _dynamics(text: str, *names: str, metavar: str | None = None) -> Any:
    panel = "CXL dynamics (outside the exact problem)"
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def simulate(
    instance: InstanceArgument,
    policy: Annotated[
        str,
        typer.Option(
            metavar="P", help="ff, bf, nulb, nalb, risa, risa-bf, score, align, guided, or FILE.py:FUNCTION."
        ),
    ] = "risa",
    on_block: Annotated[
        str, typer.Option(metavar="drop|wait", help="What becomes of a job that the policy cannot place.")
    ] = "drop",
    order: Order = "own",
    queue: Queue = "greedy",
    durations: Durations = "exact",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save it all as JSON.")] = None,
    jobs_csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a row for each job.")] = None,
    series_csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the time series.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the time series (.png, .pdf or .svg).")
    ] = None,
    switching_mw: Annotated[float | None, _energy("MW", "Power to switch a cell (13.75).")] = None,
    trimming_mw: Annotated[float | None, _energy("MW", "Power to hold a cell's state (22.67).")] = None,
    sharing: Annotated[float | None, _energy("F", "The factor for cells that paths share (0.9).")] = None,
    switching_ns: Annotated[float | None, _energy("NS", "Time to switch (10).")] = None,
    pj_per_bit: Annotated[float | None, _energy("PJ", "Transceiver energy on each link (22.5).")] = None,
    live_congestion: Annotated[
        bool, _dynamics("Running jobs slow down and speed up with the load.", "--live-congestion")
    ] = False,
    tiering: Annotated[
        bool, _dynamics("Move pages by watermarks; the next three imply it.", "--tiering")
    ] = False,
    high_watermark: Annotated[
        float | None, _dynamics("Demote above this use of local memory (0.9).", metavar="F")
    ] = None,
    low_watermark: Annotated[float | None, _dynamics("Promote up to this use (0.7).", metavar="F")] = None,
    migration_bandwidth: Annotated[
        float | None, _dynamics("The most that one migration takes (64).", metavar="GBPS")
    ] = None,
    resizing: Annotated[
        bool, _dynamics("Running jobs change their memory; the next two imply it.", "--resizing")
    ] = False,
    resize_share: Annotated[
        float | None, _dynamics("The fraction of jobs that resize once (0.25).", metavar="F")
    ] = None,
    resize_factors: Annotated[
        str | None, _dynamics("New memory over old, each as likely (0.5,2).", metavar="F,F")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Run a policy as jobs arrive: blocking, inter-rack traffic, latency, utilisation and power."""
    from ddcopt.formats.safe_csv import write_csv
    from ddcopt.simulation import Energy, Resizing, Tiering
    from ddcopt.simulation.simulator import WaitsForEver

    own_files = [choice.rpartition(":")[0] for choice in (policy, order)]
    require_writable(out, jobs_csv, series_csv, plot, inputs=[instance, *own_files])
    if plot is not None:
        from ddcopt.reports.style import figure_format

        figure_format(plot)
    optics = _given(switching_mw=switching_mw, trimming_mw=trimming_mw, sharing=sharing)
    optics |= _given(switching_ns=switching_ns, pj_per_bit=pj_per_bit)
    tiers = _given(high=high_watermark, low=low_watermark, bandwidth=migration_bandwidth)
    sizes = _given(share=resize_share, factors=_factors(resize_factors))
    try:
        outcome = ddcopt.simulate(
            instance,
            policy,
            on_block,
            energy=Energy(**optics),
            live_congestion=live_congestion,
            tiering=Tiering(**tiers) if tiering or tiers else None,
            resizing=Resizing(seed=seed, **sizes) if resizing or sizes else None,
            order=order,
            queue=queue,
            durations=durations,
            seed=seed,
        )
    except WaitsForEver as error:
        complain(error)
        raise typer.Exit(1) from None
    _show(outcome)
    if out is not None:
        outcome.write(out)
    if jobs_csv is not None:
        write_csv(outcome.to_frame(), jobs_csv)
    if series_csv is not None:
        write_csv(outcome.time_series(), series_csv)
    if plot is not None:
        ddcopt.reports.plot_simulation(outcome, plot)
    for path in filter(None, (out, jobs_csv, series_csv, plot)):
        say(f"wrote {path}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _factors(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(factor) for factor in text.split(",")]
    except ValueError:
        raise InputError(f"--resize-factors must be numbers with commas between, not {text!r}") from None


def _show(outcome: "Simulation") -> None:
    say(f"{outcome.instance.name}, {outcome.policy}, blocked jobs {_FATE[outcome.on_block]}")
    for name, text in _lines(outcome):
        say(f"  {name:<20}{text}")
    rows = [(kind, used, outcome.offered_load[kind]) for kind, used in outcome.utilisation.items()]
    offered = outcome.offered_link_load
    rows += [(f"{level} uplinks", used, offered[level]) for level, used in outcome.link_utilisation.items()]
    if rows:
        say()
        show_table(
            ["", "mean use", "peak use", "mean offered", "peak offered"],
            [(name, *(f"{x:.1%}" for x in (*used[::-1], *load[::-1]))) for name, used, load in rows],
        )
    for note in _notes(outcome):
        say(f"note: {note}")


_FATE = {"drop": "are dropped", "wait": "wait"}


def _lines(outcome: "Simulation") -> list[tuple[str, str]]:
    lines = [("admitted", f"{outcome.admitted} of {outcome.offered}")]
    used = "used" if outcome.used_durations else "not used"
    lines.append(("queue", f"{outcome.queue}, order {outcome.order}; durations {outcome.durations}, {used}"))
    if outcome.on_block == "drop":
        causes = ", ".join(f"{cause} {share:.2%}" for cause, share in outcome.blocking_by_cause.items())
        lines.append(("blocking", f"{outcome.blocking:.2%}" + f" ({causes})" * bool(causes)))
    else:
        lines += [("mean wait", f"{outcome.mean_wait:.1f} ticks"), ("rescued", str(outcome.rescued))]
    lines += [
        ("makespan", str(outcome.makespan)),
        ("inter-rack", f"{outcome.inter_rack:.2%} ({outcome.inter_rack_jobs} jobs)"),
        ("mean latency", f"{outcome.mean_latency:.1f} ns"),
        ("QoS violations", str(outcome.qos_violations)),
        ("memory efficiency", f"{outcome.memory_efficiency:.1%}"),
        ("mean power", f"{outcome.mean_power:,.1f} W"),
        ("energy", f"{outcome.energy:,.0f} J ({outcome.energy_per_core_second:.4g} J a core-second)"),
        ("decision time", f"{outcome.decision_seconds * 1e6:.1f} µs (mean of {outcome.decisions})"),
    ]
    counts = outcome.dynamics.items()
    return lines + [(name.replace("_", " ").replace("gb", "GB"), f"{count:.12g}") for name, count in counts]


def _notes(outcome: "Simulation") -> list[str]:
    from ddcopt.problem.logged import notes_on_missing_load

    notes = notes_on_missing_load(outcome.instance)
    # The split into local and pooled memory is the placement's choice, so it forces nothing.
    kinds = {pool.kind for pool in outcome.instance.datacenter.pools} | {"memory"}
    over = [kind for kind, load in outcome.offered_load.items() if load.peak > 1 and kind in kinds]
    if over and outcome.on_block == "drop":
        notes.append(f"the offered load of {', '.join(over)} passes 100%, so some blocking is forced")
    if outcome.blocking and len({job.release for job in outcome.instance.jobs}) == 1:
        notes.append("all jobs arrive at once; --on-block wait queues them instead")
    if "demotions" in outcome.dynamics and "memory (local)" not in outcome.utilisation:
        notes.append("no host has local memory, so tiering has nothing to move")
    if outcome.dynamics:
        notes.append(
            "the dynamics put this run outside the exact problem: its bounds and checker do not apply"
        )
    return notes
