"""The commands that solve one instance and verify the result: solve, bound, check, confirm and export."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

import json
from dataclasses import asdict
from math import isfinite
from pathlib import Path
from typing import Any

import ddcopt
from ddcopt.cli.live import solve_progress
from ddcopt.cli.options import (
    COLD,
    DATACENTER,
    EFFORT,
    FIGURE_SIZE,
    FINISH_BY,
    INSTANCE,
    OBJECTIVE,
    QUEUE,
    REQUIRED,
    SOLVER,
    THEN,
    TIME_LIMIT,
    argument,
    figure_options,
    flag,
    integer,
    option,
    output,
    pairs,
    passes_on,
)
from ddcopt.cli.outputs import Outputs, code_file, require_writable, save
from ddcopt.cli.terminal import complain, say, say_each, say_lines, show_figures, show_frame, show_table
from ddcopt.errors import InputError

_MOST_ROWS_SHOWN = 40
_EXIT_STATUS_OF_CONFIRM = {"confirmed": 0, "contradicted": 1, "not confirmed in time": 3}


@passes_on(
    method=option(
        "M", "auto, search, cpsat, milp, milp-time, milp-flow, a policy, or FILE.py:FUNCTION.", "auto"
    ),
    objective=OBJECTIVE,
    finish_by=FINISH_BY,
    then=THEN,
    **EFFORT,
    gap=option("F", "Stop within this fraction of the bound (0.02 for 2%).", 0.0),
    iterations=integer("Moves for each worker of search, to repeat it exactly."),
    cold=COLD,
    solver=SOLVER,
    **QUEUE,
)
def solve(
    instance: str = INSTANCE,
    solver_option: list[str] | None = option("KEY=VALUE", "For CP-SAT or the MILP solver; repeatable."),
    datacenter: str | None = DATACENTER,
    start: Path | None = option("RESULT.json", "Improve on this result's schedule and certified bound."),
    out: Path | None = option("RESULT.json", "Save the result, also while solving."),
    plot: Path | None = output("Save a Gantt chart (.png, .pdf or .svg)."),
    plot_history: Path | None = output("Save a chart of the schedule and the bound over time."),
    figure_size: str | None = FIGURE_SIZE,
    log: Path | None = output("Save the log of CP-SAT or the MILP solver."),
    **options: Any,
) -> None:
    """Schedule an instance.

    Ctrl-C or SIGTERM stops early and keeps the best schedule.

    Example:
    ddcopt solve cxl-small --time-limit 10 --out result.json
    """
    from ddcopt.datacenters import datacenter_file, load_on
    from ddcopt.methods.solving import ResultNotSaved

    inputs = [instance, datacenter_file(datacenter), code_file(options["method"])]
    require_writable(plot, plot_history, log, inputs=[start])  # only --out may replace that file
    require_writable(out, log, figures=[plot, plot_history], inputs=inputs)
    looks = figure_options(figure_size)
    loaded = load_on(instance, datacenter)
    try:
        with solve_progress() as progress:
            result = ddcopt.solve(
                loaded,
                start=ddcopt.read_result(start) if start else None,
                solver_options=pairs("--solver-option", solver_option, form="KEY=VALUE"),
                out=out,
                log=log,
                progress=progress,
                **options,
            )
    except ResultNotSaved as error:  # a full disk must not cost the answer too
        show_result(error.result, saved=True)
        raise
    show_result(result, saved=bool(out))
    if out:
        say(f"wrote {out}")
    if plot_history and result.history:
        save(ddcopt.reports.plot_history, result, plot_history, tick=float(loaded.tick), **looks)
    if result.makespan is None:
        raise SystemExit(1)
    if plot:
        save(ddcopt.plot, loaded, result, plot, **looks)


def show_result(result: "ddcopt.Result", saved: bool) -> None:
    """Print a result's schedule and figures. `saved` says whether a file has the whole schedule."""
    rows = len(result.schedule)
    would_be_lost = result.stop_reason == "interrupted" and not saved
    if rows and (rows <= _MOST_ROWS_SHOWN or would_be_lost):
        show_schedule(result)
    elif rows and not saved:
        say(f"The schedule has {rows} rows; --out saves it.")
    say(f"{result.instance}, {result.method}: {result.status}")
    show_figures(_figures(result), width=12)
    say_each("  ", result.describe_waits())
    if result.reason:
        say_lines(result.reason)
    say_each("note: ", result.notes)


