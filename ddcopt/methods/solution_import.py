"""`import_solution`: the way back from another solver's solution of an exported model to a checked result."""

import hashlib
import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from math import floor, inf

from ddcopt.catalog import load
from ddcopt.checking.schedules import check_result, check_schedule
from ddcopt.errors import InputError
from ddcopt.exact.milp.grid import Grid, rebuild
from ddcopt.exact.milp.model_file import FIRST_FORMAT, ModelHeader, Names
from ddcopt.exact.milp.placement_graphs import SOURCE, Arc, allowed_gang, footprint_of
from ddcopt.files import PathLike
from ddcopt.formats.solution_file import INTEGRALITY, SolutionValue, read_solution
from ddcopt.objectives.question import Question
from ddcopt.problem.clock import Clock
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import CUSTOM, Result
from ddcopt.problem.tables import Footprint, Problem, Schedule, makespan_of, rows_of

Decision = tuple[float, Footprint | None]  # a job's start, and its placement if it has exactly one

_NUMBERED_VARIABLES = r"(?:x|start)\([\d_]{1,60}\)"  # of the format ddcopt-model/1
_NAMED_VARIABLES = r"(?:start|shifted_start|uses|remote_share|workers)\([\w.,]{1,100}\)"
# Starts may be continuous. Rounding all at one threshold keeps a schedule valid; solvers favour halves.
_START_MARGIN = 0.3
_PRINTED_PRECISION = 1e-5  # GLPK prints six digits


def import_solution(instance: Instance | PathLike, model: PathLike, solution: PathLike) -> Result:
    """Turn another solver's solution of an exported model into a checked result.

    The result is "feasible" and has no bound, whatever the file says: a solution file does not tell the
    solver's gap or tolerances. `confirm` can prove it optimal.

    Args:
        model: the .mps or .lp file from `export` or `UserModel.export`. You may have added rows to it.
        solution: a file from HiGHS, CBC, SCIP, GLPK, Gurobi, CPLEX or Xpress, or a list of names and values.
    """
    problem = Problem(load(instance))
    header = ModelHeader.read(model)
    if header.digest != problem.instance.digest:
        raise InputError(f"{model}: it was exported from another instance than {problem.instance.name}")
    if header.format == FIRST_FORMAT:
        grid = _grid_of(problem, header, model)
        clock = Clock(0, grid.tick)
        entries = _read_entries(problem, solution, _NUMBERED_VARIABLES)
        decisions = _numbered_decisions(entries, grid, header.formulation)
    else:
        clock = Clock(min(problem.release, default=0))
        entries = _read_entries(problem, solution, _NAMED_VARIABLES)
        decisions = _named_decisions(entries, problem, "shifted_start" if clock.origin else "start")
    schedule = _schedule_from(decisions, problem, clock, header.horizon, solution)
    schedule, notes = _made_valid(problem, schedule, header.horizon, solution)
    objective = header.minimised()
    if header.objective == CUSTOM:
        notes.append("the model has an objective of your own, so the value here is the schedule's makespan")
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
    if violations := check_result(problem.instance, result):
        raise InputError(f"{solution}: its schedule is not valid: {violations[0]}")
    return result


def _read_entries(problem: Problem, path: PathLike, variables: str) -> dict[str, SolutionValue]:
    entries = read_solution(path, variables)
    # A solver may leave out all that is 0, and only a job with a demand must use a pool.
    if not entries and any(job.demand for job in problem.jobs):
        raise InputError(
            f"{path}: it names no variable of the model; have the solver write its solution with "
            "the variables' names (for GLPK, with -o rather than -w)"
        )
    return entries


def _named_decisions(entries: dict[str, SolutionValue], problem: Problem, start: str) -> list[Decision]:
    """The decision on each job, whose start is the value of the variable `start`."""
    names = Names(problem)
    job_numbers = {name.lower(): number for number, name in enumerate(names.jobs)}
    pool_numbers = {name.lower(): number for number, name in enumerate(names.pools)}
    values: dict[tuple[str, int], float] = {}
    used: list[list[int]] = [[] for _ in problem.jobs]
    counts: dict[int, dict[str, SolutionValue]] = {
        number: {} for number, job in enumerate(problem.jobs) if job.workers > 1
    }
    for name, entry in entries.items():
        variable, _, indices = name.removesuffix(")").partition("(")
        job, _, pool = indices.partition(",")
        if variable == "workers":
            if job not in job_numbers or job_numbers[job] not in counts:
                raise entry.unknown_variable()
            counts[job_numbers[job]][pool] = entry
            continue
        if job not in job_numbers or pool not in (pool_numbers if variable == "uses" else [""]):
            raise entry.unknown_variable()
        if variable != "uses":
            values[variable, job_numbers[job]] = entry.value
        elif entry.as_binary():
            used[job_numbers[job]].append(pool_numbers[pool])
    footprints = [
        _gang(problem, job, counts[job], names)
        if job in counts
        else _placement(problem, job, pools, values.get(("remote_share", job), 0))
        for job, pools in enumerate(used)
    ]
    return [(values.get((start, job), 0), footprint) for job, footprint in enumerate(footprints)]


