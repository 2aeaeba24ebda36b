"""What a study's runs show: read back from its folder, set out as a table, and verified.

The figures come from the stored schedules, once these have passed the checker. No solver is needed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ddcopt.checking.schedules import check_result
from ddcopt.comparing.choices import Criterion
from ddcopt.comparing.folder import Plan, StudyFolder, StudyInstance, StudyRun, key_of
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE, KnownOptima, Reference
from ddcopt.comparing.outcomes import (
    FAILURES,
    LOST,
    RunOutcome,
    gap_row,
    gap_table,
    notes_of_the_best,
    outcome_of,
)
from ddcopt.comparing.records import RECORD
from ddcopt.comparing.statistics import caveats
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_instance, read_json, require_format, validate
from ddcopt.methods.audit import check
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem

# The figures beside a stored result that `check_study` compares with the result itself.
_NOTED_FIGURES = {
    "status",
    "value",
    "makespan",
    "lower_bound",
    "inter_rack",
    "mean_latency",
    "rescued",
    "best_order",
}


def read_study(folder: PathLike, *, all_runs: bool = False, objective: str | None = None) -> pd.DataFrame:
    """The table that `bench` returned for this folder: one row for each run that has been made.

    The figures are worked out from the stored schedules. A run whose file is lost or fails the checker has
    the status "missing" or "damaged". `attrs["notes"]` is worth printing.

    Args:
        all_runs: add the runs of earlier commands, unless a change of their inputs or code outdates them.
        objective: read the last command that had this objective, and not the last of all.
    """
    study = StudyFolder(Path(folder))
    return study_table(study, *read_folder(study, all_runs, objective))


def check_study(folder: PathLike, *, strict: bool = False) -> dict[str, list[str]]:
    """The violations of each run and record of a study, by a name for it; an empty list if it verifies.

    The earlier runs that `all_runs` or `objective` would show are checked too.
    `strict` is as for `ddcopt.check`.
    """
    study = StudyFolder(Path(folder))
    found: dict[str, list[str]] = {}
    for plan in map(Plan.with_earlier_runs, study.read_plans()):
        runs = plan.runs_and_records
        found |= {_name_of(run): ["it has not been made yet"] for run in runs}
        for stored in _stored_runs(study, plan.criterion, plan.instances, runs):
            found[_name_of(stored.run)] = _violations(stored, strict)
    return found


class Findings:
    """What the finished runs on one instance show.

    `made` has each such run with its outcome, and `known` is what they prove about the optimum.
    """

    def __init__(
        self,
        criterion: Criterion,
        case: StudyInstance,
        runs: Iterable[StudyRun],
        outcomes: Mapping[str, RunOutcome],
    ) -> None:
        self.criterion = criterion
        self.case = case
        self.made = [(run, outcomes[run.key]) for run in runs if run.key in outcomes]
        self.known = KnownOptima(criterion.objective, case.jobs, case.total_weight)
        # Of equal values, the credit goes to the run that came first.
        for run, outcome in sorted(self.made, key=lambda made: made[0].stage):
            outcome.add_to(self.known, run.label)

    def reference(self, outcome: RunOutcome) -> Reference:
        """What is known of the optimum against which this outcome is set."""
        return self.known.under(outcome.judged_by(self.criterion, self.case.finish_by))

    def own_deadlines(self) -> list[int]:
        """The policies' makespans, if each is a deadline of its own. The earliest comes first."""
        ends = {outcome.makespan for run, outcome in self.made if run.is_policy}
        return sorted(end for end in ends if end is not None and self.criterion.by_own_makespans)

    def notes(self) -> list[str]:
        """What the best runs noted, and why a run that has no row has no schedule."""
        solved = [outcome for run, outcome in self.made if run.is_row or run.method == REFERENCE_SOLVE]
        notes = notes_of_the_best(solved)
        if self.case.logged_fault:
            notes.append(f"the log's own start times fail the checker: {self.case.logged_fault}")
        return notes + [
            f"{run.method}: {outcome.reason}"
            for run, outcome in self.made
            if not run.is_row and outcome.reason and outcome.status not in LOST
        ]


def read_folder(
    folder: StudyFolder, all_runs: bool, objective: str | None
) -> tuple[Plan, dict[str, RunOutcome]]:
    """A study's plan, and the outcomes of its runs and records by their keys."""
    plan = folder.read_plan(objective)
    plan = plan.with_earlier_runs() if all_runs else plan
    return plan, stored_outcomes(folder, plan.criterion, plan.instances, plan.runs_and_records)


