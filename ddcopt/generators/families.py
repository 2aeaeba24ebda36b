"""The families of instances: a workload on a data centre, which may be sized to a given load."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.generators.planted import Planted
from ddcopt.generators.presets import Cxl, CxlServers, Dredbox, RisaRacks, Servers
from ddcopt.generators.recipe import Preset, Recipe, Workload, known_name, parameter, refuse_unknown
from ddcopt.generators.training import GpuServers, TrainingJobs
from ddcopt.generators.workloads import AnalyticsJobs, RisaRequests, VmRequests
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Name, Positive
from ddcopt.problem.instance import Instance, Job, plain_json
from ddcopt.problem.limits import MAX_POOLS

_Amounts = Mapping[str, Decimal]

_PRESETS: dict[str, type[Preset]] = {
    "cxl": Cxl,
    "cxl-servers": CxlServers,
    "dredbox": Dredbox,
    "risa": RisaRacks,
    "servers": Servers,
    "training": GpuServers,
}
_WORKLOADS: dict[str, type[Workload]] = {
    "dredbox": VmRequests,
    "risa": RisaRequests,
    "cxl": AnalyticsJobs,
    "servers": VmRequests,
    "training": TrainingJobs,
}
PRESETS = tuple(_PRESETS)
FAMILIES = (*_WORKLOADS, "planted")
_BATCH_LOAD = 2  # the load to which `batch` shrinks a data centre, unless `load` is given


class Parameter(NamedTuple):
    """One keyword that `generate` takes for a family, with its default and its meaning."""

    name: str
    default: Any
    meaning: str


def generate(family: str, *, datacenter: str | Datacenter | None = None, **parameters: Any) -> Instance:
    """A seeded instance of one of `FAMILIES`; `ddcopt.generators.parameters(family)` lists the parameters.

    `datacenter` puts the family's jobs on another preset, or on a data centre of your own.
    """
    family = known_name(family, FAMILIES, "family")
    refuse_unknown(family, parameters, _fields(family, datacenter))
    options = _Options.of(family, parameters)
    if family == "planted":
        return _planted(options, parameters)
    return _on_a_datacenter(family, family if datacenter is None else datacenter, options, parameters)


def datacenter(preset: str, **parameters: Any) -> Datacenter:
    """The data centre of one of `PRESETS`. Each keyword changes one of the preset's sizes or rates."""
    preset = known_name(preset, PRESETS, "data centre preset")
    refuse_unknown(preset, parameters, _PRESETS[preset].model_fields)
    return _PRESETS[preset].of(preset, parameters).build()


def workload(family: str, **parameters: Any) -> tuple[Job, ...]:
    """The jobs of one of `FAMILIES`, for any data centre. Each keyword changes how they are drawn."""
    family = known_name(family, FAMILIES, "family")
    if family == "planted":
        return generate(family, **parameters).jobs
    refuse_unknown(family, parameters, _WORKLOADS[family].model_fields)
    return tuple(_WORKLOADS[family].of(family, parameters).build(all_placeable=False))


def parameters(family: str, datacenter: str | None = None) -> list[Parameter]:
    """All that `generate` takes for a family: the workload's, the data centre's, then the instance's."""
    fields = _fields(known_name(family, FAMILIES, "family"), datacenter)
    return [Parameter(name, plain_json(field.default), field.description) for name, field in fields.items()]


def totals_of(datacenter: Datacenter) -> _Amounts:
    """A data centre's capacity by kind. Local memory counts as memory."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for pool in datacenter.pools:
        totals[pool.kind] += pool.capacity
        totals["memory"] += pool.local_memory
    return totals


def offered_load(jobs: Sequence[Job], datacenter: Datacenter) -> Fraction:
    """The load that these jobs put on this data centre. Above 1, some job must wait or be dropped."""
    return _load_of(_peak_demand(jobs), totals_of(datacenter))


def _peak_demand(jobs: Sequence[Job]) -> _Amounts:
    """By kind, the most that is wanted at one moment if each job runs for its work from its release."""
    from ddcopt.problem.timeline import Timeline  # here, since the generators need NumPy for nothing else

    spans = defaultdict(list)
    for job in jobs:
        for kind, amount in job.demand.items():
            spans[kind].append((job.release, job.release + job.work, amount * job.workers))
    return {kind: Timeline(own).peak for kind, own in spans.items()}


def _load_of(peaks: _Amounts, totals: _Amounts) -> Fraction:
    """Peak demand over capacity, for the busiest kind."""
    loads = (Fraction(peak) / Fraction(totals[kind]) for kind, peak in peaks.items() if totals.get(kind))
    return max(loads, default=Fraction(0))


class _Options(Recipe):
    name: Name | None = parameter(None, "The instance's name; by default FAMILY-JOBS-SEED.")
    batch: bool = parameter(
        False, "Release all jobs at 0, and shrink the data centre to a load of 2 or more."
    )
    load: Positive | None = parameter(
        None, "Size the data centre so that peak demand is this times capacity."
    )


def _fields(family: str, site: str | Datacenter | None) -> dict[str, Any]:
    """Pydantic's description of each parameter of a family on a data centre."""
    if family == "planted":
        if site is not None:
            raise InputError("planted: its jobs are cut from its own data centre, so it takes no other")
        return Planted.model_fields | _Options.model_fields
    fields = _WORKLOADS[family].model_fields
    if not isinstance(site, Datacenter):
        preset = known_name(family if site is None else site, PRESETS, "data centre preset")
        fields = fields | _PRESETS[preset].model_fields
    return fields | _Options.model_fields


