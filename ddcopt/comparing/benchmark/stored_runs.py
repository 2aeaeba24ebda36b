"""The runs in a study's folder, read back. Figures come from the stored schedules, once these are checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.checking.results import broken_rules
from ddcopt.comparing.benchmark.folder import Plan, StudyFolder, StudyRun, key_of
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, KnownOptima
from ddcopt.comparing.outcomes import FAILURES, RunOutcome, outcome_of
from ddcopt.comparing.records import RECORD
from ddcopt.errors import InputError
from ddcopt.formats.instance_json import read_instance
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem


class StoredRun(NamedTuple):
    """A run, or an instance's record, as the folder holds it.

    `noted` is the copy of the figures that the file holds beside its result. If the file is missing or
    damaged, the outcome's status says so, and there is no result.
    """

    run: StudyRun
    outcome: RunOutcome
    problem: Problem | None = None
    result: Result | None = None
    noted: Any = None


def stored_outcomes(folder: StudyFolder, plan: Plan, runs: Iterable[StudyRun]) -> dict[str, RunOutcome]:
    """The outcome of each of these runs by its key, except those that have never been made."""
    return {stored.run.key: stored.outcome for stored in stored_runs(folder, plan, runs)}


def stored_runs(folder: StudyFolder, plan: Plan, runs: Iterable[StudyRun]) -> Iterator[StoredRun]:
    """Read and check these runs, one instance at a time. Those that have never been made are left out."""
    by_instance = defaultdict(list)
    for run in runs:
        if not run.pending or folder.run_file(run).exists():
            by_instance[run.instance].append(run)
    for name, own_runs in by_instance.items():
        try:
            problem = _read_problem(folder, plan, name)
        except InputError as error:
            yield from (_lost(run, folder, f"its instance cannot be used: {error}") for run in own_runs)
            continue
        found = [_read_run(folder, plan, problem, run) for run in own_runs]
        known = KnownOptima(plan.target.objective, len(problem.jobs))
        for stored in found:
            if stored.run.method != MAKESPAN_SOLVE:
                stored.outcome.replace(lower_bound=None).teach(known, stored.run.label)
        for stored in found:
            bound = None if stored.run.method == MAKESPAN_SOLVE else stored.outcome.lower_bound
            best = None if bound is None else known.under(stored.outcome.finish_by).best_known
            if best is not None and bound is not None and bound > best:
                stored = _lost(stored.run, folder, f"its bound {bound} is above a checked schedule of {best}")
            yield stored


def _read_problem(folder: StudyFolder, plan: Plan, name: str) -> Problem:
    path = folder.instance_file(plan.instances[name])
    instance = read_instance(path)
    if key_of(name, instance.digest) != plan.instances[name].key:
        raise InputError(f"{path}: was changed after the study stored it")
    return Problem(instance)


def _read_run(folder: StudyFolder, plan: Plan, problem: Problem, run: StudyRun) -> StoredRun:
    path = folder.run_file(run)
    if not path.exists():
        return StoredRun(run, RunOutcome(status="missing", seconds=0, reason=f"{run.file} is missing"))
    try:
        document = read_json(path)
        require_format(document, Result.model_fields["format"].default, path)
        result = validate(Result, document, path)
        noted = document.get("outcome")
        if run.method != RECORD and (result.method != run.method or not isinstance(noted, dict)):
            raise InputError("it is not the file that this run wrote")
        if result.constrained and result.value_bound is not None:
            raise InputError("its bound holds only under a user's side constraints")
        objective = MAKESPAN.name if run.method == MAKESPAN_SOLVE else plan.objective
        if result.value is not None and result.objective != objective:
            raise InputError(f"its objective is {result.objective}, and the study's is {objective}")
        if violations := broken_rules(problem.instance, result):
            raise InputError(violations[0])
        outcome = outcome_of(problem, result)
        if "best_order" in document and run.method != RECORD:
            outcome = _with_orders(outcome, problem, document, path)
    except InputError as error:
        return _lost(run, folder, str(error).removeprefix(f"{path}: "))
    if result.status == "unknown" and noted and noted.get("status") in FAILURES:
        outcome = outcome.replace(status=noted["status"])
    return StoredRun(run, outcome, problem, result, noted)


def _with_orders(outcome: RunOutcome, problem: Problem, document: dict[str, Any], path: Path) -> RunOutcome:
    """Of the runs under other orders, only the best one's schedule is stored."""
    best = validate(Result, document["best_order"], path)
    if violations := broken_rules(problem.instance, best):
        raise InputError(f"under the best order: {violations[0]}")
    noted = {name: document["outcome"].get(name) for name in ("shuffled", "orders_cut_short")}
    outcome = validate(RunOutcome, outcome.model_dump() | noted | {"best_order": best.makespan}, path)
    if best.makespan is None or best.makespan > min([outcome.value or 0, *outcome.shuffled]):
        raise InputError("the best order is worse than another")
    return outcome


def _lost(run: StudyRun, folder: StudyFolder, cause: str) -> StoredRun:
    # A report is for other people's eyes, so the folder's own place is left out.
    cause = " ".join(cause.replace(str(Path(folder.path, "instances")), "instances").split())
    return StoredRun(run, RunOutcome(status="damaged", seconds=0, reason=f"{run.file} is damaged: {cause}"))
