"""What `--datacenter` takes (a preset, a TOML file, or the data centre of an instance), and its use."""

import os
import re
import tomllib
import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from ddcopt import generators
from ddcopt.catalog import Source, bundled, load, under_own_names
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.datacenter_toml import read_datacenter_toml
from ddcopt.formats.instance_json import read_datacenter_json
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.instance import Instance
from ddcopt.problem.tables import Problem

DatacenterSource = Datacenter | Instance | PathLike
DatacenterSources = DatacenterSource | Iterable[DatacenterSource] | None
_FILE_WITH_SETTINGS = re.compile(r"(.+?\.(?:toml|json)):(.*)", re.IGNORECASE | re.DOTALL)
_JOBS_NAMED = 10


def load_datacenter(source: DatacenterSource, changes: Mapping[str, Any] | None = None) -> Datacenter:
    """The data centre of a TOML or JSON file, a preset (`cxl`, `cxl:racks=1`) or a bundled instance.

    Values of a TOML file are replaced in the same way as a preset's: `rack.toml:rack.host.count=16`.
    `changes` gives such values as a mapping.
    """
    if not isinstance(source, Datacenter | Instance | str | os.PathLike):
        raise InputError(f"the data centre must be a preset, a file or a Datacenter, not {source!r}")
    if isinstance(source, Datacenter | Instance):
        _refuse_changes(changes, "this data centre")
        return source.datacenter if isinstance(source, Instance) else source
    name, settings = _name_and_settings(source)
    changes = dotted_keys(_parameters(settings, str(source))) | dotted_keys(changes or {})
    if _is_file(name):
        if ".json" not in Path(name.lower()).suffixes:
            return read_datacenter_toml(name, changes)
        _refuse_changes(changes, name)
        return read_datacenter_json(name)
    if name.lower() in generators.PRESETS:
        parameters = {key.replace("-", "_"): value for key, value in changes.items() if key != "preset"}
        return generators.datacenter(name.lower(), **parameters)
    if path := bundled().get(name):
        _refuse_changes(changes, name)
        return read_datacenter_json(path)
    raise InputError(
        f"{name}: no such file or data centre preset ({', '.join(generators.PRESETS)})"
        + did_you_mean(name, generators.PRESETS)
    )


def datacenter_file(source: PathLike | None) -> str:
    """The file, if any, that `load_datacenter` reads for this source, so that no output replaces it."""
    return "" if source is None else _name_and_settings(source)[0]


def load_on(source: Source, datacenter: DatacenterSource | None) -> Instance:
    """Load an instance, and move its jobs to the data centre if one is given."""
    return on_datacenters([load(source)], None if datacenter is None else [datacenter])[0]


def on_datacenters(instances: Iterable[Instance], sources: DatacenterSources) -> list[Instance]:
    """The jobs of each instance on each of the data centres; the instances as they are if there is none."""
    sites = labelled_datacenters(sources)
    if not sites:
        return list(instances)
    return under_own_names(moved_to(instance, *site) for instance in instances for site in sites)


def labelled_datacenters(sources: DatacenterSources) -> list[tuple[Datacenter, str]]:
    """One data centre, several or none, each with the words that stand for it in an instance's name."""
    if isinstance(sources, Datacenter | Instance | str | os.PathLike):
        sources = [sources]
    return [
        (load_datacenter(source), datacenter_label(source, n)) for n, source in enumerate(sources or (), 1)
    ]


def moved_to(instance: Instance, datacenter: Datacenter, label: str) -> Instance:
    """The same jobs on other hardware, under a name that says so. A warning names those that fit nowhere."""
    moved = instance.replace(name=f"{instance.name} on {label}", datacenter=datacenter)
    unfit = [moved.jobs[job].name for job in unplaceable_jobs(Problem(moved))]
    if unfit:
        count = f"{len(unfit):,} of {len(moved.jobs):,}"
        warnings.warn(f"{moved.name}: jobs that fit nowhere ({count}): {_first_few(unfit)}", stacklevel=2)
    warn_of_jobs_left_out(instance)
    return moved


def warn_of_jobs_left_out(instance: Instance) -> None:
    """Other hardware might hold the jobs that the import dropped as too large, but they are gone."""
    record = instance.meta.get("import") if isinstance(instance.meta, dict) else None
    unfit = record.get("unfit") if isinstance(record, dict) else None
    if isinstance(unfit, dict) and unfit.keys().isdisjoint(job.name for job in instance.jobs) and unfit:
        warnings.warn(
            f"{instance.name} lacks the jobs that fitted nowhere when it was imported "
            f"({_first_few(list(unfit))}); import it with --keep-unfit to try them on other hardware",
            stacklevel=2,
        )


def dotted_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with keys such as `rack.host.count`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": item for inner, item in dotted_keys(value).items()}
        else:
            flat[key] = value
    return flat


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:_JOBS_NAMED]) + (", ..." if len(names) > _JOBS_NAMED else "")


def _is_file(name: PathLike) -> bool:
    return os.path.exists(name) and not os.path.isdir(name)


def _name_and_settings(source: PathLike) -> tuple[str, str]:
    text = str(source)
    if _is_file(source):
        return text, ""
    match = _FILE_WITH_SETTINGS.fullmatch(text)
    if match:
        return match[1], match[2]
    name, _, settings = text.partition(":")
    return (name, settings) if name.lower() in generators.PRESETS or _is_file(name) else (text, "")


def datacenter_label(source: DatacenterSource, number: int = 1) -> str:
    """A file's or a preset's name with the values that were set; a `Datacenter` goes by its number."""
    if isinstance(source, Datacenter):
        return f"data centre {number}"
    if isinstance(source, Instance):
        return source.name
    name, settings = _name_and_settings(source)
    return Path(name).stem + (f":{settings}" if settings else "")


def _refuse_changes(changes: Mapping[str, Any] | None, name: str) -> None:
    if changes:
        raise InputError(f"{name}: only a preset or a TOML file has values to set, such as {min(changes)}")


def _parameters(settings: str, source: str) -> dict[str, Any]:
    # A shell takes the quotes from around 256GB, and TOML needs them.
    quoted = re.sub(r"=\s*([\d.]+\s*[A-Za-z][A-Za-z/]+|[\d.]+\s*[GMT])\s*(?=,|$)", r'="\1"', settings)
    try:
        return tomllib.loads(f"parameters = {{{quoted}}}", parse_float=Decimal)["parameters"]
    except (ValueError, ArithmeticError, RecursionError):
        if _name_and_settings(source)[0].lower() in generators.PRESETS:
            hint = "a preset's parameters are written as in cxl:racks=1,hosts=2"
        else:
            hint = "values are set as in rack.toml:rack.host.count=16,rack.memory.capacity=512GB"
        raise InputError(f"{source}: {hint}") from None
