"""Instances by path, or by the name of a bundled one."""

from pathlib import Path

from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.instance_json import read_instance
from ddcopt.problem.instance import Instance

# A checkout keeps the folder beside the package, and the wheel inside it.
_PACKAGE = Path(__file__).parent
LIBRARY = _PACKAGE / "instances" if (_PACKAGE / "instances").is_dir() else _PACKAGE.parent / "instances"


def load(source: Instance | PathLike) -> Instance:
    """The instance in a JSON file or, if there is no such file, the bundled one of that name."""
    if isinstance(source, Instance):
        return source
    if Path(source).is_file():
        return read_instance(source)
    bundled = {path.stem: path for path in LIBRARY.glob("*.json")}
    if str(source) not in bundled:
        raise InputError(f"{source}: no such file or bundled instance" + did_you_mean(str(source), bundled))
    return read_instance(bundled[str(source)])
