"""A study's folder: its plan, its instances, and one file for each finished run."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final, Literal

from filelock import Timeout
from pydantic import Field

from ddcopt.backends.locking import locked
from ddcopt.comparing.choices import Criterion, is_optimiser, label
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE
from ddcopt.comparing.inputs import RunInputs
from ddcopt.comparing.outcomes import Attempt
from ddcopt.comparing.records import RECORD, JsonObject
from ddcopt.errors import InputError
from ddcopt.files import atomic_path, write_json, write_or_rescue
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.objectives import find_objective
from ddcopt.problem.fields import Frozen

FORMAT: Final = "ddcopt-study/1"
_KEY = Field(pattern="^[0-9a-f]{20}$")  # it names a file, so it must not be a path


class StudyInstance(Frozen):
    """An instance of the study."""

    parameters: JsonObject = Field(default={})  # the values that a sweep gave it
    key: str = _KEY
    family: str
    jobs: int
    total_weight: int | None = None
    target: Mapping[str, str] = {}  # the objective, `then` and `finish_by` that the next two fields are for
    finish_by: int | None = None  # the study's deadline on this instance, once it is known
    record: tuple[int, int | None] | None = None  # the library's makespan and bound, if they are used
    logged_fault: str | None = None  # why the log's own start times have no row

    def base_instance(self, name: str) -> str | None:
        """What the instance of this name is a variant of, if any. Variants share their jobs' random draws."""
        if family := self.parameters.get("generate.family"):
            return f"{family} seed={self.parameters.get('generate.seed', 0)}".lower()
        return name.rpartition(" on ")[0] if "datacenter.source" in self.parameters else None


class StudyRun(Frozen):
    """One method on one instance with one seed.

    A change in anything that decides the result gives another key, so that no run replaces another.
    """

    parameters: JsonObject = Field(default={})  # the values that a sweep gave it
    key: str = _KEY
    instance: str
    method: str
    seed: int
    rules: Mapping[str, str] = {}  # a policy's order, queue and durations, where they are not the default
    finish_by: int | None = None  # a policy's makespan, if an optimiser runs under that
    pending: bool = False  # it had not been made when the plan was last written
    outdated: bool = False  # of an earlier run: it would get another key today

    @property
    def label(self) -> str:
        """The method's name with its rules."""
        return label(self.method, self.rules)

    @property
    def is_row(self) -> bool:
        """Whether the user asked for this run. The others only serve to know the optimum or the deadline."""
        return self.method not in (REFERENCE_SOLVE, MAKESPAN_SOLVE, RECORD)

    @property
    def is_policy(self) -> bool:
        """Whether the method is a policy."""
        return self.is_row and not is_optimiser(self.method)

    @property
    def stage(self) -> int:
        """A run waits for those of earlier stages on its instance, which give it a deadline or a start.

        The policies come first, then the solve for the makespan, the optimisers, and the reference solve.
        """
        return 0 if self.is_policy else {MAKESPAN_SOLVE: 1, RECORD: 3, REFERENCE_SOLVE: 4}.get(self.method, 2)

    @property
    def file(self) -> str:
        """The run's file within the study's folder."""
        return f"{'records' if self.method == RECORD else 'runs'}/{self.key}.json"


class Plan(Frozen):
    """The content of study.json: the last command's options, instances and runs, and all earlier runs."""

    format: Literal["ddcopt-study/1"] = FORMAT
    time_limit: float
    workers: int
    solver: str
    version: str
    instances: Mapping[str, StudyInstance]
    runs: tuple[StudyRun, ...]
    objective: str = "makespan"
    then: str | None = None
    finish_by: str | None = None  # as the user gave it
    earlier_instances: Mapping[str, StudyInstance] = {}
    earlier_runs: tuple[StudyRun, ...] = ()
    fingerprints: Mapping[str, str] = {}  # of each method and order, as it was last seen
    software: Mapping[str, str] = {}  # a digest of ddcopt's source, and the solvers' versions

    @property
    def criterion(self) -> Criterion:
        """What the study's schedules are judged by."""
        return Criterion(self.objective, self.then, self.finish_by)

    def with_earlier_runs(self) -> "Plan":
        """The plan as if the last command had also asked for all the earlier runs that still hold."""
        added = [run for run in self.earlier_runs if not run.outdated]
        names = {run.instance for run in added}
        known = {**self.earlier_instances, **self.instances}
        return self.replace(
            instances={name: case for name, case in known.items() if name in names or name in self.instances},
            runs=[*added, *self.runs],
            earlier_runs=[run for run in self.earlier_runs if run.outdated],
        )

    @property
    def runs_and_records(self) -> list[StudyRun]:
        """All that tells of an optimum."""
        return [*self.runs, *self.record_runs()]

    def record_runs(self) -> list[StudyRun]:
        """The library's records that the study uses, each in the form of a run."""
        return [record_run(name, case) for name, case in self.instances.items() if case.record]


