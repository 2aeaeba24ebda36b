"""Another objective than the makespan, and a limit on an earlier one. See models/objectives.md."""

from collections.abc import Sequence

from ortools.sat.python.cp_model import LinearExpr

from ddcopt.exact.cpsat.modes import Mode
from ddcopt.exact.cpsat.variables import Model
from ddcopt.objectives.job_cost import JobCost, due_ticks


def total_cost(model: Model, cost: JobCost) -> LinearExpr:
    """The sum over the jobs of a cost. The count of late jobs may be too high, never low."""
    terms: list[LinearExpr] = []
    for number, job in model.jobs.items():
        if cost.per_tick:
            terms.append(cost.per_tick * (job.end - model.problem.release[number]))
        if cost.if_late and due_ticks(model.problem)[number] < job.latest_end:
            terms.append(cost.if_late * _mark_if_late(model, number))
        if cost.tariff is not None:
            position = model.question.placement_costs.index(cost)
            terms.append(job.value_of(lambda mode, position=position: mode.costs[position]))  # type: ignore[misc]
    return LinearExpr.sum(terms)


def _mark_if_late(model: Model, number: int) -> LinearExpr:
    if number not in model.late:
        late = model.late[number] = model.cp.new_bool_var("")
        model.cp.add(model.jobs[number].end <= due_ticks(model.problem)[number]).only_enforce_if(~late)
    return model.late[number]


def limit_first_objective(model: Model) -> None:
    """An objective that was minimised before stays at the value that it reached."""
    if model.question.limited is not None:
        model.cp.add(total_cost(model, model.question.limited) <= model.question.limit)


def minimise_total_cost(model: Model) -> None:
    """The sum of the question's cost takes the place of the makespan as the objective."""
    if model.question.cost is not None:
        model.value = total_cost(model, model.question.cost)
        model.cp.minimize(model.value)


def hint_lateness(model: Model, choices: Sequence[tuple[int, Mode]]) -> None:
    """Hint which jobs are late, given each job's start and mode."""
    for job, late in model.late.items():
        start, mode = choices[job]
        model.cp.add_hint(late, start + mode.duration > due_ticks(model.problem)[job])