def _gang(problem: Problem, job: int, counts: dict[str, SolutionValue], names: Names) -> Footprint | None:
    """None unless these numbers of workers, by the name of their placement, form an allowed gang."""
    every = placements_of(problem).every(problem.shape_of[job])
    placements = {names.worker(worker.split.share, worker.pools): worker for worker in every}
    workers: list[Footprint] = []
    for name, entry in counts.items():
        if name not in placements:
            raise entry.unknown_variable()
        count = round(entry.value)
        if abs(entry.value - count) > INTEGRALITY or not 0 <= count <= problem.jobs[job].workers:
            return None
        workers += [placements[name]] * count
    workers.sort(key=lambda worker: (worker.pools, worker.split.share))
    return allowed_gang(problem, workers) if workers else None


def _placement(problem: Problem, job: int, used: list[int], remote_share: float) -> Footprint | None:
    """None unless these are the pools of one placement that fits the empty data centre."""
    shape = problem.shape_of[job]
    split = min(shape.splits, key=lambda split: abs(float(split.share) - remote_share))
    by_kind = {problem.topology.pools[pool].kind: pool for pool in used}
    is_complete = len(used) == len(split.kinds) and set(by_kind) == set(split.kinds)
    if not is_complete or abs(float(split.share) - remote_share) > INTEGRALITY:
        return None
    placements = placements_of(problem)
    pools = tuple(by_kind[kind] for kind in split.kinds)
    for position, kind in enumerate(split.kinds):
        is_reachable = pools[position] in placements.reachable_pools(pools[:position], kind)
        if not is_reachable or not placements.fits_empty(split, pools[: position + 1]):
            return None
    return problem.footprint(split, pools)


def _grid_of(problem: Problem, header: ModelHeader, path: PathLike) -> Grid:
    """The grid of a file in the format ddcopt-model/1, whose variables go by their numbers on that grid.

    The file's fingerprint must show that the numbers mean the same.
    """
    try:
        grid = Grid(problem, header.horizon, 0, inf, Question(header.minimised(), header.finish_by))
    except ValueError as error:
        raise InputError(f"{path}: the comments at its top are damaged: {error}") from None
    steps = [[(str(s.arc.split.share), s.arc.pools, s.duration) for s in of_job] for of_job in grid.steps]
    if hashlib.sha256(json.dumps([grid.tick, steps]).encode()).hexdigest()[:16] != header.numbering:
        raise InputError(f"{path}: this release numbers the variables differently; export the model again")
    return grid


def _numbered_decisions(entries: dict[str, SolutionValue], grid: Grid, formulation: str) -> list[Decision]:
    """The decision on each job, with its start in the grid's ticks."""
    starts: list[float] = [0] * len(grid.jobs)
    taken: list[list[Arc]] = [[] for _ in grid.jobs]
    for name, entry in entries.items():
        job, *indices = map(int, re.findall(r"\d+", name) or ["-1"])
        if not _is_in_model(name, job, indices, grid, formulation):
            raise entry.unknown_variable()
        if name.startswith("start"):
            starts[job] = entry.value
        elif entry.as_binary():
            taken[job].append(grid.steps[job][indices[0]].arc)
            if formulation == "milp-time" and taken[job][-1].tail == SOURCE:
                starts[job] = indices[1]
    footprints = [
        footprint_of(grid.problem, arcs) if sum(arc.tail == SOURCE for arc in arcs) == 1 else None
        for arcs in taken
    ]
    return list(zip(starts, footprints, strict=True))


def _is_in_model(name: str, job: int, indices: list[int], grid: Grid, formulation: str) -> bool:
    """The variables are start(job) and x(job_step) in `milp-flow`, and x(job_step_tick) in `milp-time`."""
    if job not in grid.jobs:
        return False
    if name.startswith("start"):
        return formulation == "milp-flow" and not indices
    if len(indices) != (1 if formulation == "milp-flow" else 2) or indices[0] >= len(grid.steps[job]):
        return False
    return formulation == "milp-flow" or indices[1] in grid.starts(job, grid.steps[job][indices[0]])


def _schedule_from(
    decisions: Sequence[Decision],
    problem: Problem,
    clock: Clock,
    horizon: int,
    path: PathLike,
) -> Schedule:
    """The schedule as the variables give it, unchecked. Their starts are on the `clock`."""
    schedule = []
    latest = (horizon - clock.origin) // clock.unit * (1 + _PRINTED_PRECISION) + 1
    for job, (start, footprint) in enumerate(decisions):
        name = problem.jobs[job].name
        if footprint is None:
            raise InputError(f"{path}: it does not give job {name} exactly one allowed placement")
        if not -1 < start <= latest:
            raise InputError(f"{path}: the start of job {name} is {start:g}, outside the model's horizon")
        tick = clock.to_instance(max(0, floor(start + _START_MARGIN)))
        schedule.append(problem.book(job, tick, footprint))
    return schedule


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
