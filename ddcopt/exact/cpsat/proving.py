"""CP-SAT's ways to a bound: from above, from below, on the highest-priced nodes and on the largest jobs."""

from collections.abc import Callable
from functools import cached_property
from math import inf

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.critical_path import least_durations
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.cpsat.building import Relaxation, why_too_large
from ddcopt.exact.cpsat.modes import count_placements, modes_of, on_nodes
from ddcopt.exact.cpsat.packing import Suggest
from ddcopt.exact.cpsat.solving import Verdict, solve_within, why_not_solvable
from ddcopt.problem.tables import Problem

_SETTLING_SECONDS = 0.1  # at first the search improves faster than a model can be built
_FIRST_STEP = 8  # parts of the gap
_QUICK_REFUTATION = 1 / 15  # of the time left; after it, the step doubles
_FEWEST_JOBS = 6
_MOST_JOBS = 40
_LONG_MAKESPAN = 2000  # ticks; above it, a refutation is quicker on a few hundred moments
_MOMENTS_IN_THE_GAP = 4
_FEWEST_MOMENTS = 100
_MOST_MOMENTS = 1000
_LONG_SHARE = 0.04  # of the makespan; shorter jobs fill gaps, and would only slow a refutation
_DECIDING_AREA = 0.85


def model_fits(run: Run) -> bool:
    """Whether CP-SAT can hold the whole model of a run that has a schedule."""
    own = _in_small_numbers(run)
    return why_not_solvable(own, own.value) is None


def _in_small_numbers(run: Run) -> Run:
    """A makespan is on its own clock from the start. The bounds on a sum stay on the instance's."""
    return run.on_own_clock() if run.question.costs else run


