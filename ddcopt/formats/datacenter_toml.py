"""A data centre in a few lines of TOML, with counts, expanded to the full tree."""

import tomllib
import warnings
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple

from ddcopt.errors import InputError, RoundingWarning, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.json_document import require_format, validate
from ddcopt.formats.quantities import BYTES, NANOSECONDS, PLAIN, RATE, measure_of_kind, quantity
from ddcopt.formats.reading import read_bytes
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.limits import MAX_POOLS, MAX_SMALL_FILE_BYTES, MAX_SWITCHES, MAX_TREE_DEPTH

FORMAT = "ddcopt-datacenter/1"
_TOP = "core"
_TOP_KEYS = ("format", "remote_shares", "joined", "latency", "ports")
_SWITCH_KEYS = {"count", *Switch.model_fields} - {"name", "parent"}
_POOL_KEYS = {"count", "cores", "memory", *Pool.model_fields} - {"name", "parent"}
_KIND_OF_TABLE = {
    **dict.fromkeys(("cpu", "cpus", "host", "hosts"), "cpu"),
    **dict.fromkeys(("accelerator", "accelerators", "gpu", "gpus"), "accelerator"),
    "memory": "memory",
    "storage": "storage",
}
_MEASURES = {
    **dict.fromkeys(("bandwidth", "background"), RATE),
    **dict.fromkeys(("latency", "local_latency"), NANOSECONDS),
    **dict.fromkeys(("speed", "ports"), PLAIN),
    "local_memory": BYTES,
}


class _Group(NamedTuple):
    """One table of the file: `copies` equal nodes. A pool has no members."""

    word: str
    copies: int
    fields: dict[str, Any]
    members: list["_Group"]

    def total(self, pools: bool) -> int:
        itself = pools != bool(self.members)
        return self.copies * (itself + sum(member.total(pools) for member in self.members))


def read_datacenter_toml(path: PathLike) -> Datacenter:
    document = _parse(path)
    settings, tables = _settings_and_tables(document)
    require_format(settings, FORMAT, path)
    _require_known(settings, set(_TOP_KEYS), str(path))
    joined = settings.get("joined", True)
    if not isinstance(joined, bool):
        raise InputError(f"{path}: joined: must be true or false")
    top = _with_numbers({key: settings[key] for key in ("latency", "ports") if key in settings}, str(path))
    if top and not joined:
        raise InputError(
            f"{path}: {next(iter(top))} describes the top switch, and joined = false leaves none"
        )
    groups = [_group(path, (word,), table, joined) for word, table in tables]
    for what, limit in (("pools", MAX_POOLS), ("switches", MAX_SWITCHES)):
        if (total := sum(group.total(what == "pools") for group in groups)) > limit:
            raise InputError(f"{path}: the counts make {total:,} {what}, past the limit of {limit:,}")
    tree: dict[str, Any] = {"switches": [], "pools": []}
    if joined:
        validate(Switch, {"name": _TOP} | top, path)
        tree["switches"].append({"name": _TOP} | top)
    _expand(groups, _TOP if joined else None, "", {}, tree)
    if not tree["pools"]:
        raise InputError(f"{path}: describes no pool; start with a table such as [rack.host] and cores = 64")
    if "remote_shares" in settings:
        tree["remote_shares"] = settings["remote_shares"]
    return validate(Datacenter, tree, path)


def _parse(path: PathLike) -> dict[str, Any]:
    content = read_bytes(path, MAX_SMALL_FILE_BYTES)
    try:
        text = content.decode("utf-8-sig")
        if any(line.partition("=")[0].count(".") > 1000 for line in text.splitlines()):
            raise RecursionError  # tomllib takes quadratic time over a dotted key
        return tomllib.loads(text, parse_float=Decimal)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_TREE_DEPTH} deep, past the limit") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f'{path}: not TOML: {error}. Words and amounts with a unit need quotes, as in memory = "256 GB"'
        ) from None


def _settings_and_tables(table: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[str, dict[str, Any]]]]:
    settings, tables = {}, []
    for key, value in table.items():
        items = value if isinstance(value, list) else [value]
        if items and all(isinstance(item, dict) for item in items):
            tables += [(key, item) for item in items]
        else:
            settings[key] = value
    return settings, tables


def _require_known(settings: dict[str, Any], known: set[str], place: str) -> None:
    for key in settings:
        if key not in known:
            hint = did_you_mean(key, sorted(known)) or ""
            raise InputError(f"{place}: unknown key {key!r}{hint} (known here: {', '.join(sorted(known))})")


def _group(path: PathLike, words: tuple[str, ...], table: dict[str, Any], joined: bool) -> _Group:
    place = f"{path}: [{'.'.join(words)}]"
    if len(words) + joined > MAX_TREE_DEPTH + 1:
        raise InputError(f"{place}: is more than {MAX_TREE_DEPTH} switches deep, past the limit")
    fields, tables = _settings_and_tables(table)
    if tables and (misplaced := sorted(fields.keys() & (_POOL_KEYS - _SWITCH_KEYS))):
        raise InputError(
            f"{place}: has tables inside, so it is a switch; move {misplaced[0]} to a pool of its own, "
            f"such as [{'.'.join(words)}.cpu]"
        )
    _require_known(fields, _SWITCH_KEYS if tables else _POOL_KEYS, place)
    copies = fields.pop("count", 1)
    if type(copies) is not int or copies < 0:
        raise InputError(f"{place}: count: must be a whole number of at least 0, not {copies!r}")
    word = words[-1]
    if tables:
        fields = {"level": "rack" if word.lower() in ("rack", "racks") else word} | fields
    else:
        fields = _pool_fields(fields, words, place)
    fields = _with_numbers(fields, place)
    with warnings.catch_warnings():  # the whole tree is validated again, with one warning for all copies
        warnings.simplefilter("ignore", RoundingWarning)
        parent = _TOP if joined or len(words) > 1 else None
        validate(Switch if tables else Pool, fields | {"name": word, "parent": parent}, place)
    members = [_group(path, (*words, inner), item, joined) for inner, item in tables]
    return _Group(word, copies, fields, members)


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
    groups: list[_Group], parent: str | None, prefix: str, around: dict[str, str], tree: dict[str, Any]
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
