"""A method in a form that can be sent to another process, even on a machine that lacks the user's files."""

import ast
import hashlib
import io
import os
import sys
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from ddcopt.comparing.benchmark.inputs import short_name
from ddcopt.comparing.method_list import USERS_CODE
from ddcopt.errors import InputError
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import MAKESPAN, Objective

_INSTALLED = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class PortableMethod:
    """A method with all of the user's code that it needs."""

    choice: str | bytes  # the user's text, or a pickled callable
    folder: str = ""  # where `files` came from
    files: dict[str, bytes] = field(default_factory=dict)  # the policy's source, and its imports from there
    essence: bytes = b""  # of a callable: what of its pickle is the same in every process

    @property
    def fingerprint(self) -> str:
        """A digest of which method this is. What its files hold is among the inputs of each run."""
        folder = short_name(self.folder + os.sep) if self.folder else ""
        parts = repr((self.essence or self.choice, folder))
        return hashlib.sha256(parts.encode()).hexdigest()

    def unpack(self, scratch: Path) -> MethodChoice:
        """The method, ready to run."""
        return self.load(self.put_in_place(scratch))

    def put_in_place(self, scratch: Path) -> Path:
        """The folder to run from: its own, beside its data files, if that holds the same code."""
        if all(_content(Path(self.folder, name)) == source for name, source in self.files.items()):
            return Path(self.folder)
        for name, source in self.files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(source)
        return scratch

    def load(self, folder: Path) -> MethodChoice:
        """The method whose files lie in this folder."""
        if self.files:
            sys.path.insert(0, str(folder))
        if isinstance(self.choice, bytes):
            return cloudpickle.loads(self.choice)
        match = USERS_CODE.fullmatch(self.choice)
        if match and _is_file_name(match["place"]):
            return f"{folder / Path(match['place']).name}:{match['function']}"
        return self.choice


def pack(name: str, choice: MethodChoice, home: Path, objective: Objective = MAKESPAN) -> PortableMethod:
    """Gather a method's code without running any, since it could hang or crash. Paths start at `home`."""
    if not isinstance(choice, str):
        return _pack_callable(name, choice)
    if (match := USERS_CODE.fullmatch(choice)) is None:
        find_method(choice, objective)
        return PortableMethod(choice)
    if not _is_file_name(match["place"]):
        if (folder := _folder_of(match["place"])) is None:
            raise InputError(f"{choice}: there is no module named {match['place']!r}")
        return PortableMethod(choice, str(folder), _sources(folder, [match["place"]]))
    path = (home / Path(match["place"]).expanduser()).absolute()
    if (source := _content(path)) is None:
        raise InputError(f"{match['place']}: no such policy file, or it cannot be read")
    files = {path.name: source} | _sources(path.parent, _imports(source))
    return PortableMethod(choice, str(path.parent), files)


def _pack_callable(name: str, policy: object) -> PortableMethod:
    try:
        pickled = cloudpickle.dumps(policy)
        _EssencePickler(essence := io.BytesIO()).dump(policy)
    except Exception as error:
        raise InputError(f"the policy {name} cannot be sent to another process: {error}") from None
    # The pickle holds the code of a script's or a notebook's function, but only the name of a module's.
    module = getattr(policy, "func", policy).__module__  # `func`: of a functools.partial
    if module != "__main__" and (folder := _folder_of(module)) is not None:
        modules = [module]
    else:
        script = Path(getattr(sys.modules.get(module), "__file__", None) or "notebook").absolute()
        folder = script.parent
        modules = [*_imports(_content(script) or b""), *_loaded_from(script.parent)]
    return PortableMethod(pickled, str(folder), _sources(folder, modules), essence.getvalue())


class _EssencePickler(cloudpickle.Pickler):
    """Never loaded. It leaves out a notebook cell's file name, a class's random id and a set's order."""

    def persistent_id(self, value: Any) -> Any:
        return repr(sorted(map(repr, value))) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            return tuple, (value.__qualname__, value.__bases__), reduced[2]
        return reduced


def _loaded_from(folder: Path) -> list[str]:
    """A notebook has no source in which to find its imports."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return [name for name, file in files.items() if file == str(folder / f"{name}.py")]


def _is_file_name(place: str) -> bool:
    return place.lower().endswith(".py")


def _folder_of(module: str) -> Path | None:
    top = module.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None) or PathFinder.find_spec(
        top, [os.getcwd(), *sys.path]
    )
    if spec is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).absolute().parent


def _sources(folder: Path, modules: list[str]) -> dict[str, bytes]:
    """The files of those modules that lie in the folder, and of those that they import from it."""
    found: dict[str, bytes] = {}
    waiting = list(modules)
    seen = {"ddcopt", ""}
    while waiting:
        if (top := waiting.pop().partition(".")[0]) in seen:
            continue
        seen.add(top)
        for path in [folder / f"{top}.py", *(folder / top).rglob("*.py")]:
            if (source := _content(path)) is not None:
                found[path.relative_to(folder).as_posix()] = source
                waiting += [] if folder.name in _INSTALLED else _imports(source)
    return found


def _imports(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []  # the run itself reports it
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [
        node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
    ]


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
