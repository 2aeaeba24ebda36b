"""From a policy's answers, which are not trusted, to footprints: of a job, or of a gang worker by worker."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

from ddcopt.errors import did_you_mean
from ddcopt.heuristics.interface import Blocked, GangPlacement, Placement
from ddcopt.heuristics.state import RunState
from ddcopt.problem.fields import exact_number, show_amount
from ddcopt.problem.gangs import GangAttempt
from ddcopt.problem.pool_sets import EVERY_POOL
from ddcopt.problem.tables import Footprint, Problem, Shape, Split


class InvalidAnswer(Exception):
    """The end of a sentence that starts with the job."""


def is_refusal(answer: Any) -> bool:
    """Whether the answer is a `Blocked` with a cause in words."""
    return isinstance(answer, Blocked) and isinstance(answer.cause, str) and answer.cause != ""


def placement_of(problem: Problem, worker: Footprint) -> Placement:
    """The footprint of a plain job or of one worker, in the terms of policies."""
    return Placement(problem.pool_names(worker.split, worker.pools), worker.split.share)


def offer_workers(state: RunState, shape: Shape, ask: Callable[[], Any]) -> Footprint | Blocked:
    """The whole gang, from one answer of `ask` after another. The ledger is left as it was.

    If a policy calls this while it is offered a worker of the gang, the workers before that one stay.
    """
    outer = state.gang
    gang = state.gang = outer if outer and outer.shape is shape else GangAttempt(state, shape)
    kept_workers = len(gang.workers)
    kept_undos = len(state.undos)
    free_cores = state.total.get("cpu", 0)
    try:
        whole = _completed(state, gang, ask)
    finally:
        while len(gang.workers) > kept_workers:
            gang.undo()
        state.total["cpu"] = free_cores
        state.gang = outer
    while isinstance(whole, Blocked) and len(state.undos) > kept_undos:
        state.undos.pop()()
    if outer is None:
        state.undos.clear()
    return whole


def _completed(state: RunState, gang: GangAttempt, ask: Callable[[], Any]) -> Footprint | Blocked:
    while missing := gang.shape.job.workers - len(gang.workers):
        state.stop_if_told()
        answer = ask()
        if is_refusal(answer):
            return answer
        placements = [answer]
        if isinstance(answer, GangPlacement):
            placements = list(answer.workers) if isinstance(answer.workers, list | tuple) else []
            if len(placements) != missing:
                raise InvalidAnswer(f"a list of {len(placements)} placements for {missing} workers")
        for placement in placements:
            worker = footprint_of(state, gang.shape, placement)
            # A host that has no room for a second worker still counts with its cores in contention ratios.
            free_cores = state.total["cpu"] - worker.split.amounts[0]
            gang.add(worker)
            state.total["cpu"] = free_cores
    return gang.whole() or Blocked("network")


def footprint_of(state: RunState, shape: Shape, answer: Any) -> Footprint:
    """The footprint of a policy's placement of a plain job or of one worker, if it keeps the rules."""
    if not isinstance(answer, Placement) or not isinstance(answer.pools, Mapping):
        raise InvalidAnswer(
            f"the answer {reprlib.repr(answer)}; it must be Placement(pools by kind, remote_share), "
            "Blocked(cause in words) or None"
        )
    split = _split(shape, answer.remote_share)
    footprint = state.problem.footprint(split, _pools(state, split, answer.pools))
    if not footprint.pace.within_limit:
        raise InvalidAnswer(
            f"a latency of {float(footprint.pace.latency):.10g} ns, "
            f"above its limit of {split.job.max_latency} ns"
        )
    resource = state.overfull(footprint.uses)
    if resource is not None:
        earlier = state.gang.workers if state.gang and not shape.job.share_hosts else []
        if any(worker.pools[0] == footprint.pools[0] for worker in earlier):
            raise InvalidAnswer(f"the host {answer.pools['cpu']} for two workers, without share_hosts")
        raise InvalidAnswer(
            f"an overfull placement: it needs {show_amount(footprint.uses[resource])} of the "
            f"{state.problem.topology.resource_name(resource)}, "
            f"which has {show_amount(state.free[resource])} free"
        )
    return footprint


def _split(shape: Shape, share: Any) -> Split:
    for allowed in shape.shares:
        if allowed is share:
            return shape.split(allowed)
    try:
        return shape.split(shape.shares[shape.shares.index(exact_number(share))])
    except ValueError:
        listed = ", ".join(map(str, shape.shares))
        raise InvalidAnswer(f"the remote share {reprlib.repr(share)}; it can have {listed}") from None


def _pools(state: RunState, split: Split, names: Mapping[str, str]) -> tuple[int, ...]:
    sets = state.sets
    number = state.names.number
    if names.keys() != set(split.kinds):
        raise InvalidAnswer(
            f"pools for {list(names)}; at the remote share {split.share} it needs {list(split.kinds)}"
        )
    pools: list[int] = []
    together = EVERY_POOL if split.has_cpu else ~sets.confined
    for kind in split.kinds:
        name = names[kind]
        labels = split.job.requires.get(kind)
        if not isinstance(name, str) or name not in number:
            raise InvalidAnswer(f"the unknown pool {reprlib.repr(name)}" + did_you_mean(str(name), number))
        pool = number[name]
        described = state.problem.topology.pools[pool]
        if described.kind != kind:
            raise InvalidAnswer(f"the {described.kind} pool {name} for its {kind}")
        if labels and not sets.eligible(kind, labels) >> pool & 1:
            raise InvalidAnswer(f"{name}, which has none of the labels {', '.join(labels)}")
        if not together >> pool & 1:
            if any(not sets.trees(1 << other) >> pool & 1 for other in pools):
                raise InvalidAnswer(f"pools in more than one tree ({', '.join(names.values())})")
            reach = ", ".join(described.within_names)
            raise InvalidAnswer(f"{name}, which serves only cpu pools below {reach}")
        pools.append(pool)
        together &= sets.companions(pool)
    return tuple(pools)
