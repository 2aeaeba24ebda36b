"""What `--datacenter` takes: a preset, an instance, or a TOML file whose counts expand to a full tree."""

import os
import re
import tomllib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import StrictBool

from ddcopt import generators
from ddcopt.catalog import Source, bundled, load, under_own_names
from ddcopt.errors import FileFault, InputError, RoundingWarning, did_you_mean
from ddcopt.files import PathLike, is_readable_file
from ddcopt.formats.json_document import read_datacenter_json, require_format, validate
from ddcopt.formats.quantities import BYTES, NANOSECONDS, PLAIN, RATE, measure_of_kind, quantity
from ddcopt.formats.reading import input_errors, read_text
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import Frozen, Radix, Time
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_CABLES, MAX_POOLS, MAX_SMALL_FILE_BYTES, MAX_SWITCHES, MAX_TREE_DEPTH
from ddcopt.problem.tables import Problem

_TOML_FORMAT = "ddcopt-datacenter/1"
_TOP = "core"
_SWITCH_KEYS = {"count", *Switch.model_fields} - {"name", "parent"}
_POOL_KEYS = {"count", "cores", "memory", "reach", *Pool.model_fields} - {"name", "parent"}
_KIND_OF_TABLE = {
    **dict.fromkeys(("cpu", "cpus", "host", "hosts"), "cpu"),
    **dict.fromkeys(("accelerator", "accelerators", "gpu", "gpus"), "accelerator"),
    "memory": "memory",
    "storage": "storage",
}
_OTHER_NAME = {"capacity": "cores", "cores": "capacity", "local_memory": "memory", "memory": "local_memory"}
_MEASURES = {
    **dict.fromkeys(("bandwidth", "background"), RATE),
    **dict.fromkeys(("latency", "local_latency"), NANOSECONDS),
    **dict.fromkeys(("speed", "ports"), PLAIN),
    "local_memory": BYTES,
}
DatacenterSource = Datacenter | Instance | PathLike
DatacenterSources = DatacenterSource | Iterable[DatacenterSource] | None
_FILE_WITH_SETTINGS = re.compile(r"(.+?\.(?:toml|json)):(.*)", re.IGNORECASE | re.DOTALL)
_JOBS_NAMED = 10  # in a warning


def load_datacenter(source: DatacenterSource, changes: Mapping[str, Any] | None = None) -> Datacenter:
    """The data centre of a TOML or JSON file, a preset (`cxl`, `cxl:racks=1`) or a bundled instance.

    Values of a TOML file are replaced in the same way as a preset's: `rack.toml:rack.host.count=16`.
    `changes` gives such values as a mapping.
    """
    if isinstance(source, Datacenter | Instance):
        _refuse_changes(changes, "this data centre")
        return source.datacenter if isinstance(source, Instance) else source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the data centre must be a preset, a file or a Datacenter, not {source!r}")
    name, settings = _name_and_settings(source)
    changes = dotted_keys(_parameters(name, settings)) | dotted_keys(changes or {})
    if is_readable_file(name):
        if ".json" not in Path(name.lower()).suffixes:
            return _read_toml(name, changes)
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


def datacenter_file(source: PathLike | None) -> str:
    """The file, if any, that `load_datacenter` reads for this source, so that no output replaces it."""
    return "" if source is None else _name_and_settings(source)[0]


def datacenter_label(source: DatacenterSource, number: int = 1) -> str:
    """A file's or a preset's name with the values that were set; a `Datacenter` goes by its number."""
    if isinstance(source, Datacenter):
        return f"data centre {number}"
    if isinstance(source, Instance):
        return source.name
    name, settings = _name_and_settings(source)
    return Path(name).stem + (f":{settings}" if settings else "")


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


def _name_and_settings(source: PathLike) -> tuple[str, str]:
    text = str(source)
    if is_readable_file(source):
        return text, ""
    if match := _FILE_WITH_SETTINGS.fullmatch(text):
        return match[1], match[2]
    name, _, settings = text.partition(":")
    return (name, settings) if name.lower() in generators.PRESETS or is_readable_file(name) else (text, "")


