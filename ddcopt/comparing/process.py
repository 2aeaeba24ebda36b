"""A user's code in a process of its own, even on a machine that lacks the user's files.

`pack` gathers the code without running it. `PackedCode.call` is the one way in which it reaches a child, and
`run_in_process` makes a whole run there, which ends by its deadline whatever the code does.
"""

import ast
import faulthandler
import hashlib
import io
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import cloudpickle

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.comparing.choices import USERS_CODE, is_optimiser
from ddcopt.comparing.inputs import (
    PRESENT,
    FileUse,
    FileWatcher,
    RunInputs,
    installed_name,
    installed_software,
    short_name,
    state_of,
)
from ddcopt.comparing.outcomes import Attempt, attempt, failed_attempt
from ddcopt.errors import InputError, PolicyError, UnsoundResult
from ddcopt.methods.lookup import MethodChoice, find_method
from ddcopt.problem.instance import Instance, Job
from ddcopt.simulation.rules import QueueRules

FinishedRun = tuple[Attempt, RunInputs]

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_POLICY_GRACE = 3.0  # seconds past the time limit, after which a run is stopped by force
_OPTIMISER_GRACE = 30.0  # likewise
_STARTUP_GRACE = 300.0  # seconds before the run begins; a first run waits for the search to compile
_WATCHDOG_GRACE = 2.0  # seconds in which a hung run may say where it is, before it is killed


class ProcessFailed(PolicyError):
    """A child ended in the middle of a call, or raised something that is no `InputError`.

    `hung_at` is None unless the child's own watchdog ended it. It then names the user's line, if known.
    """

    hung_at: str | None = None


class PortableMethod(NamedTuple):
    """A method with all of the user's code that it needs."""

    choice: str | bytes  # the user's text, or a pickled callable
    folder: str = ""  # where `files` came from
    files: Mapping[str, bytes] = {}  # the policy's source, and its imports from there
    essence: bytes = b""  # of a callable: what of its pickle is the same in every process

    @property
    def fingerprint(self) -> str:
        """A digest of which method this is. What its files hold is among the inputs of each run."""
        folder = self.folder and short_name(self.folder + os.sep)
        return hashlib.sha256(repr((self.essence or self.choice, folder)).encode()).hexdigest()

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


class PackedCode(NamedTuple):
    """A method with the rules of its queue.

    `parts` has the "method", and the "order" if that is the user's own. `rules` are keywords of `solve`.
    """

    parts: dict[str, PortableMethod]
    rules: Mapping[str, str]

    def call(
        self,
        child: ChildProcess,
        function: str,
        task: object,
        on_message: Callable[[Any], None],
        should_stop: Callable[[], bool],
    ) -> bool:
        """As `ChildProcess.call`, for a task that holds this code. A crash raises `ProcessFailed`."""
        try:
            return child.call(function, task, on_message=on_message, should_stop=should_stop)
        except ChildDied as death:
            lines = death.error_output.splitlines()
            own_files = [name for part in self.parts.values() for name in part.files]
            frames = [line for line in lines if any(f'{name}", line' in line for name in own_files)]
            place = f", at {frames[-1].strip()}" if frames else ""
            whose = "the policy's" if own_files else "the"
            failure = ProcessFailed(f"{whose} process {death}{place}")
            if any(line.startswith("Timeout (") for line in lines):
                failure.hung_at = place
            raise failure from None
        except UnsoundResult as error:
            raise ProcessFailed(str(error).strip().splitlines()[-1]) from None

    def put_in_place(self) -> dict[str, Path]:
        """In the child: the folder from which each part will run."""
        return {
            name: part.put_in_place(Path(tempfile.gettempdir(), name)) for name, part in self.parts.items()
        }

    def load(self, folders: dict[str, Path]) -> tuple[MethodChoice, dict[str, Any]]:
        """In the child: the method, and the rules of its queue as keywords of `solve`."""
        loaded = {name: part.load(folders[name]) for name, part in self.parts.items()}
        return loaded.pop("method"), {**self.rules, **loaded}

    def original_of(self, path: Path, scratch: Path) -> Path | None:
        """The user's file for which a path of the child stands, or None if it is a temporary file."""
        for name, part in self.parts.items():
            if path.is_relative_to(scratch / name):
                return part.folder / path.relative_to(scratch / name)
        return None if path.is_relative_to(scratch) else path


