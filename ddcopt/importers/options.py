"""The options that all importers share, and what they do to a data centre and to a job's requirements."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import ROUND_CEILING, Decimal
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, PlainValidator, ValidationError, ValidationInfo, model_validator

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.json_document import validate
from ddcopt.formats.quantities import (
    FRACTION,
    NANOSECONDS,
    RATE,
    SECONDS,
    Clock,
    Measure,
    parse_duration,
    parse_timestamp,
    quantity,
    seconds_and_clock,
)
from ddcopt.importers.account import Account, CheckedRequirements, Note, Requirements
from ddcopt.importers.division import GPU_KINDS, HostSizes, gpus_in, one_part
from ddcopt.problem.datacenter import Datacenter, Pool
from ddcopt.problem.fields import THOUSANDTH, Tick, exact_number, first_fault, whole_between
from ddcopt.problem.infeasibility import why_unplaceable
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import Topology

_FLAT_SWITCH = "machine"
_NO_MORE_THAN_A_DEMAND = Requirements(())[1:]  # the defaults of all other fields
_FIELDS_OF_ANY_JOB = ("max_latency", "hot_share", "hot_access")
GANG_FIELDS = ("traffic", "cross_rack_slowdown")  # each is an option too
_Verdict = Callable[..., CheckedRequirements]


class _ArrivalWindow(NamedTuple):
    """The arrivals to keep, in seconds, and the clocks on which its two ends were given."""

    start: Decimal
    end: Decimal
    clocks: set[Clock | None]


def _number(measure: Measure, value: Any) -> Decimal:
    try:
        if not isinstance(value, str):
            return exact_number(value)
        duration = parse_duration(value.strip()) if measure is SECONDS else None
        return exact_number(quantity(value, measure) if duration is None else duration)
    except ValueError as error:
        raise ValueError(f"{value!r} {str(error).partition('; settle')[0]}") from None


def _time_zone(name: Any) -> ZoneInfo:
    known = available_timezones()
    if str(name) not in known:
        raise ValueError(f"{name!r} is not a zone such as Europe/Berlin" + did_you_mean(str(name), known))
    return ZoneInfo(str(name))


def _window(window: Any, info: ValidationInfo) -> _ArrivalWindow:
    ends = window.split("..") if isinstance(window, str) else window
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(f"must be FROM..UNTIL, such as 3600..7200 or 2d..3d, not {window!r}")
    start, start_clock = _window_end(ends[0], "-inf", info.data.get("time_zone"))
    end, end_clock = _window_end(ends[1], "inf", info.data.get("time_zone"))
    if start >= end:
        raise ValueError(f"must end after it starts: {window!r}")
    return _ArrivalWindow(start, end, {start_clock, end_clock})


def _window_end(value: Any, if_open: str, zone: ZoneInfo | None) -> tuple[Decimal, Clock | None]:
    if value is None or value == "":
        return Decimal(if_open), None
    with suppress(ValueError):
        return _number(SECONDS, value), "numbers"
    with suppress(ValueError):
        return seconds_and_clock(parse_timestamp(str(value).strip(), lambda: None), zone)
    raise ValueError(f"{value!r} is not a time; write 7200, 2h or 2024-03-01T08:00")


def _range(measure: Measure, value: Any) -> tuple[Decimal, Decimal]:
    ends = value.split("..") if isinstance(value, str) else value
    numbers = [_number(measure, end) for end in (ends if isinstance(ends, list | tuple) else [ends])]
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        what, example = ("a rate", "50..200") if measure is RATE else ("a fraction", "0.05..0.3")
        raise ValueError(f"must be {what} or LOW..HIGH, such as {example}, not {value!r}")
    return numbers[0], numbers[-1]


def _ignored_kinds(value: Any) -> frozenset[str]:
    synonyms = {"gpu": "accelerator", "gpus": "accelerator", "mem": "memory"}
    kinds = frozenset(synonyms.get(kind.lower(), kind) for kind in names_in(value))
    if "cpu" in kinds:
        raise ValueError("cannot leave out cpu, which memory and bandwidth need")
    return kinds


class ImportOptions(BaseModel):
    """The keywords of every importer, checked and in ddcopt's units. docs/importing.md describes each."""

    name: str | None = None
    time_zone: Annotated[Any, PlainValidator(_time_zone)] = None  # before `window`, which reads it
    window: Annotated[Any, PlainValidator(_window)] = None
    jobs: Annotated[int | None, whole_between(1)] = None
    sample: Annotated[int | None, whole_between(1)] = None
    seed: Tick = 0
    max_duration: Annotated[Decimal | None, PlainValidator(partial(_number, SECONDS))] = None
    clip: bool = False
    batch: bool = False
    rebase: bool | None = None
    tick: Annotated[Decimal, PlainValidator(partial(_number, SECONDS))] = Decimal(1)
    slowdown: Annotated[tuple[Decimal, Decimal] | None, PlainValidator(partial(_range, FRACTION))] = None
    traffic: Annotated[tuple[Decimal, Decimal] | None, PlainValidator(partial(_range, RATE))] = None
    cross_rack_slowdown: Annotated[
        tuple[Decimal, Decimal] | None, PlainValidator(partial(_range, FRACTION))
    ] = None
    max_latency: Annotated[Decimal | None, PlainValidator(partial(_number, NANOSECONDS))] = None
    bandwidth: dict[str, Annotated[Decimal, PlainValidator(partial(_number, RATE))]] = {}
    keep_unfit: bool = False
    skip_bad_rows: bool = False
    flat: bool = False
    split: bool = False
    share_hosts: bool = False
    share_gpus: bool = False
    ignore: Annotated[frozenset[str], PlainValidator(_ignored_kinds)] = frozenset()

    @property
    def window_clocks(self) -> set[Clock | None]:
        """The clocks on which the ends of `--window` were given. None stands for an open end."""
        return self.window.clocks if self.window else set()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.jobs and self.sample:
            raise ValueError("jobs takes the first N jobs and --sample a random N; give one of them")
        if self.flat and self.split:
            raise ValueError("flat merges the hosts and --split divides jobs among them; give one of them")
        if self.clip and self.max_duration is None:
            raise ValueError("clip needs --max-duration")
        if not Decimal("1e-9") <= self.tick <= MAX_AMOUNT:
            raise ValueError(f"tick must be from 1e-9 to {MAX_AMOUNT:,} seconds, not {self.tick}")
        if "cpu" in self.bandwidth:
            raise ValueError("bandwidth cpu has no meaning: give it for the kind at the other end")
        return self


