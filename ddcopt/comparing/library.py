"""The benchmark library: listing it, and taking an improvement into its records."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from ddcopt import catalog
from ddcopt.comparing.folder import StudyFolder
from ddcopt.comparing.records import (
    CompactSchedule,
    Origin,
    Record,
    SecondProof,
    best_known,
    find_record,
    read_record,
    record_files,
)
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_instance, read_result
from ddcopt.methods.audit import check
from ddcopt.methods.confirming import Confirmation, confirm
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result

_COLUMNS = ["instance", "suites", "jobs", "pools", "best_known", "lower_bound", "certified_bound", "found_by"]
_COLUMNS += ["proved_by", "confirmed_by"]


class RecordUpdate(NamedTuple):
    """What became of one result that was offered to the library."""

    instance: str
    outcome: Literal["improved", "unchanged", "skipped", "rejected"]
    remarks: list[str]


def list_instances(suite: str = "all") -> pd.DataFrame:
    """One row for each bundled instance of a suite, with its best makespan and bound, and who gave them."""
    suites = catalog.suites()
    paths = catalog.bundled()
    if suite not in suites and suite not in paths:
        raise InputError(f"no suite {suite!r}: choose from {', '.join(suites)}" + did_you_mean(suite, suites))
    rows = []
    for name in suites[suite].instances if suite in suites else [suite]:
        instance = read_instance(paths[name])
        within = " ".join(other for other in suites if other != "all" and name in suites[other].instances)
        row: list[Any] = [name, within, len(instance.jobs), len(instance.datacenter.pools)]
        if (best := find_record(instance)) is not None:
            row += [best.makespan, best.lower_bound, best.certified_bound, best.schedule_from.method]
            row += [best.bound_source, best.second_opinion] if best.is_proven else []
        rows.append(dict(zip(_COLUMNS, row, strict=False)))
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[2:7], "Int64"))


def orphaned_records() -> list[Path]:
    """The files of records whose instance has been changed or removed."""
    digests = {read_instance(path).digest for path in catalog.bundled().values()}
    return [path for path in record_files() if read_record(path).digest not in digests]


def improve_records(
    sources: Iterable[Result | PathLike], *, trust_solver: bool = False
) -> list[RecordUpdate]:
    """Check results, result files or the runs in study folders, and keep what beats the library's records.

    A bound is taken as far as its certificate proves it, and further only with `trust_solver`.
    """
    instances = [read_instance(path).replace(name=name) for name, path in catalog.bundled().items()]
    by_digest = {instance.digest: instance for instance in instances}
    by_name = {instance.name: instance for instance in instances}
    verdicts = []
    for result in _results(sources):
        instance = by_digest.get(result.digest) if result.digest else by_name.get(result.instance)
        if instance is None:
            verdicts.append(RecordUpdate(result.instance, "skipped", ["no bundled instance has its content"]))
        else:
            verdicts.append(take_in(instance, result, trust_solver=trust_solver))
    return verdicts


def confirm_record(instance: Instance, time_limit: float) -> Confirmation:
    """Prove a record's optimum again, and store who did. A shorter schedule replaces the record's instead."""
    result = best_known(instance)
    if result is None or result.status != "optimal":
        raise InputError(f"the library has no proven optimum of {instance.name}")
    answer = confirm(instance, result, time_limit=time_limit)
    record = find_record(instance)  # read anew, since the proof may have taken hours
    if answer.shorter is not None:
        take_in(instance, answer.shorter, trust_solver=False)
    elif answer and record is not None and record.makespan == answer.makespan:
        proof = SecondProof(prover=answer.by, seconds=answer.seconds, versions=answer.versions)
        record.replace(confirmed_by=proof).write()
    return answer


def take_in(instance: Instance, result: Result, *, trust_solver: bool) -> RecordUpdate:
    """Check one result, and write what it improves into the instance's record."""
    update = partial(RecordUpdate, instance.name)
    if result.objective != "makespan":
        return update("skipped", [f"records are of the makespan, not of {result.objective}"])
    if result.makespan is None:
        return update("skipped", [f"{result.method} has no schedule"])
    if violations := check(instance, result):
        return update("rejected", violations[:5])
    stored = record = find_record(instance)
    remarks: list[str] = []
    makespan = result.makespan
    if result.constrained and result.lower_bound is not None:
        remarks.append(f"the bound {result.lower_bound} holds only under side constraints, so it is left out")
        result = result.replace(status="feasible", lower_bound=None, certificate=None)
    if record is None or makespan < record.makespan:
        record = _with_schedule(record, instance, result, remarks)
    if (result.lower_bound or 0) > record.makespan:
        fault = f"its bound {result.lower_bound} is above the record's checked schedule of {record.makespan}"
        return update("rejected", [fault])
    record = _with_bound(record, result, trust_solver, remarks)
    if record is stored:
        return update("unchanged", remarks)
    record.write()
    return update("improved", remarks)


def _results(sources: Iterable[Result | PathLike]) -> Iterator[Result]:
    for source in sources:
        if isinstance(source, Result):
            yield source
        elif os.path.isdir(source):
            yield from map(read_result, StudyFolder(Path(source)).finished_files())
        else:
            yield read_result(source)


def _with_schedule(record: Record | None, instance: Instance, result: Result, remarks: list[str]) -> Record:
    schedule = {
        "makespan": result.makespan,
        "schedule": CompactSchedule.of(instance, result),
        "schedule_from": Origin.of(result),
    }
    remarks.append(f"makespan {record.makespan if record else 'none'} -> {result.makespan} ({result.method})")
    if record is None:
        return Record.model_validate({"instance": instance.name, "digest": instance.digest} | schedule)
    record = record.replace(**schedule, confirmed_by=None)
    if (record.lower_bound or 0) <= record.makespan:
        return record
    remarks.append(
        f"the stored bound {record.lower_bound} ({record.bound_source}) was wrong and is withdrawn"
    )
    kind = record.certificate["kind"] if record.certificate else None
    return record.replace(lower_bound=record.certified_bound, bound_source=kind, bound_from=None)


def _with_bound(record: Record, result: Result, trust_solver: bool, remarks: list[str]) -> Record:
    def raised(bound: int, source: str | None, backing: str) -> Record:
        before = "none" if record.lower_bound is None else record.lower_bound
        remarks.append(f"bound {before} -> {bound} ({source}, {backing})")
        return record.replace(lower_bound=bound, bound_source=source, bound_from=Origin.of(result))

    if result.certificate is not None and _beats(result.certificate["bound"], record.certified_bound):
        certified = result.certificate["bound"]
        record = record.replace(certificate=result.certificate)
        if _beats(certified, record.lower_bound):
            record = raised(certified, result.certificate["kind"], "certified")
        else:
            remarks.append(f"the bound is now certified up to {certified}")
    if result.lower_bound is not None and _beats(result.lower_bound, record.lower_bound):
        if trust_solver:
            return raised(result.lower_bound, result.bound_source or result.method, "taken on trust")
        remarks.append(f"the bound {result.lower_bound} has no certificate; --trust-solver would take it")
    return record


def _beats(bound: int, other: int | None) -> bool:
    return other is None or bound > other