class RunTask(NamedTuple):
    """All that a run needs, so that it can go to a machine that shares no files with this one."""

    instance: Instance
    code: PackedCode
    options: dict[str, Any]  # keywords of `attempt`
    must_load: bool = False  # a policy that cannot be loaded raises, and is not just a failed attempt

    @property
    def optimiser(self) -> str | None:
        """The method's name, unless it is a policy."""
        choice = self.code.parts["method"].choice
        return choice if isinstance(choice, str) and is_optimiser(choice) else None

    @property
    def deadline(self) -> float:
        """Seconds from the start of the solve until the run is stopped by force."""
        return 1.1 * self.options["time_limit"] + (_OPTIMISER_GRACE if self.optimiser else _POLICY_GRACE)

    def timed_out(self, place: str) -> Attempt:
        """The attempt of this run if it reached its deadline at `place`."""
        reason = f"stopped at the deadline of {self.deadline:.0f} s{place}"
        return failed_attempt("timeout", reason, self.deadline)


def pack(name: str, choice: MethodChoice, home: Path) -> PortableMethod:
    """Gather a method's code without running any, since it could hang or crash. Paths start at `home`."""
    if not isinstance(choice, str):
        return _pack_callable(name, choice)
    if (match := USERS_CODE.fullmatch(choice)) is None:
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


def run_in_process(task: RunTask, cancelled: Callable[[], bool] = lambda: False) -> FinishedRun:
    """Make a run in a child process, and say what it rested on. A crash or a hang is a failed attempt."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(task.options["workers"]))
    started = time.monotonic()
    heard: list[Attempt] = []
    software: dict[str, str] = {}
    files: dict[str, str] = {}

    def hear(message: Attempt | FileUse | dict[str, str]) -> None:
        if isinstance(message, Attempt):
            heard.append(message)
        elif not isinstance(message, FileUse):
            software.update(message)
        elif path := task.code.original_of(Path(message.path), child.scratch):
            name = installed_name(path)
            if name not in files or (message.was_read and files[name] == PRESENT):
                files[name] = state_of(message)

    def should_stop() -> bool:
        return bool(heard) or cancelled() or time.monotonic() > started + task.deadline + _STARTUP_GRACE

    try:
        with ChildProcess(threads) as child:
            task.code.call(child, f"{__name__}:make_run", task, hear, should_stop)
    except ProcessFailed as failure:
        if failure.hung_at is None:
            heard.append(failed_attempt("crashed", str(failure), time.monotonic() - started))
        else:
            heard.append(task.timed_out(failure.hung_at))
    return heard[0] if heard else task.timed_out(""), RunInputs(software=software, files=files)


def make_run(task: RunTask, send: Send) -> None:
    """The child's side of `run_in_process`: it sends its software, the files it uses, and the attempt."""
    instance, code, options, must_load = task
    send(installed_software(options["solver"] if task.optimiser else "highs"))
    if task.optimiser in ("auto", "search"):
        from ddcopt.search.readiness import wait_for_kernels  # numba is slow to load

        wait_for_kernels()  # or a study's first runs would have no search
    if task.optimiser:
        # Loading a solver takes a second or two, which would drown the times of easy instances.
        without_a_start: dict[str, Any] = options | {"start": None}
        attempt(instance.replace(jobs=()), task.optimiser, **without_a_start)
    main_thread = threading.get_ident()
    threading.Timer(
        task.deadline, lambda: send(task.timed_out(_place_of(sys._current_frames()[main_thread])))
    ).start()
    # Compiled code can keep Python's threads from running; this watchdog needs none of them.
    faulthandler.dump_traceback_later(task.deadline + _WATCHDOG_GRACE, exit=True)
    folders = code.put_in_place()
    if any(part.folder for part in code.parts.values()):
        FileWatcher(send).start()
    method, rules = code.load(folders)
    if must_load:
        find_method(method, rules=QueueRules(**rules))
    made = attempt(instance, method, **options, **rules)
    if (reason := made.outcome.reason) is not None:
        for folder in filter(Path.is_absolute, folders.values()):
            reason = reason.replace(f"{folder}{os.sep}", "")  # a report is for other people's eyes
        made = Attempt(made.result.replace(reason=reason), made.outcome.replace(reason=reason))
    send(made)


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
                waiting += [] if folder.name in _PACKAGE_FOLDERS else _imports(source)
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


def _place_of(frame: FrameType) -> str:
    """The job that a hung policy was given, and the line that it has reached."""
    for caller, line in reversed(list(traceback.walk_stack(frame))):
        jobs = [value for value in list(caller.f_locals.values()) if isinstance(value, Job)]
        if jobs and not caller.f_globals.get("__name__", "").startswith("ddcopt."):
            return f", while placing job {jobs[0].name} ({Path(caller.f_code.co_filename).name}, line {line})"
    return ""