def check_options(options: Mapping[str, Any]) -> ImportOptions:
    """The options that these keywords ask for. An error names the option as the command line spells it."""
    for key in options.keys() - ImportOptions.model_fields.keys():
        raise InputError(f"unknown option {key!r}" + did_you_mean(key, ImportOptions.model_fields))
    try:
        return ImportOptions.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        option, _, cause = first_fault(error).partition(" ")
        raise InputError(f"--{option.replace('_', '-')} {cause}") from None


def check_date_order(order: str | None) -> str | None:
    """The option `--date-order`, which says where a date has its day, month and year."""
    if order not in (None, "dmy", "mdy", "ymd"):
        raise InputError(f"--date-order must be one of dmy, mdy, ymd, not {order!r}")
    return order


def names_in(option: str | Sequence[str] | None) -> list[str]:
    """The names in an option that is a list of them, or text with commas between them."""
    text = option if isinstance(option, str) else ",".join(option or ())
    return [name.strip() for name in re.split("[,|]", text) if name.strip()]


def flatten(datacenter: Datacenter, account: Account) -> Datacenter:
    """Merge all hosts into one, and the other pools into one for each kind and set of labels.

    A job on several nodes also needs their memory and GPUs, which is why those are merged too.
    """
    hosts = [pool for pool in datacenter.pools if pool.kind == "cpu" and pool.capacity]
    if not hosts:
        raise InputError("--flat: the data centre has no host")
    groups: dict[tuple[str, ...], list[Pool]] = defaultdict(list)
    for pool in datacenter.pools:
        if pool.kind != "cpu":
            groups[pool.kind, *sorted(pool.labels)].append(pool)
    pools = [_merged_hosts(hosts, account)]
    for (kind, *labels), members in groups.items():
        pools.append(_merged("-".join(["all", kind, *labels]), members))
        if kind == "memory":
            pools[-1]["latency"] = _latency_to(members, datacenter)
    account.state(
        "merged", "all hosts into one, and the other pools by kind and labels, with no links (--flat)"
    )
    tree = {"switches": [{"name": _FLAT_SWITCH}], "pools": pools, "remote_shares": datacenter.remote_shares}
    return validate(Datacenter, tree, "--flat")


