"""The command that runs a policy as jobs arrive: simulate."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

from pathlib import Path
from typing import TYPE_CHECKING, Any

import ddcopt
from ddcopt.cli.options import (
    FIGURE_SIZE,
    INSTANCE,
    QUEUE,
    SEED,
    figure_options,
    flag,
    given,
    option,
    output,
    panel,
    passes_on,
)
from ddcopt.cli.outputs import code_file, require_writable, save
from ddcopt.cli.terminal import complain, say, say_each, show_figures, show_table
from ddcopt.errors import InputError

if TYPE_CHECKING:
    from ddcopt.simulation import Simulation

_FATE = {"drop": "are dropped", "wait": "wait"}
_ENERGY = panel(
    "Energy",
    switching_mw=option("MW", "Power to switch a cell (13.75).", kind=float),
    trimming_mw=option("MW", "Power to hold a cell's state (22.67).", kind=float),
    sharing=option("F", "The factor for cells that paths share (0.9).", kind=float),
    switching_ns=option("NS", "Time to switch (10).", kind=float),
    pj_per_bit=option("PJ", "Transceiver energy on each link (22.5).", kind=float),
)


@passes_on(
    policy=option(
        "P",
        "ff, bf, nulb, nalb, risa, risa-bf, score, align, guided, consolidate, or FILE.py:FUNCTION.",
        "risa",
    ),
    on_block=option("drop|wait", "What becomes of a job that the policy cannot place.", "drop"),
    seed=SEED,
    **QUEUE,
    **_ENERGY,
    **panel(
        "CXL dynamics (outside the exact problem)",
        live_congestion=flag("--live-congestion", "Running jobs slow down and speed up with the load."),
        tiering=flag("--tiering", "Move pages by watermarks; the next three imply it."),
        high=option(
            "F", "Demote above this use of local memory (0.9).", None, "--high-watermark", kind=float
        ),
        low=option("F", "Promote up to this use (0.7).", None, "--low-watermark", kind=float),
        bandwidth=option(
            "GBPS", "The most that one migration takes (64).", None, "--migration-bandwidth", kind=float
        ),
        resizing=flag("--resizing", "Running jobs change their memory; the next two imply it."),
        resize_share=option("F", "The fraction of jobs that resize once (0.25).", kind=float),
        resize_factors=option("F,F", "New memory over old, each as likely (0.5,2)."),
    ),
)
def simulate(
    instance: str = INSTANCE,
    out: Path | None = output("Save it all as JSON."),
    jobs_csv: Path | None = output("Save a row for each job."),
    series_csv: Path | None = output("Save the time series."),
    plot: Path | None = output("Draw the time series (.png, .pdf or .svg)."),
    figure_size: str | None = FIGURE_SIZE,
    **options: Any,
) -> None:
    """Run a policy as jobs arrive: blocking, inter-rack traffic, latency, utilisation and power.

    Example:
    ddcopt simulate cxl-small --policy score --on-block wait
    """
    from ddcopt.files import write_csv
    from ddcopt.simulation.simulator import WaitsForEver

    inputs = [instance, code_file(options["policy"]), code_file(options["order"])]
    require_writable(out, jobs_csv, series_csv, figures=[plot], inputs=inputs)
    looks = figure_options(figure_size)
    try:
        outcome = ddcopt.simulate(instance, **_with_models(**options))
    except WaitsForEver as error:
        complain(error)
        raise SystemExit(1) from None
    _show(outcome)
    if out:
        save(outcome.write, out)
    if jobs_csv:
        save(write_csv, outcome.to_frame(), jobs_csv)
    if series_csv:
        save(write_csv, outcome.time_series(), series_csv)
    if plot:
        save(ddcopt.reports.plot_simulation, outcome, plot, **looks)


def _with_models(tiering: bool, resizing: bool, **options: Any) -> dict[str, Any]:
    """The options, with those of energy, tiering and resizing gathered into the library's objects."""
    from ddcopt.simulation import Energy, Resizing, Tiering

    optics = given({name: options.pop(name) for name in _ENERGY})
    tiers = given({name: options.pop(name) for name in ("high", "low", "bandwidth")})
    sizes = given({"share": options.pop("resize_share"), "factors": _factors(options.pop("resize_factors"))})
    return dict(
        options,
        energy=Energy(**optics),
        tiering=Tiering(**tiers) if tiering or tiers else None,
        resizing=Resizing(seed=options["seed"], **sizes) if resizing or sizes else None,
    )


def _factors(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(factor) for factor in text.split(",")]
    except ValueError:
        raise InputError(f"--resize-factors must be numbers with commas between, not {text!r}") from None


def _show(outcome: "Simulation") -> None:
    say(f"{outcome.instance.name}, {outcome.policy}, blocked jobs {_FATE[outcome.on_block]}")
    show_figures(_figures(outcome), width=19)
    rows = [(kind, used, outcome.offered_load[kind]) for kind, used in outcome.utilisation.items()]
    offered = outcome.offered_link_load
    rows += [(f"{level} uplinks", used, offered[level]) for level, used in outcome.link_utilisation.items()]
    if rows:
        say()
        show_table(
            ["", "mean use", "peak use", "mean offered", "peak offered"],
            [(name, *(f"{x:.1%}" for x in (*used[::-1], *load[::-1]))) for name, used, load in rows],
        )
    say_each("note: ", _notes(outcome))


def _figures(outcome: "Simulation") -> dict[str, object]:
    used = "used" if outcome.used_durations else "not used"
    if outcome.on_block == "drop":
        causes = ", ".join(f"{cause} {share:.2%}" for cause, share in outcome.blocking_by_cause.items())
        blocked: dict[str, object] = {"blocking": f"{outcome.blocking:.2%}" + f" ({causes})" * bool(causes)}
    else:
        blocked = {"mean wait": f"{outcome.mean_wait:.1f} ticks", "rescued": outcome.rescued}
    figures = {
        "admitted": f"{outcome.admitted} of {outcome.offered}",
        "queue": f"{outcome.queue}, order {outcome.order}; durations {outcome.durations}, {used}",
        **blocked,
        "makespan": outcome.makespan,
        "inter-rack": f"{outcome.inter_rack:.2%} ({outcome.inter_rack_jobs} jobs)",
        "mean latency": f"{outcome.mean_latency:.1f} ns",
        "QoS violations": outcome.qos_violations,
        "memory efficiency": f"{outcome.memory_efficiency:.1%}",
        "mean power": f"{outcome.mean_power:,.1f} W",
        "energy": f"{outcome.energy:,.0f} J ({outcome.energy_per_core_second:.4g} J a core-second)",
        "decision time": f"{outcome.decision_seconds * 1e6:.1f} µs (mean of {outcome.decisions})",
    }
    for name, count in outcome.dynamics.items():
        figures[name.replace("_", " ").replace("gb", "GB")] = f"{count:.12g}"
    return figures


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
