"""Checking what a row requires: whether a job can have those fields, and whether it fits the data centre."""

import math
from decimal import ROUND_CEILING, Decimal
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from ddcopt.importers.account import Note
from ddcopt.importers.options import ImportSettings
from ddcopt.importers.records import CheckedRequirements, Requirements
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.faults import first_fault
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.infeasibility import why_unplaceable
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.tables import Problem

_NO_MORE_THAN_A_DEMAND = Requirements(())[1:]
GPU_KINDS = ("accelerator", "gpu")


class RequirementsChecker:
    """`check` gives the `CheckedRequirements` of a row, and remembers them for the next equal row."""

    def __init__(self, datacenter: Datacenter, settings: ImportSettings) -> None:
        self.settings = settings
        self.check = lru_cache(maxsize=2**14)(self._check)
        self.kinds_of_unfit_jobs: set[str] = set()
        self._problem = Problem(Instance(datacenter=datacenter))
        self._most_memory_that_fits: dict[tuple[Any, ...], Decimal] = {}

    def _check(self, requirements: Requirements) -> CheckedRequirements:
        fields = self._with_options(requirements)
        demand = fields["demand"]
        notes = self._round_to_cards(demand)
        notes += _round_up(demand, "") + _round_up(fields.get("bandwidth", {}), " bandwidth")
        memory = demand.get("memory", 0)
        apart_from_memory = (*(demand | {"memory": 0}).items(), *requirements[1:])
        # In real logs most jobs differ in memory alone, and a job fits if one with more memory did.
        if 0 < memory <= self._most_memory_that_fits.get(apart_from_memory, 0):
            return CheckedRequirements(fields, notes)
        try:
            job = Job.model_validate({"name": "job", "work": 0} | fields)
        except ValidationError as error:
            return CheckedRequirements({}, fault=first_fault(error))
        unfit = why_unplaceable(self._problem, job)
        if unfit:
            self.kinds_of_unfit_jobs.update(job.demand)
        elif memory:
            self._most_memory_that_fits[apart_from_memory] = memory
        return CheckedRequirements(fields, notes, unfit=unfit)

    def _round_to_cards(self, demand: dict[str, Decimal]) -> tuple[Note, ...]:
        """Round GPUs up in place. A pool is divisible, so it would put three jobs of 0.6 on two cards."""
        for kind in GPU_KINDS:
            if demand.get(kind, 0) % 1:
                if self.settings.share_gpus:
                    return (("merged", "jobs with part of a GPU, which draw on a pool's GPUs as one stock"),)
                demand[kind] = Decimal(math.ceil(demand[kind]))
                return (("rounded", "jobs with part of a GPU, given whole cards unless --share-gpus is set"),)
        return ()

    def _with_options(self, requirements: Requirements) -> dict[str, Any]:
        """The requirements that are set, as the fields of a job, changed as the options ask."""
        settings = self.settings
        demand = dict(requirements.demand)
        fields: dict[str, Any] = {"demand": demand}
        if requirements[1:] != _NO_MORE_THAN_A_DEMAND:
            fields = {key: value for key, value in requirements._asdict().items() if value is not None}
            fields |= {key: dict(fields[key]) for key in ("bandwidth", "requires")} | {"demand": demand}
        for kind in settings.ignore:
            for key in ("demand", "bandwidth", "requires"):
                fields.get(key, {}).pop(kind, None)
        if settings.max_latency is not None and demand.get("memory"):
            fields.setdefault("max_latency", settings.max_latency)
        if settings.bandwidth and demand.get("cpu"):
            rates = {kind: rate * demand[kind] for kind, rate in settings.bandwidth.items() if kind in demand}
            fields["bandwidth"] = rates | fields.get("bandwidth", {})
        return fields


def _round_up(amounts: dict[str, Decimal], label: str) -> tuple[Note, ...]:
    """Round the amounts up to thousandths in place, with a note for each one that changes."""
    notes: list[Note] = []
    for kind, amount in amounts.items():
        if isinstance(amount, Decimal) and 0 < amount <= MAX_AMOUNT and amount % THOUSANDTH:
            amounts[kind] = amount.quantize(THOUSANDTH, ROUND_CEILING)
            notes.append(("rounded", f"jobs whose {kind}{label} was rounded up to a thousandth"))
    return tuple(notes)
