"""What `--datacenter` takes: a preset, a TOML file, or the data centre of an instance."""

import os
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from ddcopt import generators
from ddcopt.catalog import bundled
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.datacenter_toml import read_datacenter_toml
from ddcopt.formats.instance_json import read_datacenter_json
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance

DatacenterSource = Datacenter | Instance | PathLike


def load_datacenter(source: DatacenterSource) -> Datacenter:
    """The data centre of a TOML or JSON file, a preset (`cxl`, `cxl:racks=1`) or a bundled instance."""
    if isinstance(source, Datacenter | Instance):
        return source.datacenter if isinstance(source, Instance) else source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the data centre must be a preset, a file or a Datacenter, not {source!r}")
    if os.path.exists(source) and not os.path.isdir(source):
        is_json = ".json" in Path(str(source).lower()).suffixes
        return read_datacenter_json(source) if is_json else read_datacenter_toml(source)
    name, _, settings = str(source).partition(":")
    if name.lower() in generators.PRESETS:
        return generators.datacenter(name.lower(), **_parameters(settings, str(source)))
    if path := bundled().get(str(source)):
        return read_datacenter_json(path)
    raise InputError(
        f"{source}: no such file or data centre preset ({', '.join(generators.PRESETS)})"
        + did_you_mean(name, generators.PRESETS)
    )


def _parameters(settings: str, source: str) -> dict[str, Any]:
    try:
        parsed = tomllib.loads(f"parameters = {{{settings}}}", parse_float=Decimal)["parameters"]
    except (ValueError, ArithmeticError, RecursionError):
        raise InputError(f"{source}: a preset's parameters are written as in cxl:racks=1,hosts=2") from None
    return {key.replace("-", "_"): value for key, value in parsed.items() if key != "preset"}
