"""The public functions: a data centre, a workload, or both as an instance."""

import warnings
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.json_document import validate
from ddcopt.generators import sizing
from ddcopt.generators.analytics import AnalyticsJobs
from ddcopt.generators.cxl import Cxl, CxlServers
from ddcopt.generators.optical import Dredbox, RisaRacks, Servers
from ddcopt.generators.planted import Planted
from ddcopt.generators.recipe import Preset, Workload, parameter
from ddcopt.generators.vm_requests import RisaRequests, VmRequests
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Frozen, Name, Positive
from ddcopt.problem.instance import Instance, plain_json
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_POOLS

Recipe = TypeVar("Recipe", bound=BaseModel)

_PRESETS: dict[str, type[Preset]] = {
    "cxl": Cxl,
    "cxl-servers": CxlServers,
    "dredbox": Dredbox,
    "risa": RisaRacks,
    "servers": Servers,
}
_WORKLOADS: dict[str, type[Workload]] = {
    "dredbox": VmRequests,
    "risa": RisaRequests,
    "cxl": AnalyticsJobs,
    "servers": VmRequests,
}
PRESETS = tuple(_PRESETS)
FAMILIES = (*_WORKLOADS, "planted")
_BATCH_LOAD = Fraction(2)


class _Options(Frozen):
    name: Name | None = parameter(None, "The instance's name; by default FAMILY-JOBS-SEED.")
    batch: bool = parameter(
        False, "Release all jobs at 0, and shrink the data centre to a load of 2 or more."
    )
    load: Positive | None = parameter(
        None, "Size the data centre so that peak demand is this times capacity."
    )


class Parameter(NamedTuple):
    """One keyword that `generate` takes for a family, with its default and its meaning."""

    name: str
    default: Any
    meaning: str


def datacenter(preset: str, **parameters: Any) -> Datacenter:
    """The data centre of one of `PRESETS`."""
    preset = _known(preset, PRESETS, "data centre preset")
    _refuse_unknown(preset, parameters, _PRESETS[preset])
    return _within_limits(preset, _recipe(preset, _PRESETS[preset], parameters)).build()


def workload(family: str, **parameters: Any) -> tuple[Job, ...]:
    """The jobs of one of `FAMILIES`, for any data centre."""
    family = _known(family, FAMILIES, "family")
    if family == "planted":
        return generate(family, **parameters).jobs
    _refuse_unknown(family, parameters, _WORKLOADS[family])
    return tuple(_recipe(family, _WORKLOADS[family], parameters).build(all_placeable=False))


def generate(family: str, *, datacenter: str | Datacenter | None = None, **parameters: Any) -> Instance:
    """A seeded instance of one of `FAMILIES`; `ddcopt.generators.parameters(family)` lists the parameters.

    `datacenter` puts the family's jobs on another preset, or on a data centre of your own.
    """
    family = _known(family, FAMILIES, "family")
    _refuse_unknown(family, parameters, *_recipes(family, datacenter))
    options = _recipe(family, _Options, parameters)
    if family == "planted":
        return _planted(options, parameters)
    return _paired(family, family if datacenter is None else datacenter, options, parameters)


def parameters(family: str, datacenter: str | None = None) -> list[Parameter]:
    """All that `generate` takes for a family: the workload's, the data centre's, then the instance's."""
    return [
        Parameter(name, plain_json(field.default), field.description or "")
        for recipe in _recipes(_known(family, FAMILIES, "family"), datacenter)
        for name, field in recipe.model_fields.items()
    ]


def _recipes(family: str, site: str | Datacenter | None) -> list[type[BaseModel]]:
    if family == "planted":
        if site is not None:
            raise InputError("planted: its jobs are cut from its own data centre, so it takes no other")
        return [Planted, _Options]
    if isinstance(site, Datacenter):
        return [_WORKLOADS[family], _Options]
    preset = _known(family if site is None else site, PRESETS, "data centre preset")
    return [_WORKLOADS[family], _PRESETS[preset], _Options]