def _refuse_changes(changes: Mapping[str, Any] | None, name: str) -> None:
    if changes:
        raise InputError(f"{name}: only a preset or a TOML file has values to set, such as {min(changes)}")


def _parameters(name: str, settings: str) -> dict[str, Any]:
    """The values that follow the colon after a preset or a file."""
    # A shell takes the quotes from around 256GB, and TOML needs them.
    quoted = re.sub(r"=\s*([\d.]+\s*[A-Za-z][A-Za-z/]+|[\d.]+\s*[GMT])\s*(?=,|$)", r'="\1"', settings)
    try:
        return tomllib.loads(f"parameters = {{{quoted}}}", parse_float=Decimal)["parameters"]
    except (ValueError, ArithmeticError, RecursionError):
        if name.lower() in generators.PRESETS:
            hint = "a preset's parameters are written as in cxl:racks=1,hosts=2"
        else:
            hint = "values are set as in rack.toml:rack.host.count=16,rack.memory.capacity=512GB"
        raise InputError(f"{name}:{settings}: {hint}") from None


class _TopLevel(Frozen):
    """The keys above the file's first table."""

    format: str = _TOML_FORMAT
    remote_shares: Any = None
    joined: StrictBool = True
    latency: Time | None = None
    ports: Radix | None = None


@dataclass(eq=False)
class _Reach:
    """The hosts that a table's first pool is cabled to, by their numbers. Its copies share this object."""

    hosts: Sequence[int]
    place: str


class _NodeGroup(NamedTuple):
    """One table of the file: `copies` equal nodes. A pool has no members."""

    word: str
    copies: int
    fields: dict[str, Any]
    members: list["_NodeGroup"]

    def total(self, pools: bool) -> int:
        """How many pools the table makes in all or, if not `pools`, how many switches."""
        itself = 1 if pools == (not self.members) else 0
        return self.copies * (itself + sum(member.total(pools) for member in self.members))


def _read_toml(path: PathLike, changes: Mapping[str, Any]) -> Datacenter:
    """The data centre of a TOML file. A table with tables inside is a switch, and any other is a pool.

    `changes` has values that replace the file's, under dotted keys such as `rack.host.count`.
    """
    with input_errors(path):
        document = _parse_toml(read_text(path, MAX_SMALL_FILE_BYTES))
    for key, value in changes.items():
        _change(document, key.split("."), value, f"{path}: cannot set {key}")
    settings, tables = _settings_and_tables(document)
    require_format(settings, _TOML_FORMAT, path)
    top = validate(_TopLevel, _with_numbers(settings, str(path)), path)
    top_switch = top.model_dump(include={"latency", "ports"}, exclude_unset=True)
    if top_switch and not top.joined:
        raise InputError(
            f"{path}: {min(top_switch)} describes the top switch, and joined = false leaves none"
        )
    groups = [_group(path, (word,), table, top.joined) for word, table in tables]
    for what, limit in (("pools", MAX_POOLS), ("switches", MAX_SWITCHES)):
        if (total := sum(group.total(what == "pools") for group in groups)) > limit:
            raise InputError(f"{path}: the counts make {total:,} {what}, past the limit of {limit:,}")
    tree = top.model_dump(include={"remote_shares"}, exclude_unset=True)
    tree |= {"switches": [{"name": _TOP} | top_switch] if top.joined else [], "pools": []}
    _expand(groups, _TOP if top.joined else None, "", {}, tree)
    _lay_cables(tree)
    if not tree["pools"]:
        raise InputError(f"{path}: describes no pool; start with a table such as [rack.host] and cores = 64")
    return validate(Datacenter, tree, path)


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        if any(line.partition("=")[0].count(".") > 1000 for line in text.splitlines()):
            raise RecursionError  # tomllib takes quadratic time over a dotted key
        return tomllib.loads(text, parse_float=Decimal)
    except RecursionError:
        raise FileFault(f"nested more than {MAX_TREE_DEPTH} deep, past the limit") from None
    except (ValueError, ArithmeticError) as error:
        raise FileFault(
            f'not TOML: {error}. Words and amounts with a unit need quotes, as in memory = "256 GB"'
        ) from None


