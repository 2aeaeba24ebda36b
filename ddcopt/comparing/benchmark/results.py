"""The table of a study, from its folder."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ddcopt.comparing.benchmark.folder import Plan, StudyFolder
from ddcopt.comparing.benchmark.stored_runs import stored_outcomes
from ddcopt.comparing.caveats import caveats
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE, KnownOptima
from ddcopt.comparing.outcomes import LOST, RunOutcome, gap_row, gap_table, notes_of_the_best
from ddcopt.comparing.records import RECORD
from ddcopt.files import PathLike


def read_study(folder: PathLike, *, all_runs: bool = False, objective: str | None = None) -> pd.DataFrame:
    """The table that `bench` returned for this folder: one row for each run that has been made.

    The figures are worked out from the stored schedules. A run whose file is lost or fails the checker has
    the status "missing" or "damaged". `attrs["notes"]` is worth printing.

    Args:
        all_runs: add the runs of earlier commands, unless a change of their inputs or code outdates them.
        objective: read the last command that had this objective, and not the last of all.
    """
    return study_table(*read_folder(StudyFolder(Path(folder)), all_runs, objective))


def read_folder(
    folder: StudyFolder, all_runs: bool, objective: str | None
) -> tuple[Plan, dict[str, RunOutcome]]:
    """A study's plan, and the outcomes of its runs and records by their keys."""
    plan = folder.read_plan(objective)
    plan = plan.with_earlier_runs() if all_runs else plan
    return plan, stored_outcomes(folder, plan, [*plan.runs, *plan.record_runs()])


def study_table(plan: Plan, outcomes: Mapping[str, RunOutcome]) -> pd.DataFrame:
    """A row for each run that has an outcome, with `notes` and the count of `pending` runs in `attrs`."""
    target = plan.target
    rows = []
    parameters = set[str]()
    known = {name: KnownOptima(target.objective, case.jobs) for name, case in plan.instances.items()}
    for run in (*plan.runs, *plan.record_runs()):
        if run.key in outcomes and run.method != MAKESPAN_SOLVE:
            outcomes[run.key].teach(known[run.instance], run.label)
    for run in plan.runs:
        if run.key in outcomes and run.is_row:
            case = plan.instances[run.instance]
            outcome = outcomes[run.key]
            reference = known[run.instance].under(outcome.judged_by(target, case.finish_by))
            swept = {name: _cell(value) for name, value in {**case.parameters, **run.parameters}.items()}
            parameters.update(swept)
            row = gap_row(run.instance, run.method, outcome, reference, run.rules)
            place = {"seed": run.seed, "family": case.family, "jobs": case.jobs, "file": run.file}
            rows.append(row | place | swept)
    table = gap_table(rows, target.objective, ["seed", "family", "jobs", *sorted(parameters), "file"])
    table.attrs["objective"] = target.objective.name
    table.attrs["pending"] = sum(
        run.key not in outcomes or outcomes[run.key].status in LOST for run in plan.runs
    )
    table.attrs["notes"] = [
        *_sources(plan, outcomes, table),
        *_left_out(plan, outcomes),
        *caveats(table),
        *target.remarks,
        *_noted_by_the_best(plan, outcomes),
    ]
    return table


def _cell(value: object) -> object:
    return str(value) if isinstance(value, list | dict) else value


def _sources(plan: Plan, outcomes: Mapping[str, RunOutcome], table: pd.DataFrame) -> list[str]:
    judged = table[table["optimum_max"].notna()]
    is_proven = (
        (judged["optimum_min"] == judged["optimum_max"]).fillna(False).groupby(judged["instance"]).all()
    )
    notes = [f"The optimum is proven on {is_proven.sum()} of {len(plan.instances)} instances."]
    if recorded := sum(outcomes[run.key].status not in LOST for run in plan.record_runs()):
        notes.append(f"On {recorded} of them the gaps draw on {RECORD}, whose digest matches.")
    if solved := len({run.instance for run in plan.runs if run.method == REFERENCE_SOLVE}):
        notes.append(f"On {solved} of them the gaps draw on {REFERENCE_SOLVE}.")
    return notes


def _left_out(plan: Plan, outcomes: Mapping[str, RunOutcome]) -> list[str]:
    earlier = [run for run in plan.earlier_runs if run.is_row]
    notes = []
    outdated = sum(run.outdated for run in earlier)
    if len(earlier) > outdated:
        notes.append(
            f"Earlier runs that this table leaves out: {len(earlier) - outdated}. "
            "--all (all_runs=True) shows them too."
        )
    if outdated:
        notes.append(
            f"Earlier runs that a changed policy, file, instance, option or program outdates: {outdated}."
        )
    for run in (*plan.runs, *plan.record_runs()):
        if run.key in outcomes and outcomes[run.key].status in LOST:
            reason = outcomes[run.key].reason
            notes.append(f"{run.instance}, {run.label}: {reason}; it is left out until bench makes it again.")
    return notes


def _noted_by_the_best(plan: Plan, outcomes: Mapping[str, RunOutcome]) -> list[str]:
    by_instance = defaultdict(list)
    for run in plan.runs:
        if run.key in outcomes and run.method != MAKESPAN_SOLVE:
            by_instance[run.instance].append(outcomes[run.key])
    notes = [f"{name}: {note}" for name, own in by_instance.items() for note in notes_of_the_best(own)]
    for run in plan.runs:
        if not run.is_row and run.key in outcomes and outcomes[run.key].status in ("infeasible", "unknown"):
            notes.append(f"{run.instance}, {run.method}: {outcomes[run.key].reason}")
    return notes
