"""The commands that run an experiment of their own: worst-case and reproduce."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ddcopt
from ddcopt.cli.instances import parse_settings
from ddcopt.cli.live import solve_progress, study_progress
from ddcopt.cli.options import (
    FIGURE_SIZE,
    LABEL,
    METHOD_ORDER,
    REQUIRED,
    SEED,
    WORKERS,
    argument,
    figure_options,
    flag,
    integer,
    option,
    output,
    passes_on,
)
from ddcopt.cli.outputs import Outputs, code_file, is_terminated, require_writable, save
from ddcopt.cli.terminal import say, say_each, show_frame, show_table
from ddcopt.errors import InputError
from ddcopt.files import is_device, unused_path

if TYPE_CHECKING:
    from ddcopt.comparing.worst_case import WorstCase


@passes_on(
    policy=option("P", "A built-in policy, or FILE.py:FUNCTION.", REQUIRED),
    against=option("Q", "Another policy, to take the optimum's place."),
    jobs=integer("The most jobs in the instance, up to 12.", 8),
    gang_size=integer("The most workers of a job, up to 4.", 1),
    datacenter=option("PRESET|FILE", "By default two small racks."),
    time_limit=option("S", "Wall seconds for search and proofs.", 60.0),
    seed=SEED,
    iterations=integer("The most instances to try, to repeat a search exactly."),
)
def worst_case(
    out: Path = option("INSTANCE.json", "Where to write the instance.", REQUIRED),
    plot: Path | None = output("The two schedules (.png, .pdf or .svg); by default a new INSTANCE.png."),
    figure_size: str | None = FIGURE_SIZE,
    label: list[str] | None = LABEL,
    method_order: str | None = METHOD_ORDER,
    **options: Any,
) -> None:
    """Find a small instance on which a policy is far from the optimum.

    Ctrl-C ends the search early.

    Example:
    ddcopt worst-case --policy risa --time-limit 10 --out worst.json
    """
    from ddcopt.comparing.choices import name_methods
    from ddcopt.comparing.worst_case_search import PolicyFailed

    inputs = [options["datacenter"], code_file(options["policy"]), code_file(options["against"])]
    require_writable(out, figures=[plot], inputs=inputs)
    looks = figure_options(
        figure_size, label, method_order, name_methods([options["policy"], options["against"] or "optimum"])
    )
    outputs = Outputs((out, ddcopt.Instance.write))
    try:
        with solve_progress() as progress:
            case = ddcopt.studies.worst_case(checkpoint=outputs.checkpoint, progress=progress, **options)
    except PolicyFailed as error:
        if is_device(out):  # nothing goes beside a device
            raise
        kept = unused_path(out.with_suffix(".failed.json"))
        error.instance.write(kept)
        raise InputError(f"{error}\nThe instance on which it failed is in {kept}") from None
    outputs.finish(case.instance, lambda _: _show_worst_case(case))
    if not plot and not is_device(out):
        plot = unused_path(out.with_suffix(".png"))
    if plot and not is_terminated():
        save(ddcopt.reports.plot_worst_case, case, plot, **looks)


def _show_worst_case(case: "WorstCase") -> None:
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
    say_each("note: ", case.notes)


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
    if job.traffic:
        parts.append(f"traffic {job.traffic:f} Gb/s")
    if job.cross_rack_slowdown:
        parts.append(f"{job.cross_rack_slowdown:.0%} slower across racks")
    return f"{job.workers} × " * (job.workers > 1) + ", ".join(parts)


def _run(row: "ddcopt.ScheduledJob") -> str:
    places = (
        " ".join(worker.pools.values())
        + f" ({worker.remote_share:.0%} remote)" * (0 < worker.remote_share < 1)
        for worker in row.placements
    )
    return f"{row.start:>2}-{row.end:<2} {' + '.join(places)}"


@passes_on(
    quick=flag("--quick", "3 seeds and short solves: under a minute."),
    seeds=integer("Paired seeds; by default 30."),
    azure=option("FILE|DIR", "risa: Azure's vmtable.csv, or an imported instance.", kind=Path),
    time_limit=option("S", "cxl: wall seconds for each solve; by default 3.", kind=float),
    workers=WORKERS,
)
def reproduce(
    paper: str = argument("PAPER", "dredbox, risa or cxl."),
    settings: list[str] | None = option(
        "NAME=VALUE", "Change an assumption: a parameter of generate, or energy.NAME.", None, "--set"
    ),
    out: Path = option("DIR", "Where the tables and figures go.", REQUIRED),
    figure_size: str | None = FIGURE_SIZE,
    label: list[str] | None = LABEL,
    method_order: str | None = METHOD_ORDER,
    **options: Any,
) -> None:
    """Run a paper's experiments again, and set each of its findings beside ours.

    Example:
    ddcopt reproduce risa --quick --out risa-again
    """
    from ddcopt import papers
    from ddcopt.heuristics.lookup import BUILT_IN
    from ddcopt.reports.reproduction import findings_cells, remarks, write_reproduction

    findings = out / "findings.md"
    require_writable(findings)
    looks = figure_options(figure_size, label, method_order, BUILT_IN)
    with study_progress() as progress:
        reproduction = papers.reproduce(
            paper,
            parameters=parse_settings(settings),
            checkpoint=Outputs((out, partial(write_reproduction, figures=False))).checkpoint,
            progress=progress,
            **options,
        )
    Outputs((out, partial(write_reproduction, figures=not is_terminated(), **looks))).write(reproduction)
    show_frame(findings_cells(reproduction), text_columns=5)
    say("", *remarks(reproduction), f"wrote {findings}, with the other files beside it")