class RequirementsChecker:
    """`check` gives the `CheckedRequirements` of a row, and remembers them for the next equal row."""

    def __init__(self, datacenter: Datacenter, options: ImportOptions) -> None:
        self.options = options
        self.check = lru_cache(maxsize=2**14)(self._check)
        self.kinds_of_unfit_jobs: set[str] = set()
        self._problem = Problem(Instance(datacenter=datacenter))
        self._sizes = HostSizes(datacenter)
        self._most_memory_that_fits: dict[tuple[Any, ...], Decimal] = {}

    def _check(self, requirements: Requirements) -> CheckedRequirements:
        whole = self._with_options(requirements)
        verdict = partial(self._verdict, requirements, whole)
        nodes = 1 if self.options.flat else requirements.workers
        checked = verdict(nodes, **self._gang(nodes, bool(requirements.share_hosts)))
        if not checked.fault and self._may_divide_anew(requirements, whole["demand"], bool(checked.unfit)):
            checked = self._divided_anew(verdict, whole["demand"], nodes, checked)
        if "workers" in checked.fields:
            checked = self._with_traffic(requirements, verdict, checked)
        elif requirements.workers > 1:
            merged: Note = ("merged", "jobs on several nodes, which run on one host here")
            checked = checked._replace(notes=(*checked.notes, merged))
        if checked.unfit:
            self.kinds_of_unfit_jobs.update(kind for kind, amount in whole["demand"].items() if amount)
        return checked

    def _gang(self, workers: int, share_hosts: bool) -> dict[str, Any]:
        """The fields that make a job a gang; none for one worker."""
        if workers == 1:
            return {}
        return {"workers": workers, "share_hosts": share_hosts or self.options.share_hosts}

    def _may_divide_anew(
        self, requirements: Requirements, demand: dict[str, Decimal], is_unfit: bool
    ) -> bool:
        """Without `--split`, only a job whose nodes held unequal parts gets another count of workers."""
        if is_unfit and self.options.split:
            return True
        if not requirements.may_be_uneven or self.options.flat:
            return False
        if is_unfit:
            return self._sizes.hold_unevenly(demand, requirements.workers)
        return gpus_in(demand) % requirements.workers > 0 and not self.options.share_gpus

    def _divided_anew(
        self, verdict: _Verdict, demand: dict[str, Decimal], nodes: int, as_read: CheckedRequirements
    ) -> CheckedRequirements:
        """The fewest equal workers that fit. The file never kept them apart, so they may share hosts."""
        first_try = None
        for count in self._sizes.worker_counts(demand, nodes):
            two_fit_on_a_host = not verdict(Decimal(count) / 2).unfit
            checked = verdict(count, **self._gang(count, two_fit_on_a_host))
            if not checked.unfit:
                return checked
            first_try = first_try or checked
        return first_try if first_try and nodes == 1 else as_read

    def _with_traffic(
        self, requirements: Requirements, verdict: _Verdict, checked: CheckedRequirements
    ) -> CheckedRequirements:
        """The gang with its row's traffic and slowdown, or else the most that the options may draw."""
        workers = checked.fields["workers"]
        gang = self._gang(workers, checked.fields["share_hosts"])
        for field in GANG_FIELDS:
            stated = getattr(requirements, field)
            if stated is not None or getattr(self.options, field):
                gang[field] = getattr(self.options, field)[1] if stated is None else stated
        if not gang.keys().isdisjoint(GANG_FIELDS):
            checked = verdict(workers, **gang)
        return checked._replace(notes=(*checked.notes, *_notes_on_gang(requirements, workers)))

    def _verdict(
        self, requirements: Requirements, whole: dict[str, Any], parts: Decimal | int, **gang: Any
    ) -> CheckedRequirements:
        """Whether a job fits that has the fields in `gang`, and one of so many `parts` of the whole."""
        fields = one_part(whole, parts) | gang
        demand = fields["demand"]
        notes = self._round_to_cards(demand)
        notes += _round_up(demand, "") + _round_up(fields.get("bandwidth", {}), " bandwidth")
        memory = demand.get("memory", 0)
        apart_from_memory = (*(demand | {"memory": 0}).items(), *requirements[1:], parts, *gang.items())
        # In real logs most jobs differ in memory alone, and a job fits if one with more memory did.
        if 0 < memory <= self._most_memory_that_fits.get(apart_from_memory, 0):
            return CheckedRequirements(fields, notes)
        try:
            job = Job.model_validate({"name": "job", "work": 0} | fields)
        except ValidationError as error:
            return CheckedRequirements({}, fault=first_fault(error))
        unfit = why_unplaceable(self._problem, job)
        if memory and not unfit:
            self._most_memory_that_fits[apart_from_memory] = memory
        return CheckedRequirements(fields, notes, unfit=unfit)

    def _round_to_cards(self, demand: dict[str, Decimal]) -> tuple[Note, ...]:
        """Round GPUs up in place. A pool is divisible, so it would put three jobs of 0.6 on two cards."""
        for kind in GPU_KINDS:
            if demand.get(kind, 0) % 1:
                if self.options.share_gpus:
                    return (("merged", "jobs with part of a GPU, which draw on a pool's GPUs as one stock"),)
                demand[kind] = Decimal(math.ceil(demand[kind]))
                return (("rounded", "jobs with part of a GPU, given whole cards unless --share-gpus is set"),)
        return ()

    def _with_options(self, requirements: Requirements) -> dict[str, Any]:
        """The requirements that are set, as the fields of a job, changed as the options ask."""
        options = self.options
        demand = dict(requirements.demand)
        fields: dict[str, Any] = {"demand": demand}
        if requirements[1:] != _NO_MORE_THAN_A_DEMAND:
            stated = {key: getattr(requirements, key) for key in _FIELDS_OF_ANY_JOB}
            fields |= {key: value for key, value in stated.items() if value is not None}
            fields |= {"bandwidth": dict(requirements.bandwidth), "requires": dict(requirements.requires)}
        for kind in options.ignore:
            for key in ("demand", "bandwidth", "requires"):
                fields.get(key, {}).pop(kind, None)
        if options.max_latency is not None and demand.get("memory"):
            fields.setdefault("max_latency", options.max_latency)
        if options.bandwidth and demand.get("cpu"):
            rates = {kind: rate * demand[kind] for kind, rate in options.bandwidth.items() if kind in demand}
            fields["bandwidth"] = rates | fields.get("bandwidth", {})
        return fields