class Prover:
    """`close_gap` may run in one thread while the other methods run in another.

    The bounds must be prepared. `suggest` gets the bookings of the long jobs, where those alone fit in time.
    """

    def __init__(self, bounds: BoundSequence, suggest: Suggest = lambda _: None) -> None:
        self.run = bounds.run
        self._bounds = bounds
        self._suggest = suggest
        self._job_count = _FEWEST_JOBS
        self._prices = bounds.true_prices
        # A rounded problem may have other capacities than the prices count on.
        same_capacities = bounds.problem.capacity == bounds.problem.true_capacity
        self._relaxed_prices = bounds.prices if same_capacities else None
        self._priced_nodes_fit_in = inf  # a makespan that they alone cannot refute

    def close_gap(self, seconds: float, workers: int) -> None:
        """Look for a better schedule than the best, anew whenever someone else finds one."""
        self._descend(seconds, workers, None, lambda _: False)

    def on_priced_nodes(self, seconds: float, workers: int) -> None:
        """Ask the same where only the nodes that the LP prices have limits. That gives a bound alone."""

        def is_too_easy(looking_for: int) -> bool:
            return 2 * (looking_for + 1) < (self.run.lower_bound or 0) + self.run.most_wanted + 1

        if not self.run.should_stop() and self._priced_nodes is not None:
            self._descend(seconds, workers, self._priced_nodes, is_too_easy)

    def _descend(
        self, seconds: float, workers: int, relaxation: Relaxation | None, give_up: Callable[[int], bool]
    ) -> None:
        """`give_up` gets the largest makespan that CP-SAT still looks for, once it has found a solution."""
        run = self.run
        deadline = run.seconds + seconds
        is_over = False

        def outdated(looking_for: int) -> bool:
            nonlocal is_over
            is_over = looking_for < most and give_up(looking_for)
            value = looking_for if own is run else own.transformation.clock.to_instance(looking_for)
            return is_over or (run.best()[1] <= value and run.seconds > began + _SETTLING_SECONDS)

        while not is_over and not run.should_stop() and (began := run.seconds) < deadline:
            own = _in_small_numbers(run)
            most = own.most_wanted
            verdict = solve_within(
                own,
                self._prices,
                most,
                seconds=deadline - began,
                workers=workers,
                relaxation=relaxation,
                outdated=outdated,
            )
            if verdict is Verdict.SOLVED:
                self._priced_nodes_fit_in = min(self._priced_nodes_fit_in, run.lower_bound or 0)
                return

    def raise_bound(self, seconds: float) -> None:
        """Use both ways that cannot close the gap."""
        deadline = self.run.seconds + seconds
        self.bound_by_largest_jobs(seconds / 3)
        self.refute_from_below(deadline - self.run.seconds)

    def refute_from_below(self, seconds: float) -> None:
        """Refute makespans from the bound upwards. A tight horizon prunes far more than a loose one."""
        run = self.run
        deadline = self.run.seconds + seconds
        parts = _FIRST_STEP
        # With long jobs, half the step is hardly easier to refute, so giving one up is a loss.
        patience = 3 / 4 if self.long_jobs_decide else 1 / 3
        while not run.should_stop() and (left := deadline - run.seconds) > 0:
            bound = run.lower_bound or 0
            best = run.most_wanted + 1
            most = bound + (best - 1 - bound) // parts
            if most == best - 1:  # that is `close_gap`'s question
                return
            if self._refutes(most, best, left * patience if most > bound else left):
                was_quick = deadline - run.seconds > left * (1 - _QUICK_REFUTATION)
                parts = max(2, parts // 2) if was_quick else parts
            elif parts > 64 * _FIRST_STEP:
                return
            else:
                parts *= 4

    def _refutes(self, most: int, best: int, seconds: float) -> bool:
        problem = self._bounds.problem
        relaxation = None
        if self.long_jobs_decide:
            count = min(max(_MOMENTS_IN_THE_GAP * most // (best - most), _FEWEST_MOMENTS), _MOST_MOMENTS)
            relaxation = Relaxation(problem, self.long_jobs, count)
        elif problem is not self.run.problem:
            relaxation = Relaxation(problem, range(len(problem.jobs)))
        elif most < self._priced_nodes_fit_in:
            relaxation = self._priced_nodes
        verdict = solve_within(
            self.run,
            self._relaxed_prices,
            most,
            seconds=seconds,
            relaxation=relaxation,
            suggest=self._suggest,
        )
        if verdict is Verdict.SOLVED:
            self._priced_nodes_fit_in = min(self._priced_nodes_fit_in, self.run.lower_bound or 0)
        return verdict is Verdict.NONE_EXISTS

    def bound_by_largest_jobs(self, seconds: float) -> None:
        """Solve ever more of the largest jobs alone, until that gets too hard. A later call goes on there."""
        run = self.run
        problem = self._bounds.problem
        deadline = self.run.seconds + seconds
        while not run.should_stop() and self._job_count <= min(_MOST_JOBS, len(problem.jobs) - 1):
            relaxation = Relaxation(problem, self._largest_first[: self._job_count])
            if not self._is_quick(problem, self._largest_first[: self._job_count]):
                return
            most = run.most_wanted
            left = deadline - run.seconds
            if (
                solve_within(run, self._relaxed_prices, most, seconds=left, relaxation=relaxation)
                is Verdict.UNKNOWN
            ):
                return
            self._job_count += 1 + self._job_count // 5

    @cached_property
    def long_jobs_decide(self) -> bool:
        """Whether durations are long, and a few jobs hold nearly all the work."""
        if (self.run.lower_bound or 0) <= _LONG_MAKESPAN:
            return False
        share = sum(self._areas[job] for job in self.long_jobs) / sum(self._areas)
        return share >= _DECIDING_AREA and self._is_quick(self._bounds.problem, self.long_jobs)

    def is_quick_to_build(self) -> bool:
        """Whether the whole model is small."""
        if self.run.should_stop() or count_placements(self.run.problem) > PARAMETERS.quick_placements:
            return False
        return model_fits(self.run)

    def _is_quick(self, problem: Problem, jobs: list[int]) -> bool:
        is_small = count_placements(problem, jobs) <= PARAMETERS.quick_placements
        return is_small and not why_too_large(problem, self.run.best()[1], jobs)

    @cached_property
    def _priced_nodes(self) -> Relaxation | None:
        """The relaxation to the nodes that the LP prices, if it leaves far fewer modes to choose from."""
        problem = self.run.problem
        prices = self._bounds.prices
        if self._bounds.problem is not problem or not prices.supply or not self.is_quick_to_build():
            return None
        weight = prices.supply_by_twins()
        least = PARAMETERS.priced_node_weight * prices.supply
        nodes = frozenset(node for node, first in enumerate(problem.topology.orbit) if weight[first] >= least)
        jobs = range(len(problem.jobs))
        modes = [modes_of(problem).of_job(job) for job in jobs]
        left = sum(len(on_nodes(problem, of_job, nodes)) for of_job in modes)
        return Relaxation(problem, jobs, nodes=nodes) if 2 * left <= sum(map(len, modes)) else None

    @cached_property
    def _areas(self) -> list[float]:
        problem = self._bounds.problem
        prices = self._bounds.prices
        price = [min(by_pace) / (prices.supply or 1) + 1e-3 for by_pace in prices.cheapest]
        jobs = zip(least_durations(problem), problem.shape_of, strict=True)
        return [duration * price[shape.number] for duration, shape in jobs]

    @cached_property
    def _largest_first(self) -> list[int]:
        """A long job constrains the makespan more than a wide one of the same area."""
        durations = least_durations(self._bounds.problem)
        return sorted(range(len(durations)), key=lambda job: -durations[job] * self._areas[job])

    @cached_property
    def long_jobs(self) -> list[int]:
        """The largest of the jobs that last a notable part of the makespan."""
        durations = least_durations(self._bounds.problem)
        shortest = (self.run.lower_bound or 0) * _LONG_SHARE
        long_jobs = [job for job in self._largest_first if durations[job] >= shortest]
        return long_jobs[: PARAMETERS.most_jobs_to_try]