def _figures(result: "ddcopt.Result") -> dict[str, object]:
    """The figures of a result by their names. One that does not apply is absent or None."""
    from ddcopt.comparing.gaps import gap_text

    value = result.value
    bound = result.value_bound
    source = f" ({result.bound_source})"
    figures: dict[str, object] = {"makespan": result.makespan}
    if result.schedule_source != result.method:
        figures["found by"] = result.schedule_source
    if result.lower_bound is not None:
        figures["lower bound"] = f"{result.lower_bound}{source}"
    figures["deadline"] = result.finish_by
    if value is not None and result.objective != "makespan":
        figures[result.objective] = _with_unit(result, result.objective, value)
        if bound is not None:
            figures["its bound"] = f"{bound}{source}"
    if result.gap is not None and isfinite(result.gap):
        figures["gap"] = gap_text(0, result.gap)
    elif value is not None and bound is not None and result.status != "optimal":
        figures["gap"] = f"at most {value - bound}"
    if result.then and result.second_value is not None:
        proven = "" if result.second_bound is None else f", bound {result.second_bound}"
        figures["then"] = f"{result.then} {_with_unit(result, result.then, result.second_value)}{proven}"
    if result.rescued:
        figures["rescued"] = f"{result.rescued} of {len(result.schedule)} jobs"
    if result.options.get("cold"):
        for name, figure in result.stats.items():
            figures[name.replace("_seconds", " time").replace("_", " ")] = f"{round(figure, 2):,}"
    return figures | {"seconds": f"{result.seconds:.2f} ({result.stop_reason})"}


def _with_unit(result: "ddcopt.Result", objective: str, value: int) -> str:
    from ddcopt.objectives import find_objective

    return f"{value}{find_objective(objective).unit.format(jobs=len(result.schedule) + len(result.dropped))}"


def show_schedule(result: "ddcopt.Result") -> None:
    """Print every row of the schedule, in the order of the starts. A gang has a line for each worker."""
    rows = sorted(result.schedule, key=lambda row: (row.start, row.end))
    show_table(
        ["job", "pools", "start", "end", "remote share"],
        [
            (
                f"{row.job} ({number} of {len(row.workers)})" if row.workers else row.job,
                ", ".join(worker.pools.values()),
                row.start,
                row.end,
                worker.remote_share,
            )
            for row in rows
            for number, worker in enumerate(row.placements, 1)
        ],
        text_columns=2,
    )
    say()


@passes_on(time_limit=TIME_LIMIT, finish_by=FINISH_BY)
def bound(instance: str = INSTANCE, objective: str = OBJECTIVE, **options: Any) -> None:
    """Show each lower bound on the makespan, or on another objective.

    Example:
    ddcopt bound cxl-small
    """
    from ddcopt.methods.bounding import InfeasibleInstance
    from ddcopt.objectives import find_objective

    try:
        bounds = ddcopt.bound(instance, objective=objective, **options)
    except InfeasibleInstance as infeasible:
        say_lines(infeasible)
        raise SystemExit(1) from None
    show_frame(bounds, formats={"bound": "", "value": "", "seconds": ".2f"})
    minimised = find_objective(objective)
    best = bounds["value"].max()
    deadline = bounds.attrs["finish_by"]
    schedule = "schedule" if deadline is None else f"schedule that ends by {deadline}"
    if minimised.cost is None:
        say(f"No schedule is shorter than {best}.")
    elif minimised.counts_jobs:
        say(f"No {schedule} has fewer than {best} {minimised.name} jobs.")
    else:
        say(f"No {schedule} has less {minimised.name} than {best}{minimised.unit}.")


def check(
    instance: str = argument("INSTANCE|STUDY", "An instance, or the folder of a study."),
    result: Path | None = argument("RESULT.json", "A result for the instance, from any tool.", None),
    strict: bool = flag("--strict", "Fail unless every claim was verified."),
    as_json: bool = flag("--json", "Print one JSON object, for scripts."),
    datacenter: str | None = DATACENTER,
) -> None:
    """Verify a result's schedule and certificate, or every run of a study, without a solver.

    Example:
    ddcopt check cxl-small result.json --strict
    """
    from ddcopt.datacenters import load_on

    if result:
        passed = _check_result(load_on(instance, datacenter), result, strict, as_json)
    elif datacenter is not None:
        raise InputError("--datacenter goes with INSTANCE RESULT.json; a study keeps its own data centres")
    elif Path(instance).is_dir():
        passed = _check_study(instance, strict, as_json)
    else:
        raise InputError(
            f"{instance} is not the folder of a study; to check a result, give INSTANCE RESULT.json"
        )
    if not passed:
        raise SystemExit(1)


