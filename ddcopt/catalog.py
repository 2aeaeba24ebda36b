"""Instances by path, or by the name of a bundled one or of a suite."""

import fnmatch
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike, is_readable_file
from ddcopt.formats.json_document import read_instance
from ddcopt.problem.instance import Instance

# A checkout keeps the folder beside the package, and the wheel inside it.
_PACKAGE = Path(__file__).parent
LIBRARY = _PACKAGE / "instances" if (_PACKAGE / "instances").is_dir() else _PACKAGE.parent / "instances"

Source = Instance | PathLike


class Suite(NamedTuple):
    """A named set of bundled instances, with the names of its members."""

    description: str
    instances: list[str]


def load(source: Source) -> Instance:
    """The instance in a JSON file or, if there is no such file, the bundled one of that name."""
    if isinstance(source, Instance):
        return source
    if is_readable_file(source):
        return read_instance(source)
    name = str(source)
    paths = bundled()
    if name in paths:
        return read_instance(paths[name])
    if name in suites():
        raise InputError(f"{name} is a suite, not one instance; `ddcopt instances {name}` lists its members")
    if os.path.isdir(source):
        raise InputError(f"{name}: is a folder, not an instance file")
    raise InputError(f"{name}: no such file or bundled instance" + did_you_mean(name, [*paths, *suites()]))


def load_all(sources: Source | Iterable[Source]) -> list[Instance]:
    """Instances, files, bundled names and suites: each instance once, and under a name of its own."""
    known = suites()
    found: dict[tuple[str, str], Instance] = {}
    for source in [sources] if isinstance(sources, Instance | str | os.PathLike) else sources:
        members: Iterable[Instance]
        if isinstance(source, str) and source in known and not os.path.isfile(source):
            members = (read_instance(LIBRARY / f"{name}.json") for name in known[source].instances)
        else:
            members = [load(source)]
        found |= {(instance.name, instance.digest): instance for instance in members}
    return under_own_names(found.values())


def under_own_names(instances: Iterable[Instance]) -> list[Instance]:
    """The instances in order, with a number after a name that an earlier one has."""
    by_name: dict[str, Instance] = {}
    for instance in instances:
        name = instance.name
        copies = 1
        while name in by_name:
            copies += 1
            name = f"{instance.name} ({copies})"
        by_name[name] = instance.replace(name=name) if copies > 1 else instance
    return list(by_name.values())


def bundled() -> dict[str, Path]:
    """The files of the instances that come with ddcopt, by name."""
    return {path.stem: path for path in sorted(LIBRARY.glob("*.json"))}


def suites() -> dict[str, Suite]:
    """The suites of suites.toml, whose members are names or patterns such as `worst-*`, and `all`."""
    path = LIBRARY / "suites.toml"
    names = list(bundled())
    tables = tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    tables.pop("format", None)
    listed = {}
    for suite, table in tables.items():
        members = [name for pattern in table["instances"] for name in fnmatch.filter(names, pattern)]
        listed[suite] = Suite(table["description"], members)
    return listed | {"all": Suite("Every bundled instance.", names)}