def _notes_on_gang(requirements: Requirements, workers: int) -> Iterator[Note]:
    if requirements.workers == 1:
        yield "adjusted", "jobs too large for a host, divided into the fewest equal workers that fit"
    elif requirements.workers != workers:
        yield "adjusted", "jobs on several nodes, given another count of workers so that equal ones fit"
    elif requirements.may_be_uneven:
        yield "assumed", "jobs on several nodes, whose totals are divided among one worker for each node"
    cores = dict(requirements.demand).get("cpu", 0)
    if cores % workers and not cores % 1:
        yield "adjusted", "gangs whose cores do not divide evenly, so that each worker holds part of a core"


def _merged(name: str, members: list[Pool]) -> dict[str, Any]:
    return {
        "name": name,
        "kind": members[0].kind,
        "parent": _FLAT_SWITCH,
        "capacity": sum(pool.capacity for pool in members),
        "labels": sorted({label for pool in members for label in pool.labels}),
    }


def _merged_hosts(hosts: list[Pool], account: Account) -> dict[str, Any]:
    merged = _merged("all-hosts", hosts)
    merged["local_memory"] = sum(host.local_memory for host in hosts)
    merged["local_latency"] = max(host.local_latency for host in hosts)
    merged["speed"] = hosts[0].speed
    if any(host.speed != hosts[0].speed for host in hosts):
        merged["speed"] = round(sum(host.speed * host.capacity for host in hosts) / merged["capacity"], 6)
        account.state("merged", f"the hosts' speeds into their mean over all cores, {merged['speed']}")
    return merged


def _latency_to(memory_pools: list[Pool], datacenter: Datacenter) -> Decimal:
    """The latency between a pool and its nearest host; of several pools, the largest."""
    topology = Topology(datacenter)
    above_hosts = {node for host in topology.pools_of_kind["cpu"] for node in topology.lineage[host]}
    latencies = []
    for pool in memory_pools:
        number = topology.index[pool.name]
        shared_switches = [node for node in topology.lineage[number] if node in above_hosts]
        if shared_switches:
            latencies.append(topology.remote_latency(number, shared_switches[0]))
    largest = max(latencies, default=0)
    return Decimal(largest.numerator) / largest.denominator


def _round_up(amounts: dict[str, Decimal], label: str) -> tuple[Note, ...]:
    """Round the amounts up to thousandths in place, with a note for each one that changes."""
    notes: list[Note] = []
    for kind, amount in amounts.items():
        if isinstance(amount, Decimal) and 0 < amount <= MAX_AMOUNT and amount % THOUSANDTH:
            amounts[kind] = amount.quantize(THOUSANDTH, ROUND_CEILING)
            notes.append(("rounded", f"jobs whose {kind}{label} was rounded up to a thousandth"))
    return tuple(notes)
