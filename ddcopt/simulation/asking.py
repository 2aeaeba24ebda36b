"""Putting a job to a policy, and trusting nothing in its answer."""

import reprlib
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from ddcopt.errors import PolicyError, did_you_mean
from ddcopt.heuristics.interface import Blocked, Placement
from ddcopt.heuristics.lookup import Policy, blaming, failure
from ddcopt.heuristics.orders import JobOrder, by_arrival
from ddcopt.heuristics.state import RunState
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.fields import exact_number, show_amount
from ddcopt.problem.pool_sets import EVERY_POOL
from ddcopt.problem.tables import Footprint, Split
from ddcopt.problem.topology import NONE

_UNEXPLAINED = Blocked("policy")


class _Invalid(Exception):
    """The end of a sentence that starts with the job."""


class PolicyCaller:
    """Calls one policy throughout one run, checks its answers, and counts its calls and its time."""

    def __init__(self, policy: Policy, ledger: RunState, view: FreeCapacity | None = None) -> None:
        self.policy = policy
        self.ledger = ledger
        self.problem = ledger.problem
        self.view = view or FreeCapacity(ledger)
        self.place = policy.fresh()
        self.calls = 0
        self.seconds = 0.0  # within the policy's own calls

    def job_order(self, order: JobOrder | None) -> list[int]:
        """All job numbers in the given order; without one, in the policy's own or else by release."""
        order = order or getattr(self.place, "order", None) or by_arrival
        with blaming(self.policy.name, "while it ordered the jobs"):
            jobs = order(list(self.ledger.seen.jobs), self.view)
            jobs = list(jobs if jobs is not None else ())
        return self._numbers(jobs, range(len(self.problem.jobs)), "order(jobs, free)", "jobs")

    def new_order(self) -> list[int] | None:
        """The ready jobs as the policy's `reorder` wants them now; None to leave them as they are."""
        started = perf_counter()
        with blaming(self.policy.name, f"while it reordered the queue at tick {self.ledger.now}"):
            jobs = self.place.reorder(self.view)  # type: ignore[attr-defined]
            jobs = None if jobs is None else list(jobs)
        self.seconds += perf_counter() - started
        if jobs is None:
            return None
        return self._numbers(jobs, sorted(self.ledger.waiting), "reorder(free)", "waiting jobs")

    def _numbers(self, jobs: list[Any], expected: Sequence[int], call: str, which: str) -> list[int]:
        numbers = [self.problem.job_index.get(getattr(job, "name", ""), NONE) for job in jobs]
        if sorted(numbers) != list(expected):
            raise PolicyError(
                f"policy {self.policy.name}: {call} must return each of the {len(expected)} {which} once, "
                f"not {reprlib.repr([getattr(job, 'name', job) for job in jobs])}"
            )
        return numbers

    def ask(self, number: int) -> Footprint | Blocked:
        """The policy's answer for a job. One that breaks the rules raises a `PolicyError`."""
        job = self.ledger.seen.jobs[number]
        started = perf_counter()
        try:
            answer = self.place(job, self.view)
        except (Exception, SystemExit) as error:
            raise failure(self.policy.name, f"on job {job.name} at tick {self.ledger.now}", error) from error
        self.seconds += perf_counter() - started
        self.calls += 1
        if answer is None:
            return _UNEXPLAINED
        if isinstance(answer, Blocked) and isinstance(answer.cause, str) and answer.cause:
            return answer
        try:
            return self._footprint(number, answer)
        except _Invalid as fault:
            raise PolicyError(
                f"policy {self.policy.name} gave job {job.name} at tick {self.ledger.now} {fault}"
            ) from None

    def ask_within(self, number: int, shown: Mapping[int, int]) -> Footprint | Blocked:
        """The answer if at most the `shown` amounts of these resources seem free, as the rest is reserved."""
        free = self.ledger.free
        hidden = {
            resource: free[resource] - most for resource, most in shown.items() if free[resource] > most
        }
        self.ledger.take(hidden)
        try:
            return self.ask(number)
        finally:
            self.ledger.give_back(hidden)

    def cause(self, number: int, answer: Blocked) -> str:
        """For a policy that gave none: what rules out every placement, else the policy itself."""
        if answer is not _UNEXPLAINED:
            return answer.cause
        requests = self.view.requests(self.problem.jobs[number])
        if any(next(request.usable_choices(), None) is not None for request in requests):
            return answer.cause
        return requests[-1].cause()

    def _footprint(self, number: int, answer: Any) -> Footprint:
        if not isinstance(answer, Placement) or not isinstance(answer.pools, Mapping):
            raise _Invalid(
                f"the answer {reprlib.repr(answer)}; it must be Placement(pools by kind, remote_share), "
                "Blocked(cause in words) or None"
            )
        split = self._split(number, answer.remote_share)
        footprint = self.problem.footprint(split, self._pools(split, answer.pools))
        if not footprint.pace.within_limit:
            raise _Invalid(
                f"a latency of {float(footprint.pace.latency):.10g} ns, "
                f"above its limit of {split.job.max_latency} ns"
            )
        resource = self.ledger.overfull(footprint.uses)
        if resource is not None:
            raise _Invalid(
                f"an overfull placement: it needs {show_amount(footprint.uses[resource])} of the "
                f"{self.problem.topology.resource_name(resource)}, "
                f"which has {show_amount(self.ledger.free[resource])} free"
            )
        return footprint

    def _split(self, number: int, share: Any) -> Split:
        splits = self.problem.shape_of[number].splits
        for split in splits:
            if split.share is share:
                return split
        try:
            exact = exact_number(share)
            return next(split for split in splits if split.share == exact)
        except (ValueError, StopIteration):
            allowed = ", ".join(str(split.share) for split in splits)
            raise _Invalid(f"the remote share {reprlib.repr(share)}; it can have {allowed}") from None

    def _pools(self, split: Split, names: Mapping[str, str]) -> tuple[int, ...]:
        sets = self.ledger.sets
        number = self.ledger.names.number
        if names.keys() != set(split.kinds):
            raise _Invalid(
                f"pools for {list(names)}; at the remote share {split.share} it needs {list(split.kinds)}"
            )
        pools: list[int] = []
        together = EVERY_POOL if split.has_cpu else ~sets.confined
        for kind in split.kinds:
            name = names[kind]
            labels = split.job.requires.get(kind)
            if not isinstance(name, str) or name not in number:
                raise _Invalid(f"the unknown pool {reprlib.repr(name)}" + did_you_mean(str(name), number))
            pool = number[name]
            described = self.problem.topology.pools[pool]
            if described.kind != kind:
                raise _Invalid(f"the {described.kind} pool {name} for its {kind}")
            if labels and not sets.eligible(kind, labels) >> pool & 1:
                raise _Invalid(f"{name}, which has none of the labels {', '.join(labels)}")
            if not together >> pool & 1:
                if any(not sets.trees(1 << other) >> pool & 1 for other in pools):
                    raise _Invalid(f"pools in more than one tree ({', '.join(names.values())})")
                raise _Invalid(f"{name}, which serves only cpu pools below {described.within}")
            pools.append(pool)
            together &= sets.companions(pool)
        return tuple(pools)
