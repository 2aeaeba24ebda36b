"""`worst_case`: search on cheap evidence, then leave out all that the proven ratio does not need."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from importlib import import_module
from itertools import islice

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.comparing.worst_case_search import (
    Candidate,
    JobCode,
    JobSpace,
    WorstCaseSearch,
    naming_the_instance,
    two_racks,
    with_value,
)
from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError, MethodRefused
from ddcopt.heuristics.lookup import PolicyChoice, find_policy
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options, solve
from ddcopt.problem.instance import Instance
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem

_LEAST_SECONDS = 0.01  # for a solve, even past the deadline

_MOST_JOBS = 12  # so that optima can be proven
_MOST_WORKERS = 4
_MOST_POOLS = 2000
_SEARCH_SHARE = 0.75  # of the time limit
_LEAST_PROOF_SECONDS = 15.0
_SECONDS_AFTER_A_TERMINATION = 0.8  # for the proof, since whoever sent SIGTERM will not wait long
_SECONDS_BEFORE_A_CHECKPOINT = 2.0  # a policy that fails at once leaves an older file alone


@dataclass(frozen=True)
class WorstCase:
    """An instance with the policy's schedule, and the optimum's or the other policy's as `reference`."""

    instance: Instance
    result: Result
    reference: Result
    against: str | None = None
    tried: int = 0  # instances
    notes: tuple[str, ...] = ()

    @property
    def ratio(self) -> float:
        """The policy's makespan over the reference's, both counted from the first release."""
        assert self.result.makespan is not None and self.reference.makespan
        first_release = min(job.release for job in self.instance.jobs)
        return (self.result.makespan - first_release) / (self.reference.makespan - first_release)

    @property
    def proven(self) -> bool:
        """False only if time ran out before the optimum was proven. The true ratio may then be higher."""
        return self.against is not None or self.reference.status == "optimal"

    @property
    def reference_name(self) -> str:
        """What the policy is set against, in words."""
        return self.against or ("the optimum" if self.proven else "the best schedule found")

    def __repr__(self) -> str:
        return (
            f"<WorstCase of {self.result.method!r}: {len(self.instance.jobs)} jobs, makespan "
            f"{self.result.makespan} against {self.reference.makespan} for {self.reference_name}, "
            f"ratio {self.ratio:.2f}>"
        )