def _check_result(instance: "ddcopt.Instance", path: Path, strict: bool, as_json: bool) -> bool:
    from ddcopt.methods.audit import audit

    result = ddcopt.read_result(path)
    found = audit(instance, result)
    passed = not found.violations and result.value is not None and not (strict and found.not_verified)
    if as_json:
        claimed = result.model_dump(include={"status", "makespan", "lower_bound", "objective", "value"})
        if result.constrained:
            claimed["constrained"] = True
        say(json.dumps({"ok": passed, **asdict(found), "claimed": claimed}))
    elif found.violations:
        say(f"failed, with {len(found.violations)} violation{'s' * (len(found.violations) > 1)}: {path}")
        say_each("  - ", found.violations)
    else:
        if result.status == "unknown":
            say("nothing to verify: the result has no schedule (status unknown)")
        say_each("verified: ", found.verified)
        say_each("not verified: ", found.not_verified)
        if result.value is not None and result.value_bound is None and not found.optimal:
            say("not verified: how far it is from optimal; the result claims no lower bound")
    return passed


def _check_study(folder: str, strict: bool, as_json: bool) -> bool:
    from ddcopt.comparing.results import check_study

    runs = check_study(folder, strict=strict)
    failed = {name: violations for name, violations in runs.items() if violations}
    if as_json:
        say(json.dumps({"ok": not failed, "runs": len(runs), "failed": failed}))
        return not failed
    for name, violations in failed.items():
        say(f"failed: {name}")
        say_each("  - ", violations)
    if failed:
        say(f"failed: {len(failed)} of {len(runs)} runs")
    elif strict:
        say(f"verified: every claim of all {len(runs)} runs")
    else:
        say(
            f"verified: the schedules and certificates of all {len(runs)} runs; --strict asks for every bound"
        )
    return not failed


def confirm(
    instance: str = INSTANCE,
    result: Path = argument("RESULT.json", "A result, from any tool."),
    time_limit: float = TIME_LIMIT,
    out: Path | None = option("SHORTER.json", "Save the shorter schedule, if there is one."),
) -> None:
    """Prove an optimum again, by another solver and model.

    The exit status is 1 if the optimum is contradicted, and 3 if the time ran out first.

    Example:
    ddcopt confirm cxl-small result.json --time-limit 600
    """
    from ddcopt.formats.json_document import ResultWriter

    require_writable(out, inputs=[instance, result])
    answer = ddcopt.confirm(instance, result, time_limit=time_limit)

    def show(shorter: "ddcopt.Result | None") -> None:
        if shorter:
            show_schedule(shorter)
        say(f"{answer} ({answer.seconds:.2f} s)")

    Outputs((out if answer.shorter else None, ResultWriter().write)).finish(answer.shorter, show)
    raise SystemExit(_EXIT_STATUS_OF_CONFIRM[answer.status])


@passes_on(
    method=option("M", "milp-time, milp-flow, or milp by size.", "milp"),
    finish_by=FINISH_BY,
    horizon=option("TICK", "The last end of a job; by default all can run one by one.", kind=int),
)
def export(
    instance: str = INSTANCE,
    objective: str = OBJECTIVE,
    out: Path = option("MODEL.mps|.lp", "The file to write.", REQUIRED),
    **options: Any,
) -> None:
    """Write the MILP of an instance as a file for any solver.

    Example:
    ddcopt export risa-near-8-1 --method milp-flow --out model.lp
    """
    from ddcopt.exact.milp.model_file import objective_with_unit
    from ddcopt.methods.bounding import InfeasibleInstance
    from ddcopt.objectives import find_objective

    require_writable(out, inputs=[instance])
    try:
        written = ddcopt.export(instance, out, objective=objective, **options)
    except InfeasibleInstance as error:
        complain(error)
        raise SystemExit(1) from None
    minimised = objective_with_unit(find_objective(objective))
    say(f"wrote the {written} model to {out}; its objective is {minimised}")


def compile() -> None:
    """Compile the search now, so that the first solves need not do without it.

    Example:
    ddcopt compile
    """
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels()
    say("the search is compiled")