class StudyFolder:
    """The files of one study."""

    def __init__(self, path: Path) -> None:
        self.plan_file = path / "study.json"
        self.table_file = path / "results.csv"
        # A plan that `keep_readable` has put away uses the runs of the study around it.
        is_earlier = path.resolve().parent.name == "earlier" and os.path.isfile(path / "../../study.json")
        self.path = path / "../.." if is_earlier else path

    def instance_file(self, case: StudyInstance) -> Path:
        """The study's own copy of an instance."""
        return self.path / "instances" / f"{case.key}.json"

    def run_file(self, run: StudyRun) -> Path:
        """Where a run is stored once it has been made."""
        return self.path / run.file

    def require_ours(self) -> None:
        """Refuse a folder in which a study would overwrite something else."""
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise InputError(f"{self.path}: is a file, and a study needs a folder")
        if os.path.exists(self.plan_file):
            if not isinstance(document := read_json(self.plan_file), dict) or "format" not in document:
                raise InputError(f"{self.plan_file}: was not written by ddcopt; choose another folder")
            require_format(document, FORMAT, self.plan_file)
        elif os.path.exists(self.table_file):
            raise InputError(
                f"{self.table_file}: is not from a study and would be lost; choose another folder"
            )

    def read_plan(self, objective: str | None = None) -> Plan:
        """The plan of the last command, or of the last one that had this objective."""
        if not os.path.isfile(self.plan_file):
            raise InputError(
                f"{self.path}: not the folder of a study: it has no study.json from `ddcopt bench`"
            )
        plan = _read_plan(self.plan_file)
        wanted = plan.objective if objective is None else find_objective(objective).name
        if wanted == plan.objective:
            return plan
        if not os.path.isfile(self._plan_file_for(wanted)):
            raise InputError(
                f"{self.path}: has no runs for the objective {wanted}, and its last ones are for "
                f"{plan.objective}; make them with `ddcopt bench --objective {wanted}`"
            )
        return _read_plan(self._plan_file_for(wanted))

    def read_plans(self) -> list[Plan]:
        """The last plan of each objective."""
        last = self.read_plan()
        others = map(_read_plan, sorted(self.plan_file.parent.glob("objectives/*.json")))
        return [last, *(plan for plan in others if plan.objective != last.objective)]

    def set_aside(self, plan: Plan) -> None:
        """Keep the last plan of an objective readable, now that a plan for another takes its place."""
        write_json(self._plan_file_for(plan.criterion.objective.name), plan.model_dump())

    def keep_readable(self, plan: Plan) -> Path:
        """Copy the plans and the table to a folder that opens as a study, before other software reruns it."""
        earlier = self.path / "earlier" / f"{plan.version}-{key_of(dict(plan.software))[:8]}"
        home = self.plan_file.parent
        for file in (self.plan_file, *home.glob("results.csv"), *home.glob("objectives/*.json")):
            with atomic_path(earlier / file.relative_to(home)) as copy:
                shutil.copyfile(file, copy)
        return earlier

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other `bench` commands out for the length of the block. A killed process holds no lock."""
        with ExitStack() as held:
            try:
                held.enter_context(locked(self.path / ".lock", wait=False))
            except Timeout:
                raise InputError(
                    f"{self.path}: another bench command is running in this folder; wait for it to end"
                ) from None
            except OSError as error:
                raise InputError(f"{self.path}: cannot write: {error.strerror or error}") from None
            yield

    def save(self, run: StudyRun, attempt: Attempt, inputs: RunInputs) -> None:
        """Write a run's file: a result like any other, with the outcome and the inputs as more fields."""
        # A policy that imports a large package has a long list of files, which its runs share.
        inputs_key = key_of(inputs.model_dump())
        document = attempt.result.to_dict() | {
            "instance": run.instance,
            "method": run.method,
            "outcome": attempt.outcome.model_dump(),
            "inputs": inputs_key,
        }
        if attempt.best_order is not None:
            document["best_order"] = attempt.best_order.to_dict()
        write_or_rescue(self.run_file(run), lambda path: write_json(path, document))
        write_json(self._inputs_file(inputs_key), inputs.model_dump())

    def inputs_key(self, run_key: str) -> str | None:
        """The key of a stored run's inputs, or None if there is no such run or it cannot be read."""
        with suppress(InputError, AttributeError):
            return str(read_json(self.path / "runs" / f"{run_key}.json").get("inputs"))
        return None

    def read_inputs(self, key: str) -> RunInputs:
        """The inputs with this key. If their file is lost or damaged, they hold for no software."""
        path = self._inputs_file(key)
        with suppress(InputError):
            return validate(RunInputs, read_json(path), path)
        return RunInputs()

    def finished_files(self) -> list[Path]:
        """The files of all runs that the folder remembers."""
        plan = self.read_plan()
        return [path for path in map(self.run_file, (*plan.runs, *plan.earlier_runs)) if path.is_file()]

    def _plan_file_for(self, objective: str) -> Path:
        return self.plan_file.parent / "objectives" / f"{objective}.json"

    def _inputs_file(self, key: str) -> Path:
        return self.path / "inputs" / f"{key}.json"


def key_of(*parts: object) -> str:
    """A short digest of JSON values, which names a file of a study."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def record_run(name: str, case: StudyInstance) -> StudyRun:
    """The library's record of an instance, in the form of a run."""
    return StudyRun(key=case.key, instance=name, method=RECORD, seed=0)


def _read_plan(path: Path) -> Plan:
    document = read_json(path)
    require_format(document, FORMAT, path)
    plan = validate(Plan, document, path)
    unknown = {run.instance for run in plan.runs} - set(plan.instances)
    unknown |= {run.instance for run in plan.earlier_runs} - {*plan.instances, *plan.earlier_instances}
    if unknown:
        raise InputError(f"{path}: a run names the unknown instance {min(unknown)!r}")
    return plan
