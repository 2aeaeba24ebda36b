"""A study's folder: its plan, its instances, and one file for each finished run."""

import hashlib
import json
import os
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import Field, field_validator

from ddcopt.comparing.outcomes import Attempt, RunOutcome
from ddcopt.errors import InputError
from ddcopt.files import write_json
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import plain_json

FORMAT: Final = "ddcopt-study/1"
_KEY = Field(pattern="^[0-9a-f]{20}$")  # it names a file, so it must not be a path


def key_of(*parts: object) -> str:
    """A short digest of JSON values, which names a file of a study."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


class _Swept(Frozen):
    parameters: Mapping[str, Any] = {}

    @field_validator("parameters")
    @classmethod
    def _check_json(cls, value: Any) -> Any:
        return plain_json(value)


class StudyInstance(_Swept):
    """An instance of the study."""

    key: str = _KEY
    family: str
    jobs: int
    record: tuple[int, int | None] | None = None  # the library's makespan and bound, if they are used


class StudyRun(_Swept):
    """One method on one instance with one seed.

    The key covers all that decides the result, so a changed instance, option or policy is a new run.
    """

    key: str = _KEY
    instance: str
    method: str
    seed: int


class Plan(Frozen):
    """The content of study.json: the options, instances and runs of the last command."""

    format: Literal["ddcopt-study/1"] = FORMAT
    time_limit: float
    workers: int
    solver: str
    version: str
    instances: Mapping[str, StudyInstance]
    runs: tuple[StudyRun, ...]
    objective: str = "makespan"


class StudyFolder:
    """The files of one study."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_file = path / "study.json"
        self.table_file = path / "results.csv"

    def instance_file(self, case: StudyInstance) -> Path:
        return self.path / "instances" / f"{case.key}.json"

    def record_file(self, case: StudyInstance) -> Path:
        return self.path / "records" / f"{case.key}.json"

    def run_file(self, run: StudyRun) -> Path:
        return self.path / "runs" / f"{run.key}.json"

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

    def read_plan(self) -> Plan:
        if not os.path.isfile(self.plan_file):
            raise InputError(
                f"{self.path}: not the folder of a study: it has no study.json from `ddcopt bench`"
            )
        document = read_json(self.plan_file)
        require_format(document, FORMAT, self.plan_file)
        plan = validate(Plan, document, self.plan_file)
        if unknown := {run.instance for run in plan.runs} - set(plan.instances):
            raise InputError(f"{self.plan_file}: a run names the unknown instance {min(unknown)!r}")
        return plan

    def write_plan(self, plan: Plan) -> None:
        write_json(self.plan_file, plan.model_dump())

    def save(self, run: StudyRun, attempt: Attempt) -> None:
        """Write a run's file: a result like any other, with the outcome as one more field."""
        names = {"instance": run.instance, "method": run.method}
        outcome = attempt.outcome.model_dump() | {"makespan": attempt.result.makespan}
        write_json(self.run_file(run), attempt.result.to_dict() | names | {"outcome": outcome})

    def outcomes(self, runs: Iterable[StudyRun], skip: Container[str] = ()) -> dict[str, RunOutcome]:
        """By key, of the finished runs whose status is not in `skip`. A damaged file is no finished run."""
        found = {}
        for run in runs:
            with suppress(OSError, ValueError, LookupError, TypeError):
                stored = json.loads(self.run_file(run).read_bytes())["outcome"]
                found[run.key] = RunOutcome.model_validate({"value": stored.pop("makespan")} | stored)
        return {key: outcome for key, outcome in found.items() if outcome.status not in skip}

    def finished_files(self) -> list[Path]:
        return [path for path in map(self.run_file, self.read_plan().runs) if path.is_file()]
