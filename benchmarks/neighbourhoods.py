"""CP-SAT on a neighbourhood: a few jobs may go anywhere, and the others keep their placements.

It is not part of `auto`: ablation.py shows that the search makes better use of the time.
"""

from random import Random

from ddcopt.backends.cpsat import solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.exact.cpsat import constraints
from ddcopt.exact.cpsat.modes import modes_of
from ddcopt.exact.cpsat.variables import JobVariables, Model

_SECONDS_EACH = 0.3


class Neighbourhoods:
    def __init__(self, run: Run) -> None:
        self.run, self._rng, self._size = run, Random(run.options.seed), 8.0

    def for_seconds(self, seconds: float) -> None:
        run, deadline = self.run, self.run.seconds + seconds
        while not run.should_stop() and (left := deadline - run.seconds) > 0:
            self._size *= 1.1 if self._solve_one(min(left, _SECONDS_EACH)) else 0.9

    def _solve_one(self, seconds: float) -> bool:
        """Free the jobs of one stretch of time; the others may only move up. Says if it was settled."""
        run, problem, modes = self.run, self.run.problem, modes_of(self.run.problem)
        schedule, best = run.best()
        by_middle = sorted(range(len(schedule)), key=lambda job: schedule[job].start + schedule[job].end)
        size = max(2, min(len(schedule), round(self._size)))
        first = self._rng.randint(0, len(schedule) - size)
        model = Model(problem, min(best - 1, run.lower_bound or 0), best - 1)
        for position, job in enumerate(by_middle):
            booking, free = schedule[job], first <= position < first + size
            earliest, latest_end = earliest_starts(problem)[job], best - 1 - tails(problem)[job]
            listed = modes.of_job(job) if free else [modes.of_footprint(job, booking.footprint)]
            if not (in_time := [mode for mode in listed if earliest + mode.duration <= latest_end]):
                return True
            variables = model.jobs[job] = JobVariables(model.cp, in_time, earliest, latest_end)
            if not free:
                model.cp.add(variables.start <= booking.start)
                model.cp.add(variables.start >= booking.start + model.makespan - best)
        constraints.choose_one_placement(model)
        constraints.respect_precedence(model)
        constraints.respect_capacities(model)
        constraints.minimise_makespan(model)
        outcome = solve_cpsat(
            model.cp,
            seconds=seconds,
            workers=1,
            seed=self._rng.randrange(2**31),
            on_solution=lambda value: run.offer_schedule(model.schedule(value)),
            should_stop=run.should_stop,
            parameters="linearization_level: 0 cp_model_probing_level: 0 symmetry_level: 0",
        )
        return outcome.optimal or outcome.infeasible
