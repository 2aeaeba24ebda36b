"""`import_solution`: the way back from another solver's solution of an exported model to a checked result."""

import re
from importlib.metadata import version
from math import floor

from ddcopt.catalog import load
from ddcopt.checking.results import broken_rules
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.exact.milp.choices import SOURCE, Arc, footprint_of
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.rebuild import rebuild
from ddcopt.files import PathLike
from ddcopt.formats.solution_file import SolutionValue, read_solution
from ddcopt.methods.model_header import ModelHeader
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import Schedule, makespan_of, rows_of
from ddcopt.problem.tables import Problem

_NAMES = r"(?:x|start)\([\d_]{1,60}\)"
_INTEGRALITY = 1e-3
# Starts may be continuous. Rounding all at one threshold keeps a schedule valid; solvers favour halves.
_START_MARGIN = 0.3
_PRINTED_PRECISION = 1e-5  # GLPK prints six digits


def import_solution(instance: Instance | PathLike, model: PathLike, solution: PathLike) -> Result:
    """Turn another solver's solution of an exported model into a checked result.

    The result is "feasible" and has no bound, whatever the file says: a solution file does not tell the
    solver's gap or tolerances. `confirm` can prove it optimal.

    Args:
        model: the .mps or .lp file from `export`. You may have added rows to it.
        solution: a file from HiGHS, CBC, SCIP, GLPK, Gurobi, CPLEX or Xpress, or a list of names and values.
    """
    problem, header = Problem(load(instance)), ModelHeader.read(model)
    grid, objective = header.rebuilt(problem, model)
    entries = read_solution(solution, _NAMES)
    if problem.jobs and not entries:
        raise InputError(
            f"{solution}: it names no variable of the model; have the solver write its solution with "
            "the variables' names (for GLPK, with -o rather than -w)"
        )
    schedule = _schedule_in(entries, grid, header.formulation, solution)
    schedule, notes = _made_valid(problem, schedule, header.horizon, solution)
    result = Result(
        instance=problem.instance.name,
        method="imported",
        status="feasible",
        makespan=makespan_of(schedule),
        objective=objective.name,
        value=objective.value(problem, schedule),
        finish_by=header.finish_by,
        stop_reason="finished",
        schedule_source=f"another solver on {header.formulation}",
        notes=[*notes, "no bound is taken from a solution file, which does not tell the solver's gap"],
        digest=problem.instance.digest,
        options={"formulation": header.formulation, "horizon": header.horizon, **objective.parameters},
        versions={"ddcopt": version("ddcopt")},
        schedule=rows_of(problem, schedule),
    )
    if violations := broken_rules(problem.instance, result):
        raise InputError(f"{solution}: its schedule is not valid: {violations[0]}")
    return result


def _schedule_in(entries: dict[str, SolutionValue], grid: Grid, formulation: str, path: PathLike) -> Schedule:
    """The starts and placements as the variables give them, unchecked."""
    starts: list[float] = [0] * len(grid.jobs)
    taken: list[list[Arc]] = [[] for _ in grid.jobs]
    for name, (value, line) in entries.items():
        job, *indices = map(int, re.findall(r"\d+", name) or ["-1"])
        if not _is_in_model(name, job, indices, grid, formulation):
            raise InputError(f"{path}: line {line}: the model has no variable {name}; is it another model's?")
        if name.startswith("start"):
            starts[job] = value
        elif min(abs(value), abs(value - 1)) > _INTEGRALITY:
            raise InputError(
                f"{path}: line {line}: {name} must be 0 or 1, not {value:g}; is it a relaxation's solution?"
            )
        elif round(value):
            taken[job].append(grid.steps[job][indices[0]].arc)
            if formulation == "milp-time" and taken[job][-1].tail == SOURCE:
                starts[job] = indices[1]
    schedule = []
    for job, arcs in enumerate(taken):
        footprint = footprint_of(grid.problem, arcs)
        name = grid.problem.jobs[job].name
        if footprint is None or sum(arc.tail == SOURCE for arc in arcs) != 1:
            raise InputError(f"{path}: it does not give job {name} exactly one allowed placement")
        if not -1 < starts[job] <= grid.horizon * (1 + _PRINTED_PRECISION) + 1:
            raise InputError(
                f"{path}: start({job}) of job {name} is {starts[job]:g}, outside the model's horizon"
            )
        start = max(0, floor(starts[job] + _START_MARGIN)) * grid.tick
        schedule.append(grid.problem.book(job, start, footprint))
    return schedule


def _is_in_model(name: str, job: int, indices: list[int], grid: Grid, formulation: str) -> bool:
    """The variables are start(job) and x(job_step) in `milp-flow`, and x(job_step_tick) in `milp-time`."""
    if job not in grid.jobs:
        return False
    if name.startswith("start"):
        return formulation == "milp-flow" and not indices
    if len(indices) != (1 if formulation == "milp-flow" else 2) or indices[0] >= len(grid.steps[job]):
        return False
    return formulation == "milp-flow" or indices[1] in grid.starts(job, grid.steps[job][indices[0]])


def _made_valid(
    problem: Problem, schedule: Schedule, horizon: int, path: PathLike
) -> tuple[Schedule, list[str]]:
    """The schedule as it stands or, if too few digits were printed, its order scheduled again exactly."""
    violations = check_schedule(problem.instance, rows_of(problem, schedule))
    if makespan_of(schedule) > horizon:
        violations.append(f"the last job ends after the model's horizon {horizon}")
    if not violations:
        return schedule, []
    exact = rebuild(problem, [each.start for each in schedule], [each.footprint for each in schedule])
    delays = (
        new.start - old.start * (1 + _PRINTED_PRECISION) for old, new in zip(schedule, exact, strict=True)
    )
    if max(delays) > 0:
        raise InputError(f"{path}: its schedule is not valid: {violations[0]}")
    note = f"the file's starts are too coarse ({violations[0]}), so they were computed again from its order"
    return exact, [note]