def _change(table: dict[str, Any], words: list[str], value: Any, place: str) -> None:
    """Of repeated tables, a number after their name chooses one, from 0. Without it, all of them change."""
    word, *rest = words
    tables = _settings_and_tables(table)[1]
    inner = [item for name, item in tables if name == word]
    if not rest:
        if inner:
            raise InputError(f"{place}: it is a table; name one of its keys, such as {word}.count")
        other_name = _OTHER_NAME.get(word, word)
        table[other_name if other_name in table else word] = value
        return
    if not inner:
        raise InputError(f"{place}: there is no table {word!r}" + did_you_mean(word, dict(tables)))
    if len(rest) > 1 and rest[0].isdecimal():
        chosen = [item for number, item in enumerate(inner) if str(number) == rest[0]]
        if not chosen:
            raise InputError(f"{place}: the tables {word!r} are numbered from 0 to {len(inner) - 1}")
        inner = chosen
        rest = rest[1:]
    for item in inner:
        _change(item, rest, value, place)


def _settings_and_tables(table: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[str, dict[str, Any]]]]:
    settings = {}
    tables = []
    for key, value in table.items():
        items = value if isinstance(value, list) else [value]
        if items and all(isinstance(item, dict) for item in items):
            tables += [(key, item) for item in items]
        else:
            settings[key] = value
    return settings, tables


def _group(path: PathLike, words: tuple[str, ...], table: dict[str, Any], joined: bool) -> _NodeGroup:
    """The checked table whose heading has these `words`, with the tables inside it."""
    heading = ".".join(words)
    word = words[-1]
    place = f"{path}: [{heading}]"
    if len(words) + joined > MAX_TREE_DEPTH + 1:
        raise InputError(f"{place}: is more than {MAX_TREE_DEPTH} switches deep, past the limit")
    fields, tables = _settings_and_tables(table)
    has_gpus = any(_KIND_OF_TABLE.get(key.lower()) == "accelerator" for key in table)
    if has_gpus and "cores" in fields:  # a plainer hint would lead to GPUs that every host may use
        raise InputError(
            f"{place}: a server with its own GPUs has two tables inside: [{heading}.host] with its cores, "
            f'and [{heading}.gpu] with their number as capacity and with within = "{word}"'
        )
    if tables and (misplaced := sorted(fields.keys() & (_POOL_KEYS - _SWITCH_KEYS))):
        raise InputError(
            f"{place}: has tables inside, so it is a switch; move {misplaced[0]} to a pool of its own, "
            f"such as [{heading}.cpu]"
        )
    known = sorted(_SWITCH_KEYS if tables else _POOL_KEYS)
    for key in sorted(fields.keys() - known):
        hint = did_you_mean(key, known)
        raise InputError(f"{place}: unknown key {key!r}{hint} (known here: {', '.join(known)})")
    copies = fields.pop("count", 1)
    if type(copies) is not int or copies < 0:
        raise InputError(f"{place}: count: must be a whole number of at least 0, not {copies!r}")
    if tables:
        fields = {"level": "rack" if word.lower() in ("rack", "racks") else word} | fields
    else:
        fields = _pool_fields(fields, words, place)
    fields = _with_numbers(fields, place)
    reach = fields.pop("reach", None)
    # The whole tree is validated again, with one warning for all copies.
    with warnings.catch_warnings(action="ignore", category=RoundingWarning):
        parent = _TOP if joined or len(words) > 1 else None
        validate(Switch if tables else Pool, fields | {"name": word, "parent": parent}, place)
    if reach is not None:
        if fields["kind"] == "cpu" or parent is None:
            raise InputError(f"{place}: reach belongs on a pool that is not a host and has a switch above it")
        fields["reach"] = _Reach(_host_numbers(reach, place), place)
    members = [_group(path, (*words, inner), item, joined) for inner, item in tables]
    return _NodeGroup(word, copies, fields, members)


