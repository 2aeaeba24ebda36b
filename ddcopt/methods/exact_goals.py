"""CP-SAT for the goal of a stage."""

import math
from collections.abc import Callable

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.bounds.alone import useful_horizon
from ddcopt.bounds.prices import Prices
from ddcopt.errors import UnsoundResult
from ddcopt.exact.cpsat.building import NothingFits, Relaxation, build_model, hint_schedule, why_too_large
from ddcopt.methods.stage import Stage
from ddcopt.objectives.goal_clock import GoalClock
from ddcopt.problem.classes import OutOfTime

_LARGEST_VALUE = 2**50  # CP-SAT reports its bound as a float
_PARAMETERS = "cp_model_probing_level: 0 symmetry_level: 0"


class GoalProver:
    """Solves the whole model of a stage, which must have a schedule."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._clock = GoalClock(stage.problem, stage.goal)

    def why_too_large(self) -> str | None:
        """None if CP-SAT can hold the model."""
        problem = self._clock.problem
        goal = self._clock.goal
        if reason := why_too_large(problem):
            return reason
        known = self._clock.own_schedule(self._stage.best()[0])
        if max(goal.value(problem, known), goal.limit) > _LARGEST_VALUE:
            return f"the value of its objective is above {_LARGEST_VALUE:,}"
        return why_too_large(problem, useful_horizon(problem, goal, known))

    def solve(
        self,
        prices: list[Prices],
        seconds: float,
        workers: int,
        *,
        with_hint: bool = False,
        outdated: Callable[[int], bool] = lambda best: False,
    ) -> None:
        """Look for a better schedule than the best, or `with_hint` start from that one.

        `outdated` says whether to give up, given the value that the solver tries to beat.
        """
        stage = self._stage
        clock = self._clock
        problem = self._clock.problem
        goal = self._clock.goal
        if stage.should_stop():
            return
        stage.announce("CP-SAT")
        began = stage.seconds
        known = clock.own_schedule(stage.best()[0])
        stage.offer_schedule(clock.true_schedule(known), source=stage.schedule_source)
        best = first_best = goal.value(problem, known)

        def should_stop() -> bool:
            return stage.should_stop() or stage.seconds >= began + seconds or outdated(clock.true_value(best))

        def offer_schedule(value: Values) -> None:
            nonlocal best
            schedule = model.schedule(value)
            best = goal.value(problem, schedule)
            stage.offer_schedule(clock.true_schedule(schedule), source="CP-SAT")

        def offer_bound(bound: float) -> None:
            stage.offer_bound(clock.true_value(max(0, min(first_best, math.ceil(bound - 1e-6)))), "CP-SAT")

        scope = Relaxation(problem, range(len(problem.jobs)))
        horizon = useful_horizon(problem, goal, known)
        try:
            model = build_model(scope, 0, horizon, prices, should_stop, goal)
        except OutOfTime:
            return
        except NothingFits:
            raise UnsoundResult("a job of a known schedule fits in none of its modes") from None
        least = clock.own_bound(stage.lower_bound or 0)
        model.cp.add_linear_constraint(model.value, min(least, best - 1), best if with_hint else best - 1)
        if with_hint:
            hint_schedule(model, known)
        stage.add_stats({"build_seconds": stage.seconds - began})
        outcome = solve_cpsat(
            model.cp,
            seconds=began + seconds - stage.seconds,
            workers=workers,
            seed=stage.options.seed,
            options=stage.options,
            on_solution=offer_schedule,
            on_bound=offer_bound,
            should_stop=should_stop,
            parameters=_PARAMETERS,
        )
        stage.add_stats(outcome.stats)
        if outcome.infeasible and with_hint:
            raise UnsoundResult("CP-SAT found no schedule in a model that holds one")
        if outcome.infeasible:
            offer_bound(first_best)
        elif outcome.bound is not None:
            offer_bound(outcome.bound)
