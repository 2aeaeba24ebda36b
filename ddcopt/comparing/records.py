"""The best known schedule and bound of a bundled instance, found by the instance's digest."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator

from ddcopt import catalog
from ddcopt.checking.schedules import check_result
from ddcopt.errors import InputError
from ddcopt.files import write_json
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.fields import Frozen, Share
from ddcopt.problem.instance import Instance, plain_json
from ddcopt.problem.result import Result, ScheduledJob, Ticks

FORMAT: Final = "ddcopt-record/1"
RECORD: Final = "the library's record"  # as the source of a schedule or a bound
JsonObject = Annotated[Mapping[str, Any], AfterValidator(plain_json)]


class Origin(Frozen):
    """The run that found a schedule or a bound."""

    method: str
    seconds: float
    options: JsonObject
    versions: Mapping[str, str]

    @classmethod
    def of(cls, result: Result) -> Self:
        """The run that gave this result."""
        return cls.model_validate(result, from_attributes=True)


class SecondProof(Frozen):
    """The run of `confirm` that proved a record's makespan optimal again."""

    prover: str
    seconds: float
    versions: Mapping[str, str]


class CompactSchedule(Frozen):
    """A schedule in a tenth of a result's bytes: jobs and pools go by their position in the instance.

    `remote_share` and `pools` have an entry for each worker, job after job.
    """

    start: tuple[Ticks, ...]
    duration: tuple[Ticks, ...]
    remote_share: tuple[Share, ...]
    pools: tuple[tuple[Ticks, ...], ...]

    @classmethod
    def of(cls, instance: Instance, result: Result) -> Self:
        """The schedule of a result that has every job."""
        position = {pool.name: number for number, pool in enumerate(instance.datacenter.pools)}
        by_job = {row.job: row for row in result.schedule}
        rows = [by_job[job.name] for job in instance.jobs]
        workers = [worker for row in rows for worker in row.placements]
        return cls(
            start=[row.start for row in rows],
            duration=[row.end - row.start for row in rows],
            remote_share=[worker.remote_share for worker in workers],
            pools=[[position[name] for name in worker.pools.values()] for worker in workers],
        )

    def rows(self, instance: Instance) -> list[ScheduledJob]:
        """Whatever a damaged file lacks is left out, for the checker to report."""
        pools = instance.datacenter.pools
        placements = (
            {
                "remote_share": share,
                "pools": {pools[number].kind: pools[number].name for number in held if number < len(pools)},
            }
            for share, held in zip(self.remote_share, self.pools, strict=False)
        )
        rows = []
        for job, start, duration in zip(instance.jobs, self.start, self.duration, strict=False):
            if workers := list(islice(placements, job.workers)):
                where: dict[str, Any] = workers[0] if job.workers == 1 else {"workers": workers}
                rows.append(ScheduledJob(job=job.name, start=start, end=start + duration, **where))
        return rows


class Record(Frozen):
    """The best known schedule and bound of one instance.

    `lower_bound` may lie above the certificate's bound; then it rests on the word of `bound_source`, and
    on that of `confirmed_by` if a second prover agreed.
    """

    format: Literal["ddcopt-record/1"] = FORMAT
    instance: str
    digest: str
    makespan: Ticks
    lower_bound: Ticks | None = None
    bound_source: str | None = None
    schedule_from: Origin
    bound_from: Origin | None = None
    confirmed_by: SecondProof | None = None
    schedule: CompactSchedule
    certificate: JsonObject | None = None

    @property
    def certified_bound(self) -> int | None:
        """The bound that the certificate proves, if there is one."""
        return None if self.certificate is None else self.certificate.get("bound")

    @property
    def is_proven(self) -> bool:
        """Whether the bound reaches the makespan."""
        return self.lower_bound == self.makespan

    @property
    def second_opinion(self) -> str | None:
        """What vouches for a proven optimum beside its first prover: a second one, or a full certificate."""
        if self.confirmed_by is not None:
            return self.confirmed_by.prover
        return "certificate" if self.certified_bound == self.makespan else None

    def to_result(self, instance: Instance) -> Result:
        """The record as a result for its instance, unchecked."""
        return Result(
            instance=instance.name,
            status="optimal" if self.is_proven else "feasible",
            makespan=self.makespan,
            lower_bound=self.lower_bound,
            first_release=first_release(instance),
            bound_source=self.bound_source,
            digest=self.digest,
            schedule=self.schedule.rows(instance),
            certificate=self.certificate,
            **self.schedule_from.model_dump(),
        )

    @property
    def path(self) -> Path:
        """The record's file. The instance's name is in it for people; it is the digest that counts."""
        return catalog.LIBRARY / "records" / f"{self.instance}.{_short_digest(self.digest)}.json"

    def write(self) -> None:
        """Save the record in the library."""
        write_json(self.path, self.model_dump())


def best_known(instance: catalog.Source) -> Result | None:
    """The library's best schedule and bound for an instance with this content, or None if it has none."""
    instance = catalog.load(instance)
    if (record := find_record(instance)) is None:
        return None
    result = record.to_result(instance)
    if violations := check_result(instance, result):
        raise InputError(f"{record.path}: the record is damaged: {violations[0]}")
    return result


def find_record(instance: Instance) -> Record | None:
    """The library's record for an instance with this content, unchecked; None if there is none."""
    records = map(read_record, record_files(_short_digest(instance.digest)))
    return next((record for record in records if record.digest == instance.digest), None)


def record_files(digest_start: str = "") -> list[Path]:
    """The library's record files, or those whose digest begins with `digest_start`."""
    return sorted((catalog.LIBRARY / "records").glob(f"*.{digest_start}*.json"))


def read_record(path: Path) -> Record:
    """Read a record's file, without checking its schedule."""
    document = read_json(path)
    require_format(document, FORMAT, path)
    return validate(Record, document, path)


def _short_digest(digest: str) -> str:
    """The first digits of an instance's digest, as they stand in the name of its record."""
    return digest.partition(":")[2][:12]