def _pool_fields(fields: dict[str, Any], words: tuple[str, ...], place: str) -> dict[str, Any]:
    kind = "cpu" if "cores" in fields else _KIND_OF_TABLE.get(words[-1].lower())
    if "kind" not in fields and kind is None:
        raise InputError(f'{place}: a pool needs a kind, such as kind = "memory", or cores if it is a host')
    fields = {"kind": kind} | fields
    for short, full in (("cores", "capacity"), ("memory", "local_memory")):
        if short in fields:
            if fields["kind"] != "cpu":
                raise InputError(f"{place}: {short} belongs on a host; this pool's size is its capacity")
            if full in fields:
                raise InputError(f"{place}: {short} and {full} are the same field; give one")
            fields[full] = fields.pop(short)
    if isinstance(fields.get("labels"), str):
        fields["labels"] = [fields["labels"]]
    if "within" in fields and fields["within"] not in words[:-1]:
        around = ", ".join(words[:-1]) or "there is none"
        raise InputError(
            f"{place}: within must name a table around this one ({around}); "
            "for some of its hosts only, write reach = 4 or reach = [0, 1, 3]"
        )
    return fields


def _host_numbers(reach: Any, place: str) -> Sequence[int]:
    if type(reach) is int and 0 < reach <= MAX_POOLS:
        return range(reach)
    if isinstance(reach, list) and reach and all(type(host) is int and host >= 0 for host in reach):
        return sorted(set(reach))
    raise InputError(
        f"{place}: reach: must be a number of hosts from 1 to {MAX_POOLS:,}, "
        "or a list of hosts' numbers from 0, such as [0, 1, 3]"
    )


def _with_numbers(fields: dict[str, Any], place: str) -> dict[str, Any]:
    measures = _MEASURES | {"capacity": measure_of_kind(str(fields.get("kind")))}
    converted = dict(fields)
    for key, value in fields.items():
        if key in measures and isinstance(value, str):
            try:
                converted[key] = quantity(value, measures[key])
            except ValueError as error:
                cause = "is ambiguous; write it without a comma" if "--decimal" in str(error) else error
                raise InputError(f"{place}: {key}: {value!r} {cause}") from None
    return converted


def _expand(
    groups: list[_NodeGroup], parent: str | None, prefix: str, around: dict[str, str], tree: dict[str, Any]
) -> None:
    """`around` has the name of the switch that each enclosing table stands for in this copy."""
    numbered: Counter[str] = Counter()
    for group in groups:
        for _ in range(group.copies):
            name = f"{prefix}{group.word}{numbered[group.word]}"
            numbered[group.word] += 1
            node: dict[str, Any] = group.fields | {"name": name, "parent": parent}
            if "within" in node:
                node["within"] = around[node["within"]]
            tree["switches" if group.members else "pools"].append(node)
            _expand(group.members, name, f"{name}-", around | {group.word: name}, tree)


def _lay_cables(tree: dict[str, Any]) -> None:
    """Turn each `reach` into a list in `within`. A table's pools are spread evenly round a ring of hosts."""
    parent_of = {switch["name"]: switch.get("parent") for switch in tree["switches"]}
    hosts_below = defaultdict[str, list[str]](list)
    rings = defaultdict[tuple[_Reach, str], list[dict[str, Any]]](list)
    for pool in tree["pools"]:
        switch = pool["parent"]
        if "reach" in pool:
            rings[pool.pop("reach"), pool.get("within", switch)].append(pool)
        while switch is not None and pool["kind"] == "cpu":
            hosts_below[switch].append(pool["name"])
            switch = parent_of[switch]
    cables = 0
    for (reach, switch), pools in rings.items():
        hosts = hosts_below[switch]
        if reach.hosts[-1] >= len(hosts):
            raise InputError(
                f"{reach.place}: reach needs {reach.hosts[-1] + 1:,} hosts, and {switch} has {len(hosts):,}"
            )
        cables += len(pools) * len(reach.hosts)
        if cables > MAX_CABLES:
            raise InputError(f"{reach.place}: reach makes more than {MAX_CABLES:,} cables, past the limit")
        for number, pool in enumerate(pools):
            first = number * len(hosts) // len(pools)
            pool["within"] = [hosts[(first + step) % len(hosts)] for step in reach.hosts]