def stored_outcomes(
    folder: StudyFolder, criterion: Criterion, cases: Mapping[str, StudyInstance], runs: Iterable[StudyRun]
) -> dict[str, RunOutcome]:
    """The outcome of each of these runs by its key, except those that have never been made."""
    outcomes = {}
    for run, outcome, problem, result, _ in _stored_runs(folder, criterion, cases, runs):
        if run.method == MAKESPAN_SOLVE and problem is not None and result is not None:
            outcome = outcome.valued_by(criterion.objective, problem, result)
        outcomes[run.key] = outcome
    return outcomes


def study_table(folder: StudyFolder, plan: Plan, outcomes: Mapping[str, RunOutcome]) -> pd.DataFrame:
    """A row for each run that has an outcome, with `notes` and the count of `pending` runs in `attrs`."""
    criterion = plan.criterion
    by_instance = defaultdict(list)
    for run in plan.runs_and_records:
        # The report cannot draw the schedule of a solve for the makespan as the best one.
        if run.key in outcomes and (run.method != MAKESPAN_SOLVE or outcomes[run.key].value is None):
            by_instance[run.instance].append(run)
    findings = {
        name: Findings(criterion, case, by_instance[name], outcomes) for name, case in plan.instances.items()
    }
    rows = []
    parameters = set[str]()
    for run in plan.runs:
        if run.key in outcomes and run.is_row:
            case = plan.instances[run.instance]
            outcome = outcomes[run.key]
            swept = {
                name: str(value) if isinstance(value, list | dict) else value
                for name, value in {**case.parameters, **run.parameters}.items()
            }
            parameters.update(swept)
            row = gap_row(
                run.instance, run.method, outcome, findings[run.instance].reference(outcome), run.rules
            )
            row["base_instance"] = case.base_instance(run.instance)
            rows.append(row | {"seed": run.seed, "family": case.family, "file": run.file} | swept)
    table = gap_table(rows, criterion.objective, ["seed", "family", "jobs", *sorted(parameters), "file"])
    table.attrs["objective"] = criterion.objective.name
    table.attrs["folder"] = str(folder.plan_file.parent.absolute())  # for the plots that read schedules
    table.attrs["pending"] = sum(
        run.key not in outcomes or outcomes[run.key].status in LOST for run in plan.runs
    )
    table.attrs["notes"] = [
        *_notes_on_runs(plan, outcomes, table),
        *caveats(table),
        *criterion.remarks,
        *(f"{name}: {note}" for name, found in findings.items() for note in found.notes()),
    ]
    return table


class _StoredRun(NamedTuple):
    """A run, or an instance's record, as the folder holds it.

    `noted` is the copy of the figures that the file holds beside its result. If the file is missing or
    damaged, the outcome's status says so, and there is no result.
    """

    run: StudyRun
    outcome: RunOutcome
    problem: Problem | None = None
    result: Result | None = None
    noted: Any = None


def _stored_runs(
    folder: StudyFolder, criterion: Criterion, cases: Mapping[str, StudyInstance], runs: Iterable[StudyRun]
) -> Iterator[_StoredRun]:
    """Read and check these runs, one instance at a time. Those that have never been made are left out."""
    by_instance = defaultdict(list)
    for run in runs:
        if not run.pending or folder.run_file(run).exists():
            by_instance[run.instance].append(run)
    for name, own_runs in by_instance.items():
        path = folder.instance_file(cases[name])
        try:
            instance = read_instance(path)
            if key_of(name, instance.digest) != cases[name].key:
                raise InputError(f"{path}: was changed after the study stored it")
        except InputError as error:
            yield from (_lost(run, folder, f"its instance cannot be used: {error}") for run in own_runs)
            continue
        problem = Problem(instance)
        found = [_read_run(folder, criterion, problem, run) for run in own_runs]
        known = KnownOptima(criterion.objective, len(problem.jobs))
        for stored in found:
            if stored.run.method != MAKESPAN_SOLVE:
                stored.outcome.replace(lower_bound=None).add_to(known, stored.run.label)
        for stored in found:
            bound = stored.outcome.lower_bound
            if bound is not None and stored.run.method != MAKESPAN_SOLVE:
                best = known.under(stored.outcome.finish_by).best_known
                if best is not None and bound > best:
                    cause = f"its bound {bound} is above a checked schedule of {best}"
                    stored = _lost(stored.run, folder, cause)
            yield stored


