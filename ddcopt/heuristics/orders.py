"""The orders in which ready jobs can be offered to any policy."""

import inspect
from collections.abc import Callable, Sequence
from graphlib import TopologicalSorter
from math import inf
from random import Random
from typing import Any

import numpy as np

from ddcopt.errors import InputError, did_you_mean
from ddcopt.heuristics.lookup import load_callable
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.instance import Job

OrderChoice = str | Callable[..., Any]
JobOrder = Callable[[list[Job], FreeCapacity], Sequence[Job]]


def _by_key(key: Callable[[Job], Any]) -> JobOrder:
    """The order of rising keys. Ties keep the instance's order."""
    return lambda jobs, free: sorted(jobs, key=key)


def _sizes(free: FreeCapacity) -> Callable[[Job], float]:
    """A job's *size* is the sum, over the kinds, of all its workers' demand over the whole capacity."""
    capacity: dict[str, float] = {"memory": 0}
    for pool in free.instance.datacenter.pools:
        capacity[pool.kind] = capacity.get(pool.kind, 0) + float(pool.capacity)
        capacity["memory"] += float(pool.local_memory)

    def size(job: Job) -> float:
        shares = (float(amount) / (capacity.get(kind) or inf) for kind, amount in sorted(job.demand.items()))
        return job.workers * sum(shares)

    return size


def _largest_area_first(jobs: list[Job], free: FreeCapacity) -> list[Job]:
    """A job's *area* is its work times its size."""
    size = _sizes(free)
    return sorted(jobs, key=lambda job: float(job.work) * size(job), reverse=True)


def _smallest_area_first(jobs: list[Job], free: FreeCapacity) -> list[Job]:
    """Areas are compared to 12 digits, so that rounding errors break no tie."""
    size = _sizes(free)
    return sorted(jobs, key=lambda job: float(f"{float(job.work) * size(job):.12g}"))


class Wfp3:
    """WFP3 (Tang et al., 2009): the highest (wait / estimate)³ · size goes first, so jobs rise as they wait.

    A job without an `estimate` has its work as one. No estimate counts as less than a tick.
    """

    def __init__(self, free: FreeCapacity) -> None:
        jobs = free.instance.jobs
        self._release = np.array([job.release for job in jobs])
        self._size = np.array(list(map(_sizes(free), jobs)))
        estimates = [job.work if job.estimate is None else job.estimate for job in jobs]
        self._estimate = np.array(estimates, float).clip(1)

    def ranked(self, waiting: list[int], now: int) -> list[int]:
        """These job numbers by falling priority. Ties keep the instance's order."""
        jobs = np.sort(waiting)
        priority = ((now - self._release[jobs]) / self._estimate[jobs]) ** 3 * self._size[jobs]
        return jobs[np.argsort(-priority, kind="stable")].tolist()


def _longest_chain_first(jobs: list[Job], free: FreeCapacity) -> list[Job]:
    """A job's *chain* is the most work along any path of jobs that starts with it and follows `after`."""
    by_name = {job.name: job for job in jobs}
    chain = {job.name: job.work for job in jobs}
    dependent = {job.name: job.after for job in jobs if job.after}
    for name in reversed(list(TopologicalSorter(dependent).static_order())):
        for earlier in by_name[name].after:
            chain[earlier] = max(chain[earlier], by_name[earlier].work + chain[name])
    return sorted(jobs, key=lambda job: chain[job.name], reverse=True)


by_arrival = _by_key(lambda job: job.release)
_FIXED_ORDERS: dict[str, JobOrder] = {
    "arrival": by_arrival,
    "longest": _by_key(lambda job: -job.work),
    "shortest": _by_key(lambda job: job.work),
    "area": _largest_area_first,
    "smallest-area": _smallest_area_first,
    "wfp3": by_arrival,  # only at first: the event loop ranks the queue by `Wfp3` before each pass
    "critical-path": _longest_chain_first,
    "due": _by_key(lambda job: inf if job.due is None else job.due),
}
ORDERS = ("own", *_FIXED_ORDERS, "random")
ORDERS_WITHOUT_DURATIONS = ("own", "arrival", "due", "random")


def find_order(choice: OrderChoice, seed: int = 0) -> JobOrder | None:
    """One of `ORDERS`, FILE.py:NAME, MODULE:NAME or a callable, as a function. None for the policy's own.

    A user's function is a sort key, `key(job)`, or returns the jobs in order, `order(jobs, free)`.
    """
    if choice == "own":
        return None
    if choice == "random":
        return lambda jobs, free: Random(seed).sample(jobs, len(jobs))
    if isinstance(choice, str) and ":" not in choice:
        if choice not in _FIXED_ORDERS:
            raise InputError(
                f"unknown order {choice!r}: choose from {', '.join(ORDERS)}, or FILE.py:FUNCTION"
                + did_you_mean(choice, ORDERS)
            )
        return _FIXED_ORDERS[choice]
    function = load_callable(*choice.rsplit(":", 1)) if isinstance(choice, str) else choice
    if _accepts(function, "job"):
        return _by_key(function)
    if _accepts(function, "jobs", "free"):
        return function
    raise InputError(f"the order {choice!r} must be a sort key, key(job), or a function order(jobs, free)")


def _accepts(function: Any, *arguments: str) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code, such as `operator.attrgetter`, may not tell
        return True
    return True
