"""From what a user names or passes to a policy that can run. Only here is a user's code loaded."""

import ast
import contextlib
import copy
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from ddcopt.errors import InputError, PolicyError, did_you_mean
from ddcopt.heuristics.align import Align
from ddcopt.heuristics.best_fit import bf
from ddcopt.heuristics.consolidating import consolidate
from ddcopt.heuristics.first_fit import ff
from ddcopt.heuristics.guided import Guided
from ddcopt.heuristics.network_aware import nalb
from ddcopt.heuristics.network_unaware import nulb
from ddcopt.heuristics.risa import Risa
from ddcopt.heuristics.risa_best_fit import RisaBestFit
from ddcopt.heuristics.score import Score

PolicyChoice = str | Callable[..., Any]
BUILT_IN: dict[str, Callable[..., Any]] = {  # the published policies, which `compare` runs by default
    "ff": ff,
    "bf": bf,
    "nulb": nulb,
    "nalb": nalb,
    "risa": Risa,
    "risa-bf": RisaBestFit,
    "score": Score,
}
_OURS: dict[str, Callable[..., Any]] = {"align": Align, "consolidate": consolidate, "guided": Guided}
POLICIES = BUILT_IN | _OURS
_CHOICE = re.compile(r"(?:(?P<place>.+?):)?\s*(?P<name>[^\W\d][\w.-]*)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_NOT_THE_USERS = (str(Path(__file__).parents[1]) + os.sep, "<frozen", contextlib.__file__, importlib.__file__)


@dataclass(frozen=True)
class Policy:
    """A policy as the user chose it, with the name that results show and the keyword parameters."""

    name: str
    source: Callable[..., Any]  # a function, a class, or an object that can be called
    parameters: dict[str, Any] = field(default_factory=dict)

    def fresh(self) -> Callable[..., Any]:
        """The callable for one run, with no state left from another."""
        with blaming(self.name, "while it was set up"):
            if inspect.isclass(self.source):
                return cast(Callable[..., Any], self.source(**self.parameters))
            place = copy.deepcopy(self.source)  # a plain function stays itself
            if self.parameters:
                place = partial(place, **self.parameters)
                for hook in ("order", "reorder"):
                    setattr(place, hook, getattr(self.source, hook, None))
            return place


def find_policy(choice: PolicyChoice) -> Policy:
    """A built-in name, FILE.py:NAME or MODULE:NAME, each with optional (key=value, ...); or a callable."""
    if isinstance(choice, str):
        policy = _policy_named(choice.strip())
    else:
        policy = Policy(getattr(choice, "__name__", type(choice).__name__), choice)
    _check_signature(policy)
    if policy.source in POLICIES.values():
        policy.fresh()  # bad parameters are reported before anything runs
    return policy


def load_callable(place: str, name: str) -> Any:
    """What a Python file or a module defines under a name, which may have dots."""
    found: Any = _run_file(place) if place.lower().endswith(".py") else _import(place)
    for part in name.split("."):
        if not hasattr(found, part):
            defined = [key for key in dir(found) if callable(getattr(found, key)) and not key.startswith("_")]
            raise InputError(f"{place} defines no {name!r}" + did_you_mean(part, defined))
        found = getattr(found, part)
    return found


@contextmanager
def blaming(policy: str, when: str) -> Iterator[None]:
    """Turn whatever the user's code raises into a `PolicyError` that names the policy and the moment."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise failure(policy, when, error) from error


def failure(policy: str, when: str, error: BaseException) -> PolicyError:
    """One line with what was raised and the last line of the user's own code that led to it."""
    if isinstance(error, InputError):
        return PolicyError(f"policy {policy}: {error}")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_NOT_THE_USERS)
    ]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return PolicyError(f"policy {policy} raised {type(error).__name__} {when}{where}: {error}")


def _policy_named(text: str) -> Policy:
    match = _CHOICE.fullmatch(text)
    if match is None:
        raise InputError(
            f"cannot read the policy {text!r}: "
            "write it as risa, score(max_congestion=0.8) or FILE.py:FUNCTION"
        )
    name = match["name"].lower()
    arguments = match["arguments"]
    if match["place"] is not None:
        return Policy(text, load_callable(match["place"], match["name"]), _parameters(text, arguments))
    if name in POLICIES:
        return Policy(name + (arguments or ""), POLICIES[name], _parameters(text, arguments))
    if name.endswith(".py"):
        raise InputError(f"{text}: name the function too, as in {text}:place")
    raise InputError(
        f"unknown policy {match['name']!r}: choose from {', '.join(POLICIES)}, or FILE.py:FUNCTION"
        + did_you_mean(name, POLICIES)
    )


def _parameters(choice: str, arguments: str | None) -> dict[str, Any]:
    if arguments is None:
        return {}
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        call = ast.parse("policy" + arguments, mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            parameters = {given.arg: ast.literal_eval(given.value) for given in call.keywords if given.arg}
            if len(parameters) == len(call.keywords):
                return parameters
    raise InputError(
        f"{choice}: give each parameter once, by name and as a plain value, as in score(max_congestion=0.8)"
    )


def _check_signature(policy: Policy) -> None:
    source = policy.source
    is_class = inspect.isclass(source)
    if not callable(source) or (is_class and "__call__" not in dir(source)):
        raise InputError(
            f"policy {policy.name}: must be a function of (job, free), "
            "or a class with __call__(self, job, free)"
        )
    try:
        signature = inspect.signature(source)
    except ValueError:  # compiled code may not tell
        return
    try:
        signature.bind(*(() if is_class else ("job", "free")), **policy.parameters)
    except TypeError as error:
        known = list(signature.parameters)[0 if is_class else 2 :]
        if unknown := [name for name in policy.parameters if name not in known]:
            cause = f"has no parameter {unknown[0]!r}" + did_you_mean(unknown[0], known)
        else:
            cause = f"cannot be {'made' if is_class else 'called with (job, free)'}: {error}"
        raise InputError(f"policy {policy.name} {cause}") from None


def _run_file(place: str) -> ModuleType:
    """Anew each time, and past Python's bytecode cache, so that an edit always counts."""
    path = Path(place).expanduser().absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{place}: cannot read the policy file: {error.strerror or error}") from None
    module = ModuleType(f"policy_{sha256(os.fsencode(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with _importing_from(path.parent), blaming(place, "while it was loaded"):
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    return module


def _import(place: str) -> ModuleType:
    if not all(part.isidentifier() for part in place.split(".")):
        raise InputError(f"{place!r} is neither a file that ends in .py nor the name of a module")
    importlib.invalidate_caches()
    with _importing_from(Path.cwd()), blaming(place, "while it was imported"):
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):
                raise
    raise InputError(f"there is no module named {place!r}")


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.path.remove(str(folder))