def _paired(family: str, site: str | Datacenter, options: _Options, given: dict[str, Any]) -> Instance:
    if options.batch and given.get("mean_gap"):
        raise InputError(f"{family}: batch releases all jobs at 0, so it does not go with a mean_gap")
    work = _recipe(family, _WORKLOADS[family], given | ({"mean_gap": 0} if options.batch else {}))
    must_queue = options.batch or options.load is not None
    meta = {"family": family, "seed": work.seed, "parameters": _stated(options, work)}
    if isinstance(site, Datacenter):
        if options.load is not None:
            raise InputError(f"{family}: load sizes a preset; it cannot resize a data centre of your own")
        jobs = work.build(all_placeable=must_queue)
        built = site
    else:
        site = _known(site, PRESETS, "data centre preset")
        preset = _within_limits(family, _recipe(family, _PRESETS[site], given))
        jobs = work.build(all_placeable=must_queue)
        if must_queue:
            preset = _sized(preset, jobs, options)
        built = preset.build()
        meta["parameters"] = _stated(options, work, preset) | {"datacenter": site}
    if must_queue:
        load = sizing.load_of(sizing.peak_demand(jobs), sizing.totals_of(built))
        meta["load"] = float(round(load, 3))
        _warn_of_a_missed_load(family, load, options)
    name = options.name or f"{family}-{work.jobs}-{work.seed}"
    return Instance(name=name, meta=meta, datacenter=built, jobs=jobs)


def _sized(preset: Preset, jobs: list[Job], options: _Options) -> Preset:
    peaks = sizing.peak_demand(jobs)
    fixed = preset.model_fields_set
    if options.load is None:
        return sizing.shrunk(preset, peaks, _BATCH_LOAD, fixed)
    if "racks" not in fixed:
        preset = sizing.grown(preset, peaks, Fraction(options.load))
    return sizing.shrunk(preset, peaks, Fraction(options.load), fixed)


def _warn_of_a_missed_load(family: str, load: Fraction, options: _Options) -> None:
    if options.load is None:
        if load <= 1:
            message = f"the load is only {float(load):.2f}, so jobs need not queue; ask for more jobs"
            warnings.warn(f"{family}: {message} or a smaller data centre", stacklevel=4)
    elif not Fraction(options.load) <= load <= 2 * Fraction(options.load):
        message = f"the load is {float(load):.2f}, the nearest to {options.load} that these sizes allow"
        warnings.warn(f"{family}: {message}; change the number of jobs or of racks", stacklevel=4)


def _planted(options: _Options, given: dict[str, Any]) -> Instance:
    if options.load is not None:
        raise InputError("planted: it takes no load, because its jobs fill the data centre exactly")
    planted = _within_limits("planted", _recipe("planted", Planted, given))
    return Instance(
        name=options.name or f"planted-{planted.jobs}-{planted.seed}",
        meta={"family": "planted", "seed": planted.seed, "parameters": _stated(planted)}
        | {"optimum": planted.horizon},
        jobs=planted.build(),
        datacenter=planted.datacenter(),
    )


def _known(name: object, known: tuple[str, ...], what: str) -> str:
    if not isinstance(name, str) or name.lower() not in known:
        raise InputError(
            f"no {what} {name!r}: choose from {', '.join(known)}" + did_you_mean(str(name), known)
        )
    return name.lower()


def _refuse_unknown(place: str, given: Mapping[str, Any], *recipes: type[BaseModel]) -> None:
    known = [name for recipe in recipes for name in recipe.model_fields]
    for name in given:
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            raise InputError(f"{place} has no parameter {name!r}{hint}")


def _recipe(place: str, recipe: type[Recipe], given: Mapping[str, Any]) -> Recipe:
    return validate(recipe, {name: given[name] for name in recipe.model_fields if name in given}, place)


Sized = TypeVar("Sized", Preset, Planted)


def _within_limits(place: str, recipe: Sized) -> Sized:
    if recipe.pool_count() > MAX_POOLS:
        raise InputError(
            f"{place}: that makes {recipe.pool_count():,} pools, past the limit of {MAX_POOLS:,}"
        )
    return recipe


def _stated(*recipes: BaseModel) -> dict[str, Any]:
    """The parameters that were set, from which `generate` makes the same instance again."""
    return {name: value for recipe in recipes for name, value in recipe if name in recipe.model_fields_set}
