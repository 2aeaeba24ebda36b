"""A data centre in a few lines of TOML, with counts, expanded to the full tree."""

import tomllib
import warnings
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import StrictBool

from ddcopt.errors import InputError, RoundingWarning, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.json_document import require_format, validate
from ddcopt.formats.quantities import BYTES, NANOSECONDS, PLAIN, RATE, measure_of_kind, quantity
from ddcopt.formats.reading import input_errors, read_bytes
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import Frozen, Radix, Time
from ddcopt.problem.limits import MAX_POOLS, MAX_SMALL_FILE_BYTES, MAX_SWITCHES, MAX_TREE_DEPTH

FORMAT = "ddcopt-datacenter/1"
_TOP = "core"
_SWITCH_KEYS = {"count", *Switch.model_fields} - {"name", "parent"}
_POOL_KEYS = {"count", "cores", "memory", *Pool.model_fields} - {"name", "parent"}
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


class _TopLevel(Frozen):
    """The keys above the file's first table."""

    format: str = FORMAT
    remote_shares: Any = None
    joined: StrictBool = True
    latency: Time | None = None
    ports: Radix | None = None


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


def read_datacenter_toml(path: PathLike, changes: Mapping[str, Any] | None = None) -> Datacenter:
    """The data centre of a TOML file. A table with tables inside is a switch, and any other is a pool.

    `changes` has values that replace the file's, under dotted keys such as `rack.host.count`.
    """
    document = _parse(path)
    for key, value in (changes or {}).items():
        _change(document, key.split("."), value, f"{path}: cannot set {key}")
    settings, tables = _settings_and_tables(document)
    require_format(settings, FORMAT, path)
    top = validate(_TopLevel, _with_numbers(settings, str(path)), path)
    joined = top.joined
    top_switch = top.model_dump(include={"latency", "ports"}, exclude_unset=True)
    if top_switch and not joined:
        raise InputError(
            f"{path}: {min(top_switch)} describes the top switch, and joined = false leaves none"
        )
    groups = [_group(path, (word,), table, joined) for word, table in tables]
    for what, limit in (("pools", MAX_POOLS), ("switches", MAX_SWITCHES)):
        if (total := sum(group.total(what == "pools") for group in groups)) > limit:
            raise InputError(f"{path}: the counts make {total:,} {what}, past the limit of {limit:,}")
    tree = top.model_dump(include={"remote_shares"}, exclude_unset=True)
    tree |= {"switches": [{"name": _TOP} | top_switch] if joined else [], "pools": []}
    _expand(groups, _TOP if joined else None, "", {}, tree)
    if not tree["pools"]:
        raise InputError(f"{path}: describes no pool; start with a table such as [rack.host] and cores = 64")
    return validate(Datacenter, tree, path)


def _parse(path: PathLike) -> dict[str, Any]:
    with input_errors(path):
        text = read_bytes(path, MAX_SMALL_FILE_BYTES).decode("utf-8-sig")
    try:
        if any(line.partition("=")[0].count(".") > 1000 for line in text.splitlines()):
            raise RecursionError  # tomllib takes quadratic time over a dotted key
        return tomllib.loads(text, parse_float=Decimal)
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_TREE_DEPTH} deep, past the limit") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f'{path}: not TOML: {error}. Words and amounts with a unit need quotes, as in memory = "256 GB"'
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
    place = f"{path}: [{'.'.join(words)}]"
    if len(words) + joined > MAX_TREE_DEPTH + 1:
        raise InputError(f"{place}: is more than {MAX_TREE_DEPTH} switches deep, past the limit")
    fields, tables = _settings_and_tables(table)
    has_gpus = any(_KIND_OF_TABLE.get(key.lower()) == "accelerator" for key in table)
    if has_gpus and "cores" in fields:  # a plainer hint would lead to GPUs that every host may use
        server = ".".join(words)
        raise InputError(
            f"{place}: a server with its own GPUs has two tables inside: [{server}.host] with its cores, "
            f'and [{server}.gpu] with their number as capacity and with within = "{words[-1]}"'
        )
    if tables and (misplaced := sorted(fields.keys() & (_POOL_KEYS - _SWITCH_KEYS))):
        raise InputError(
            f"{place}: has tables inside, so it is a switch; move {misplaced[0]} to a pool of its own, "
            f"such as [{'.'.join(words)}.cpu]"
        )
    known = sorted(_SWITCH_KEYS if tables else _POOL_KEYS)
    for key in sorted(fields.keys() - known):
        hint = did_you_mean(key, known)
        raise InputError(f"{place}: unknown key {key!r}{hint} (known here: {', '.join(known)})")
    copies = fields.pop("count", 1)
    if type(copies) is not int or copies < 0:
        raise InputError(f"{place}: count: must be a whole number of at least 0, not {copies!r}")
    word = words[-1]
    if tables:
        fields = {"level": "rack" if word.lower() in ("rack", "racks") else word} | fields
    else:
        fields = _pool_fields(fields, words, place)
    fields = _with_numbers(fields, place)
    # The whole tree is validated again, with one warning for all copies.
    with warnings.catch_warnings(action="ignore", category=RoundingWarning):
        parent = _TOP if joined or len(words) > 1 else None
        validate(Switch if tables else Pool, fields | {"name": word, "parent": parent}, place)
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
        raise InputError(f"{place}: within must name a table around this one ({around})")
    return fields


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
