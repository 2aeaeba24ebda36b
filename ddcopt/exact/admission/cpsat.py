"""The admission model in CP-SAT."""

from math import ceil

from ortools.sat.python import cp_model

from ddcopt.backends.cpsat import solve_cpsat
from ddcopt.errors import UnsoundResult
from ddcopt.exact.admission.packing import OutOfTime, Packing, Terms
from ddcopt.exact.admission.standing import Goal, Standing


def minimise_by_cpsat(standing: Standing, goal: Goal) -> None:
    run = standing.run
    packing, model = Packing(standing.problem, run.should_stop), cp_model.CpModel()
    x = [model.new_bool_var("") for _ in packing.options]

    def total(terms: Terms) -> cp_model.LinearExpr:
        return cp_model.LinearExpr.weighted_sum([x[n] for _, n in terms], [factor for factor, _ in terms])

    for row in packing.rows(len(standing.selection)):
        if run.should_stop():
            raise OutOfTime
        model.add(total(row.terms) == row.limit if row.is_equation else total(row.terms) <= row.limit)
    constant, terms = packing.objective(goal)
    model.minimize(total(terms) + constant)
    start = packing.taken_in(standing.selection)
    for number, variable in enumerate(x):
        model.add_hint(variable, number in start)

    def on_bound(bound: float) -> None:
        standing.offer_bound(goal, ceil(bound - 1e-6), "cpsat")

    outcome = solve_cpsat(
        model,
        seconds=run.time_left,
        workers=run.options.workers,
        seed=run.options.seed,
        on_solution=lambda value: standing.offer(packing.selection(n for n in range(len(x)) if value(x[n]))),
        on_bound=on_bound,
        should_stop=lambda: run.should_stop() or standing.proven(goal),
        parameters="linearization_level: 2",
    )
    if outcome.infeasible:
        raise UnsoundResult("CP-SAT calls the admission model infeasible, though it has a solution")
    if outcome.bound is not None:
        on_bound(outcome.bound)
