"""`ddcopt worst-case`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.options import Seed
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import checkpoint_to, is_terminated, save_finally
from ddcopt.cli.terminal import say, show_table
from ddcopt.errors import InputError
from ddcopt.files import is_device, unused_path

if TYPE_CHECKING:
    from ddcopt.comparing.worst_cases import WorstCase


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command("worst-case")(worst_case)


def worst_case(
    policy: Annotated[str, typer.Option(metavar="P", help="A built-in policy, or FILE.py:FUNCTION.")],
    out: Annotated[Path, typer.Option(metavar="INSTANCE.json", help="Where to write the instance.")],
    against: Annotated[
        str | None, typer.Option(metavar="Q", help="Another policy, to take the optimum's place.")
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="The most jobs in the instance, up to 12.")] = 8,
    datacenter: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="By default two small racks.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="S", help="Wall seconds for search and proofs.")
    ] = 60.0,
    seed: Seed = 0,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="The most instances to try, to repeat a search exactly.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The two schedules (.png, .pdf or .svg); by default a new INSTANCE.png."
        ),
    ] = None,
) -> None:
    """Find a small instance on which a policy is far from the optimum. Ctrl-C ends the search early."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.comparing.worst_cases.outcome import PolicyFailed
    from ddcopt.reports.style import figure_format

    inputs = [
        datacenter or "",
        *(choice.partition("(")[0].rpartition(":")[0] for choice in (policy, against or "")),
    ]
    require_writable(out, plot, inputs=inputs)
    if plot is not None:
        figure_format(plot)
    try:
        with solve_progress() as progress:
            case = ddcopt.studies.worst_case(
                policy,
                against=against,
                jobs=jobs,
                datacenter=datacenter,
                time_limit=time_limit,
                seed=seed,
                iterations=iterations,
                checkpoint=checkpoint_to(out, ddcopt.Instance.write),
                progress=progress,
            )
    except PolicyFailed as error:
        if is_device(out):  # nothing goes beside a device
            raise
        kept = unused_path(out.with_suffix(".failed.json"))
        error.instance.write(kept)
        raise InputError(f"{error}\nThe instance on which it failed is in {kept}") from None
    try:
        save_finally(case.instance, out, ddcopt.Instance.write)
    finally:  # a full disk must not cost the answer too
        _show(case)
    say(f"wrote {out}")
    if plot is None and not is_device(out):
        plot = unused_path(out.with_suffix(".png"))
    if plot is not None and not is_terminated():
        ddcopt.reports.plot_worst_case(case, plot)
        say(f"wrote {plot}")


def _show(case: "WorstCase") -> None:
    jobs = case.instance.jobs
    policy = case.result.method
    rows = [
        (job.name, f"{job.work:f}", _needs(job), _run(ours), _run(theirs))
        for job, ours, theirs in zip(jobs, case.result.schedule, case.reference.schedule, strict=True)
    ]
    show_table(["job", "work", "needs", policy, case.reference_name], rows, text_columns=5)
    say()
    say(
        f"ratio {'' if case.proven else 'at least '}{case.ratio:.2f}: {policy} takes {case.result.makespan} "
        f"ticks, and {case.reference_name} {case.reference.makespan}"
        + (" (proven)" if case.proven and case.against is None else "")
    )
    say(f"{len(jobs)} {'job' if len(jobs) == 1 else 'jobs'} after shrinking; {case.tried:,} instances tried")
    for result in (case.result, case.reference):
        if result.rescued:
            say(f"note: {result.method} refused {result.rescued} of the jobs even on an idle data centre")
    for note in case.notes:
        say(f"note: {note}")


def _needs(job: "ddcopt.Job") -> str:
    parts = []
    for kind, amount in job.demand.items():
        parts.append(f"{kind} {amount:f}")
        if kind in job.requires:
            parts[-1] += f" ({job.requires[kind][0]})"
        if kind in job.bandwidth:
            parts[-1] += f" at {job.bandwidth[kind]:f} Gb/s"
    if job.sensitivity:
        parts.append(f"sensitivity {job.sensitivity:f}")
    if job.max_latency is not None:
        parts.append(f"within {job.max_latency:f} ns")
    return ", ".join(parts)


def _run(row: "ddcopt.ScheduledJob") -> str:
    share = f" ({row.remote_share:.0%} remote)" if 0 < row.remote_share < 1 else ""
    return f"{row.start:>2}-{row.end:<2} {' '.join(row.pools.values())}{share}"