def _read_run(folder: StudyFolder, criterion: Criterion, problem: Problem, run: StudyRun) -> _StoredRun:
    path = folder.run_file(run)
    if not path.exists():
        return _StoredRun(run, RunOutcome(status="missing", seconds=0, reason=f"{run.file} is missing"))
    try:
        document = read_json(path)
        require_format(document, Result.model_fields["format"].default, path)
        result = validate(Result, document, path)
        noted = document.get("outcome")
        if run.method != RECORD and (result.method != run.method or not isinstance(noted, dict)):
            raise InputError("it is not the file that this run wrote")
        if result.constrained and result.value_bound is not None:
            raise InputError("its bound holds only under a user's side constraints")
        objective = MAKESPAN.name if run.method == MAKESPAN_SOLVE else criterion.objective.name
        if result.value is not None and result.objective != objective:
            raise InputError(f"its objective is {result.objective}, and the study's is {objective}")
        if violations := check_result(problem.instance, result):
            raise InputError(violations[0])
        outcome = outcome_of(problem, result)
        if "best_order" in document and run.method != RECORD:
            outcome = _with_orders(outcome, problem, document, path)
    except InputError as error:
        return _lost(run, folder, str(error).removeprefix(f"{path}: "))
    if result.status == "unknown" and noted and noted.get("status") in FAILURES:
        outcome = outcome.replace(status=noted["status"])
    return _StoredRun(run, outcome, problem, result, noted)


def _with_orders(outcome: RunOutcome, problem: Problem, document: dict[str, Any], path: Path) -> RunOutcome:
    """Of the runs under other orders, only the best one's schedule is stored."""
    best = validate(Result, document["best_order"], path)
    if violations := check_result(problem.instance, best):
        raise InputError(f"under the best order: {violations[0]}")
    noted = {name: document["outcome"].get(name) for name in ("shuffled", "orders_cut_short")}
    outcome = validate(RunOutcome, outcome.model_dump() | noted | {"best_order": best.makespan}, path)
    if best.makespan is None or best.makespan > min([outcome.value or 0, *outcome.shuffled]):
        raise InputError("the best order is worse than another")
    return outcome


def _lost(run: StudyRun, folder: StudyFolder, cause: str) -> _StoredRun:
    # A report is for other people's eyes, so the folder's own place is left out.
    cause = " ".join(cause.replace(str(folder.path / "instances"), "instances").split())
    return _StoredRun(run, RunOutcome(status="damaged", seconds=0, reason=f"{run.file} is damaged: {cause}"))


def _notes_on_runs(plan: Plan, outcomes: Mapping[str, RunOutcome], table: pd.DataFrame) -> Iterator[str]:
    """What the gaps draw on, and which runs the table leaves out."""
    judged = table.dropna(subset="optimum_max")
    is_proven = (judged.optimum_min == judged.optimum_max).fillna(False).groupby(judged.instance).all()
    yield f"The optimum is proven on {is_proven.sum()} of {len(plan.instances)} instances."
    if recorded := sum(outcomes[run.key].status not in LOST for run in plan.record_runs()):
        yield f"On {recorded} of them the gaps draw on {RECORD}, whose digest matches."
    if solved := len({run.instance for run in plan.runs if run.method == REFERENCE_SOLVE}):
        yield f"On {solved} of them the gaps draw on {REFERENCE_SOLVE}."
    are_outdated = [run.outdated for run in plan.earlier_runs if run.is_row]
    if hidden := are_outdated.count(False):
        yield f"Earlier runs that this table leaves out: {hidden}. --all (all_runs=True) shows them too."
    if outdated := sum(are_outdated):
        yield f"Earlier runs that a changed policy, file, instance, option or program outdates: {outdated}."
    for run in plan.runs_and_records:
        if (outcome := outcomes.get(run.key)) and outcome.status in LOST:
            yield f"{run.instance}, {run.label}: {outcome.reason}; it is left out until bench makes it again."


def _name_of(run: StudyRun) -> str:
    return f"{run.instance}, {run.label}, seed {run.seed} ({run.file})"


def _violations(stored: _StoredRun, strict: bool) -> list[str]:
    if stored.problem is None or stored.result is None:
        return [str(stored.outcome.reason)]
    found = check(stored.problem.instance, stored.result, strict=strict)
    for name, actual in stored.outcome.model_dump(include=_NOTED_FIGURES).items():
        noted = (stored.noted or {}).get(name, actual)
        is_close = isinstance(noted, Decimal) and isinstance(actual, float) and isclose(noted, actual)
        if noted != actual and not is_close:
            found.append(f"outcome.{name} is {noted}, but the stored result gives {actual}")
    return found
