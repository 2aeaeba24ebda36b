"""Choose, build and solve a MILP. This is the part that runs in the child process."""

import time
from collections.abc import Mapping

from ddcopt.backends.child import Send
from ddcopt.backends.milp import minimise
from ddcopt.backends.milp_settings import Ending
from ddcopt.errors import MethodRefused
from ddcopt.exact.milp.continuous_time import ContinuousTime
from ddcopt.exact.milp.cuts import Cuts
from ddcopt.exact.milp.formulation import Formulation
from ddcopt.exact.milp.goals import GoalRows
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.task import Task
from ddcopt.exact.milp.time_indexed import TimeIndexed
from ddcopt.problem.schedule import Schedule, rows_of, schedule_of
from ddcopt.problem.tables import Problem

MAX_VARIABLES = 500_000
FORMULATIONS: dict[str, type[Formulation]] = {kind.name: kind for kind in (TimeIndexed, ContinuousTime)}
_TIME_INDEXED_ALLOWANCE = 3  # it has no big M, which is worth this many times the variables


def choose_formulation(
    grid: Grid, method: str, advice: str = "use the method", other: str = "auto"
) -> type[Formulation]:
    """The formulation that `method` names or, for "milp", the one that suits the grid's size.

    A refusal ends with the `advice`, the formulations that would fit, and the `other` method.
    """
    size = {name: kind.size(grid) for name, kind in FORMULATIONS.items()}
    fitting = [name for name in size if size[name] <= MAX_VARIABLES]
    chosen = method
    if method == "milp":
        compact = size["milp-time"] <= _TIME_INDEXED_ALLOWANCE * size["milp-flow"]
        chosen = "milp-time" if compact and "milp-time" in fitting else "milp-flow"
    if chosen not in fitting:
        raise MethodRefused(
            f"{method} would need about {size[chosen]:,} variables for {grid.problem.instance.name}, "
            f"and its limit is {MAX_VARIABLES:,}; {advice} {' or '.join([*fitting, other])}"
        )
    return FORMULATIONS[chosen]


def solve_task(task: Task, send: Send) -> None:
    """Build and solve the task's MILP.

    It sends ("model", name, variables, exact) and ("built", stats), and then any number of
    ("schedule", rows), ("bound", value) and ("stats", stats).
    """
    began = time.monotonic()
    problem = Problem(task.instance)
    question = task.question
    grid = Grid(problem, task.makespan, task.lower_bound if question.cost is None else 0, question=question)
    kind = choose_formulation(grid, task.method)
    send(("model", kind.name, kind.size(grid), grid.exact))
    milp = kind(grid)
    objective = GoalRows(milp)
    best = task.makespan + 1
    proven = task.lower_bound
    if question.cost is not None:  # the grid has the bound on the makespan
        objective.require_at_least(proven)
    if task.start is not None:
        start = schedule_of(problem, task.start)
        milp.start_from(start)
        objective.complete_start()
        best = question.objective.value(problem, start)
    size = {"variables": milp.model.nvariables(), "constraints": milp.model.nconstraints()}
    send(("built", size | {"build_seconds": time.monotonic() - began}))
    is_first_solve = True

    def on_schedule(schedule: Schedule) -> None:
        nonlocal best
        if question.allows(problem, schedule):
            best = min(best, question.objective.value(problem, schedule))
            send(("schedule", rows_of(problem, schedule)))

    def on_solution() -> None:
        on_schedule(milp.schedule())

    def on_bound(bound: int) -> None:
        nonlocal proven
        # Once there are cuts, the bound holds only for schedules that beat the best.
        value = objective.true_value(bound) if is_first_solve else min(objective.true_value(bound), best)
        proven = max(proven, value)
        send(("bound", value))

    def on_stats(stats: Mapping[str, float]) -> None:
        if "root_bound" not in stats:
            send(("stats", stats))
        elif is_first_solve:
            send(("stats", {"root_bound": objective.true_value(stats["root_bound"])}))

    def solve(warm: bool) -> Ending:
        return minimise(
            milp.model,
            task.settings,
            warm=warm,
            on_solution=on_solution,
            on_bound=on_bound,
            on_stats=on_stats,
        )

    def exclude_solution() -> bool:
        limits = {} if question.limited is None else {question.limited: question.limit}
        if question.cost is not None:
            has_cut = cuts.exclude_solution(task.makespan + 1, limits | {question.cost: best - 1})
            return proven < best and (objective.require_below(best) or has_cut)
        has_cut = cuts.exclude_solution(best, limits)
        milp.model.makespan.bounds = (max(grid.lower_bound, proven // grid.tick), (best - 1) // grid.tick)
        return has_cut

    cuts = Cuts(milp, on_schedule)
    ending = solve(warm=task.start is not None)
    while ending == "optimal" and proven < best and exclude_solution():
        is_first_solve = False
        ending = solve(warm=False)
        if ending == "infeasible":
            send(("bound", best))
