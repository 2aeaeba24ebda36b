"""The admission model in CP-SAT."""

from ortools.sat.python import cp_model

from ddcopt.backends.cpsat import solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.errors import UnsoundResult
from ddcopt.exact.admission.goals import AdmissionGoal
from ddcopt.exact.admission.packing import Packing, Terms


def minimise_by_cpsat(run: Run, goal: AdmissionGoal) -> None:
    """Minimise one goal among the schedules that admit no fewer jobs than the run's best."""
    best, dropped = run.best()
    began = run.seconds
    packing = Packing(run.problem, run.should_stop)
    model = cp_model.CpModel()
    x = [model.new_bool_var("") for _ in packing.options]

    def total(terms: Terms) -> cp_model.LinearExpr:
        return cp_model.LinearExpr.weighted_sum([x[n] for _, n in terms], [factor for factor, _ in terms])

    for row in packing.rows(len(best) - dropped):
        if run.should_stop():
            raise TimeoutError
        model.add(total(row.terms) == row.limit if row.is_equation else total(row.terms) <= row.limit)
    constant, terms = packing.objective(goal)
    model.minimize(total(terms) + constant)
    start = packing.taken_in(best)
    for number, variable in enumerate(x):
        model.add_hint(variable, number in start)

    def on_bound(bound: int) -> None:
        goal.offer_bound(run, bound, "cpsat")

    run.add_stats({"build_seconds": run.seconds - began})
    outcome = solve_cpsat(
        model,
        run,
        "linearization_level: 2",
        lambda value: run.offer_schedule(
            packing.schedule(n for n in range(len(x)) if value(x[n])), source="cpsat"
        ),
        on_bound,
        should_stop=lambda: goal.is_proven(run),
    )
    if outcome.infeasible:
        raise UnsoundResult("CP-SAT calls the admission model infeasible, though it has a solution")