def worst_case(
    policy: PolicyChoice,
    *,
    against: PolicyChoice | None = None,
    jobs: int = 8,
    gang_size: int = 1,
    datacenter: DatacenterSource | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    seed: int = 0,
    iterations: int | None = None,
    checkpoint: Callable[[Instance], None] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> WorstCase:
    """Find a small instance on which a policy is far from the optimum, and in which every job matters.

    Ctrl-C ends the search, and goes on to prove and shrink the worst instance so far. After SIGTERM or SIGHUP
    that gets only a second; the outcome goes to `checkpoint`, and the signal then takes its course. If a
    policy fails on an instance, the `PolicyError` has that as its `instance`.

    Args:
        policy: a built-in name, FILE.py:FUNCTION, or a function or class.
        against: another policy, to take the optimum's place.
        jobs: the most jobs in the instance, up to 12.
        gang_size: the most workers of a job, up to 4. Gangs may have traffic and a slowdown across racks.
        datacenter: a `Datacenter`, an instance, a file or a preset; by default two small racks.
        time_limit: wall seconds. The search takes three quarters; proofs may take the rest, or 15 if more.
        seed: for the search.
        iterations: the most instances to try, which makes the search repeat exactly.
        checkpoint: called now and then with the worst instance so far, whose `meta` marks it as unfinished.
        progress: called with each higher ratio.
    """
    started = time.monotonic()
    check_options(Options(time_limit, seed=seed, iterations=iterations))
    if isinstance(jobs, bool) or not isinstance(jobs, int) or not 1 <= jobs <= _MOST_JOBS:
        raise InputError(f"jobs must be from 1 to {_MOST_JOBS}, so that optima can be proven; not {jobs!r}")
    if not isinstance(gang_size, int) or not 1 <= gang_size <= _MOST_WORKERS:
        raise InputError(f"the gang size must be from 1 to {_MOST_WORKERS}, not {gang_size!r}")
    chosen = find_policy(policy)
    rival = None if against is None else find_policy(against)
    site = two_racks() if datacenter is None else load_datacenter(datacenter)
    if len(site.pools) > _MOST_POOLS:
        raise InputError(
            f"the data centre has {len(site.pools):,} pools, past the limit of {_MOST_POOLS:,} for a "
            "worst case; try a few of its racks"
        )
    space = JobSpace(site, gang_size)
    if rival is None:  # or loading CP-SAT would take all the time that a termination leaves for the proof
        import_module("ddcopt.methods.auto")

    def report(activity: str) -> None:
        if progress is not None:
            progress(Progress(time.monotonic() - started, None, None, activity))

    search_end = started + _SEARCH_SHARE * time_limit
    search = WorstCaseSearch(space, chosen, rival, seed, lambda: time.monotonic() >= search_end)
    saved: list[Candidate] = []

    def save(best: Candidate) -> None:
        if checkpoint and saved != [best] and time.monotonic() > started + _SECONDS_BEFORE_A_CHECKPOINT:
            saved[:] = [best]
            meta = {"family": "worst", "unfinished": True}
            checkpoint(space.instance(best.codes).replace(name="worst-unfinished", meta=meta))

    with stop_signals() as stop:
        best, tried, notes = _search_for_the_worst(search, jobs, iterations, report, save)
        save(best)
        report(f"proving and shrinking a ratio of {best.ratio:.2f}")
        deadline = max(started + time_limit, time.monotonic() + _LEAST_PROOF_SECONDS)
        if stop.is_termination:
            deadline = time.monotonic() + _SECONDS_AFTER_A_TERMINATION
        # The signal has been answered by ending the search. If it still stood, no proof could start.
        answered = stop.signal
        stop.signal = None
        shrinker = _Shrinker(space, policy, against, deadline)
        with stop_signals(on_stop=shrinker.stop):
            try:
                case = _named(replace(shrinker.shrink(best.codes), tried=tried), seed, jobs, gang_size)
            finally:
                stop.signal = answered or stop.signal
            if checkpoint and stop.is_termination:  # the program may end before this returns
                checkpoint(case.instance)
    if not shrinker.complete:
        advice = "" if stop.signal else "; raise the time limit"
        notes.append(f"the proofs were cut short, so some jobs may not matter{advice}")
    elif case.ratio < best.ratio:
        notes.append(f"the search saw a ratio of {best.ratio:.2f}, so a policy does not repeat its choices")
    if case.ratio <= 1 and case.proven:
        notes.append(f"no instance was found on which {chosen.name} loses to {case.reference_name}")
    return replace(case, notes=tuple(notes))


def _search_for_the_worst(
    search: WorstCaseSearch,
    jobs: int,
    iterations: int | None,
    report: Callable[[str], None],
    save: Callable[[Candidate], None],
) -> tuple[Candidate, int, list[str]]:
    """The candidate of the highest ratio, the number of instances that were tried, and notes."""
    best = search.first(jobs)
    tried = 0
    try:
        for candidate in islice(search.candidates(best), iterations):
            if search.should_stop():
                note = f"the time limit ended the search at {tried:,} instances"
                return best, tried, [] if iterations is None else [note]
            tried += 1
            if candidate.ratio > best.ratio:
                best = candidate
                report(f"ratio {best.ratio:.2f} after {tried:,} instances")
            save(best)
    except KeyboardInterrupt:
        return best, tried, ["the search was interrupted"]
    return best, tried, []


@dataclass
class _Shrinker:
    """Simplifies a worst case as long as its proven ratio does not fall.

    `complete` stays True while every instance got an exact verdict before the deadline.
    """

    space: JobSpace
    policy: PolicyChoice
    against: PolicyChoice | None
    deadline: float
    complete: bool = True

    def stop(self) -> None:
        """End the shrinking with what it has."""
        self.deadline = time.monotonic()

    def shrink(self, codes: list[JobCode]) -> WorstCase:
        """Ends when no one change of `_simpler` keeps the ratio, at the deadline, or on Ctrl-C."""
        if (case := self._measure(self.space.instance(codes), Fraction(0))) is None:
            raise InputError("the time ran out before one instance was scheduled; raise the time limit")
        seen = {case.instance.jobs}
        while True:
            for simpler in _simpler(codes):
                if not case.proven or time.monotonic() >= self.deadline:
                    self.complete = False
                    return case
                instance = self.space.instance(simpler)
                if instance.jobs in seen:  # the ratio only rises, so what fell short once still does
                    continue
                seen.add(instance.jobs)
                if (found := self._measure(instance, _exact_ratio(case))) is not None and found.proven:
                    codes = simpler
                    case = found
                    break
            else:
                return case

    def _measure(self, instance: Instance, needed: Fraction) -> WorstCase | None:
        """None if the ratio is below `needed`."""
        result = self._solve(instance, self.policy)
        if result.makespan is None:
            return None
        if result.makespan < needed * max(fastest_durations(Problem(instance))):
            return None
        if self.against is None:
            try:
                optimum = self._solve(instance, "cpsat", result)
            except MethodRefused:  # on a large data centre, where a bound usually settles so few jobs
                optimum = self._solve(instance, "auto", result)
            case = WorstCase(instance, result, optimum)
        else:
            rival = self._solve(instance, self.against)
            case = WorstCase(instance, result, rival, rival.method)
        self.complete &= case.proven
        return case if case.reference.makespan and _exact_ratio(case) >= needed else None

    def _solve(self, instance: Instance, method: PolicyChoice, start: Result | None = None) -> Result:
        seconds = max(_LEAST_SECONDS, self.deadline - time.monotonic())
        with naming_the_instance(instance):
            result = solve(instance, method, time_limit=seconds, workers=1, start=start)
        if result.stop_reason == "interrupted":
            self.stop()
        self.complete &= result.status != "unknown"
        return result


def _exact_ratio(case: WorstCase) -> Fraction:
    return Fraction(case.result.makespan or 0, case.reference.makespan or 1)


def _simpler(codes: list[JobCode]) -> Iterator[list[JobCode]]:
    """Without one job; then with one field of one job at its plainest."""
    if len(codes) > 1:
        for job in range(len(codes)):
            yield [*codes[:job], *codes[job + 1 :]]
    for field_number in reversed(range(len(codes[0]))):
        for job, code in enumerate(codes):
            if code[field_number]:
                yield [*codes[:job], with_value(code, field_number, 0), *codes[job + 1 :]]


def _named(case: WorstCase, seed: int, jobs: int, gang_size: int) -> WorstCase:
    """The instance under a name of its own, with what it takes to find it again."""
    words = ["worst", case.result.method, *(["against", case.against] if case.against else [])]
    name = "-".join(re.sub(r"\(.*", "", word, flags=re.DOTALL).rpartition(":")[2].strip() for word in words)
    found_by = {"policy": case.result.method, "against": case.against, "jobs": jobs, "seed": seed}
    if gang_size > 1:
        found_by["gang_size"] = gang_size
    meta = {"family": "worst", "parameters": found_by | {"iterations": case.tried}}
    return replace(
        case,
        instance=case.instance.replace(name=name, meta=meta),
        result=case.result.replace(instance=name),
        reference=case.reference.replace(instance=name),
    )
