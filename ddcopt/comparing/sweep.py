"""Sweep files: a study in TOML, which sweeps the parameters of generators, data centres and policies."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from itertools import chain, product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, StrictBool, StrictInt

from ddcopt.comparing.choices import split_methods
from ddcopt.datacenters import datacenter_file, datacenter_label, dotted_keys, load_datacenter
from ddcopt.errors import InputError
from ddcopt.formats.json_document import require_format, validate
from ddcopt.generators import generate
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import Instance, plain_json

FORMAT: Final = "ddcopt-sweep/1"
MAX_RUNS = 200_000
Parameters = dict[str, Any]
_SETTINGS = ("instances", "methods", "seeds", "time_limit", "workers", "solver", "objective")
# A user's policy may have a parameter of one of these names.
_SETTINGS_OR_PARAMETERS = ("order", "queue", "durations", "orders", "cold", "then", "finish_by")

_ONE_IS_A_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
_Names = Annotated[tuple[str, ...], _ONE_IS_A_LIST]
_Choices = Annotated[_Names, AfterValidator(lambda texts: tuple(chain(*map(split_methods, texts))))]
_Tables = Annotated[tuple[Mapping[str, Any], ...], _ONE_IS_A_LIST]


def _datacenter_tables(setting: Any) -> list[Any]:
    """A source alone stands for a table that has nothing else."""
    return [{"source": each} if isinstance(each, str) else each for each in _values(setting)]


class Sweep(Frozen):
    """The content of a sweep file. Its defaults are those of any study."""

    format: Literal["ddcopt-sweep/1"] = FORMAT
    instances: _Names = ()
    generate: Annotated[_Tables, AfterValidator(lambda tables: _checked("family", tables))] = ()
    datacenter: Annotated[
        _Tables,
        BeforeValidator(_datacenter_tables),
        AfterValidator(lambda tables: _checked("source", tuple(map(dotted_keys, tables)))),
    ] = ()
    methods: _Choices = ()
    policy: Annotated[_Tables, AfterValidator(lambda tables: _checked("name", tables))] = ()
    seeds: StrictInt = 1
    time_limit: float = 60.0
    workers: StrictInt = 1
    solver: str = "highs"
    objective: str = "makespan"
    then: str | None = None
    finish_by: StrictInt | str | None = None
    order: _Choices = ("own",)
    queue: _Choices = ("greedy",)
    durations: _Choices = ("exact",)
    orders: StrictInt = 0
    cold: StrictBool = False

    def generated(self, sweep_file: Path) -> Iterator[tuple[Instance, Parameters]]:
        """Each instance is named after the parameters that tell it from the others."""
        for chosen, varied in _combinations(self.generate, "family"):
            try:
                instance = generate(**chosen)
            except InputError as error:
                raise InputError(f"{sweep_file}: generate {_spelled(chosen)}: {error}") from None
            name = " ".join([chosen["family"].lower(), *varied]) if varied else instance.name
            yield instance.replace(name=name), _as_columns("generate", chosen)

    def datacenters(self, sweep_file: Path) -> Iterator[tuple[Datacenter, str, Parameters]]:
        """Each data centre, with a label of the values that tell it from the others."""
        for chosen, varied in _combinations(self.datacenter, "source"):
            changes = dict(chosen)
            source = str(changes.pop("source"))
            beside = str(sweep_file.parent / source)
            try:
                site = load_datacenter(beside if os.path.isfile(datacenter_file(beside)) else source, changes)
            except InputError as error:
                raise InputError(f"{sweep_file}: datacenter {_spelled(chosen)}: {error}") from None
            yield site, " ".join([datacenter_label(source), *varied]), _as_columns("datacenter", chosen)

    def swept_methods(self) -> Iterator[tuple[str, Parameters]]:
        """Each method as users would type it, with the parameters that were swept to make it."""
        yield from ((text, {}) for text in self.methods)
        for chosen, _ in _combinations(self.policy, "name"):
            name = str(chosen.pop("name"))
            yield f"{name}({_spelled(chosen)})" if chosen else name, _as_columns("policy", chosen)


def read_sweep(path: Path) -> Sweep:
    """Read and check a sweep file."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not TOML: {error}") from None
    require_format(document, FORMAT, path)
    return validate(Sweep, document, path)


def combination_count(tables: _Tables) -> int:
    """In how many ways one of the tables, and one value of each of its settings, can be chosen."""
    return sum(prod(len(_values(setting)) for setting in table.values()) for table in tables)


def _checked(required: str, tables: _Tables) -> tuple[Parameters, ...]:
    for table in tables:
        if required not in table:
            raise ValueError(f"each table needs a {required}")
        for name, values in table.items():
            if values == []:
                raise ValueError(f"{name} is an empty list, which leaves nothing to run")
            is_users_policy = ":" in str(table.get("name"))
            if name in _SETTINGS or (name in _SETTINGS_OR_PARAMETERS and not is_users_policy):
                raise ValueError(f"{name} is a setting of the study: put it above the first [table]")
    if (size := combination_count(tables)) > MAX_RUNS:
        raise ValueError(f"makes {size:,} combinations, past the limit of {MAX_RUNS:,} runs")
    return tuple(plain_json(tables))


def _values(setting: Any) -> list[Any]:
    return setting if isinstance(setting, list) else [setting]


def _combinations(tables: _Tables, required: str) -> Iterator[tuple[Parameters, list[str]]]:
    """Each way to choose, with "key=value" for the settings that vary, other than the required one."""
    for table in tables:
        varied = [key for key, setting in table.items() if key != required and len(_values(setting)) > 1]
        for values in product(*map(_values, table.values())):
            chosen = dict(zip(table, values, strict=True))
            yield chosen, [f"{key}={chosen[key]}" for key in varied]


def _as_columns(section: str, chosen: Parameters) -> Parameters:
    return {f"{section}.{key}": value for key, value in chosen.items()}


def _spelled(parameters: Parameters) -> str:
    return ",".join(f"{name}={value!r}" for name, value in parameters.items())