def _on_a_datacenter(
    family: str, site: str | Datacenter, options: _Options, given: dict[str, Any]
) -> Instance:
    """A family's workload on a preset, or on the user's own data centre."""
    if options.batch:
        if given.get("mean_gap"):
            raise InputError(f"{family}: batch releases all jobs at 0, so it does not go with a mean_gap")
        given["mean_gap"] = 0
    work = _WORKLOADS[family].of(family, given)
    must_queue = bool(options.batch or options.load)
    stated = options.stated() | work.stated()
    if isinstance(site, Datacenter):
        if options.load:
            raise InputError(f"{family}: load sizes a preset; it cannot resize a data centre of your own")
        jobs = work.build(all_placeable=must_queue)
    else:
        preset = _PRESETS[site.lower()].of(family, given)
        jobs = work.build(all_placeable=must_queue)
        widest = max((job.workers for job in jobs), default=1)
        if must_queue:
            preset = _sized(preset, jobs, options.load, widest)
        if not preset.has_hosts_for(widest):
            raise InputError(f"{family}: a gang has {widest} workers; add racks, or lower max_workers")
        stated |= preset.stated() | {"datacenter": site.lower()}
        site = preset.build()
    meta = {"family": family, "seed": work.seed, "parameters": stated}
    if must_queue:
        load = offered_load(jobs, site)
        meta["load"] = float(round(load, 3))
        _warn_of_a_missed_load(family, load, options.load)
    name = options.name or f"{family}-{work.jobs}-{work.seed}"
    return Instance(name=name, meta=meta, datacenter=site, jobs=jobs)


def _sized(preset: Preset, jobs: list[Job], asked: Decimal | None, widest: int) -> Preset:
    """The preset at a size whose load has just reached the one `asked` for. The user's own sizes stay.

    Racks are added first. Then the size that has shrunk least loses one, until the load is reached.
    The `widest` gang keeps a host for each worker.
    """
    peaks = _peak_demand(jobs)
    load = Fraction(asked or _BATCH_LOAD)
    fixed = preset.model_fields_set
    if asked and "racks" not in fixed:
        racks = floor(preset.racks * _load_of(peaks, preset.totals()) / load)
        most = MAX_POOLS // 2 * preset.racks // preset.pool_count()
        preset = preset.replace(racks=max(preset.racks, min(racks, most)))
    usual = dict(preset)
    while _load_of(peaks, preset.totals()) < load:
        sizes = dict(preset)
        free = [
            name for name, least in preset.smallest().items() if name not in fixed and sizes[name] > least
        ]
        if widest > 1:
            free = [name for name in free if preset.replace(**{name: sizes[name] - 1}).has_hosts_for(widest)]
        if not free:
            break
        name = max(free, key=lambda name: Fraction(sizes[name] - 1, usual[name]))
        preset = preset.replace(**{name: sizes[name] - 1})
    return preset


def _warn_of_a_missed_load(family: str, load: Fraction, asked: Decimal | None) -> None:
    if not asked and load <= 1:
        cause = f"only {float(load):.2f}, so jobs need not queue; ask for more jobs or a smaller data centre"
    elif asked and not asked <= load <= 2 * asked:
        cause = (
            f"{float(load):.2f}, the nearest to {asked} that these sizes allow; "
            "change the number of jobs or of racks"
        )
    else:
        return
    warnings.warn(f"{family}: the load is {cause}", stacklevel=4)


def _planted(options: _Options, given: dict[str, Any]) -> Instance:
    if options.load:
        raise InputError("planted: it takes no load, because its jobs fill the data centre exactly")
    planted = Planted.of("planted", given)
    return Instance(
        name=options.name or f"planted-{planted.jobs}-{planted.seed}",
        meta={
            "family": "planted",
            "seed": planted.seed,
            "parameters": planted.stated(),
            "optimum": planted.horizon,
        },
        jobs=planted.build(),
        datacenter=planted.datacenter(),
    )
