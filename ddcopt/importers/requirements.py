"""Checking what a row requires: whether a job can have those fields, and whether it fits the data centre."""

from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from frozendict import frozendict
from pydantic import ValidationError

from ddcopt.importers.account import Note
from ddcopt.importers.options import ImportSettings
from ddcopt.importers.records import Requirements
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.faults import first_fault
from ddcopt.problem.infeasibility import why_unplaceable
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.tables import Problem


class CheckedRequirements(NamedTuple):
    """Requirements as the fields of a job, with what the options add, and the verdict on them."""

    fields: dict[str, Any]
    notes: tuple[Note, ...] = ()
    fault: str | None = None  # why no job can have them
    unfit: str | None = None  # why such a job fits nowhere


class RequirementsChecker:
    """`check` gives the `CheckedRequirements` of a row, and remembers them for the next equal row."""

    def __init__(self, datacenter: Datacenter, settings: ImportSettings) -> None:
        self.settings = settings
        self.check = lru_cache(maxsize=2**14)(self._check)
        self.kinds_of_unfit_jobs: set[str] = set()
        self._problem = Problem(Instance(datacenter=datacenter))
        self._most_memory_that_fits: dict[Requirements, Decimal] = {}

    def _check(self, requirements: Requirements) -> CheckedRequirements:
        fields = self._with_options(requirements)
        try:
            job = Job.model_validate({"name": "job", "work": 0} | fields, context=[])  # [] mutes rounding
        except ValidationError as error:
            return CheckedRequirements({}, fault=first_fault(error))
        notes: list[Note] = []
        for field, label in (("demand", ""), ("bandwidth", " bandwidth")):
            for kind, amount in getattr(job, field).items():
                if amount != fields[field][kind]:
                    notes.append(("rounded", f"jobs whose {kind}{label} was rounded up to a thousandth"))
        exact = {key: getattr(job, key) for key in fields if getattr(job, key) != {}}
        return CheckedRequirements(exact, tuple(notes), unfit=self._why_unfit(job, requirements))

    def _with_options(self, requirements: Requirements) -> dict[str, Any]:
        settings = self.settings
        fields = {key: value for key, value in requirements._asdict().items() if value is not None}
        for key in ("demand", "bandwidth", "requires"):
            fields[key] = {kind: value for kind, value in fields[key].items() if kind not in settings.ignore}
        demand = fields["demand"]
        if settings.max_latency is not None and demand.get("memory"):
            fields.setdefault("max_latency", settings.max_latency)
        if settings.bandwidth and demand.get("cpu"):
            rates = {kind: rate * demand[kind] for kind, rate in settings.bandwidth.items() if kind in demand}
            fields["bandwidth"] = rates | fields["bandwidth"]
        return fields

    def _why_unfit(self, job: Job, requirements: Requirements) -> str | None:
        # In real logs most jobs differ in memory alone, and a job fits if one with more memory did.
        memory = job.demand.get("memory")
        others = {kind: amount for kind, amount in job.demand.items() if kind != "memory"}
        apart_from_memory = requirements._replace(demand=frozendict(others))
        if memory and memory <= self._most_memory_that_fits.get(apart_from_memory, 0):
            return None
        cause = why_unplaceable(self._problem, job)
        if cause:
            self.kinds_of_unfit_jobs.update(job.demand)
        elif memory:
            self._most_memory_that_fits[apart_from_memory] = memory
        return cause
