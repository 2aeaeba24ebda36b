"""The table of a study, from its folder."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ddcopt.comparing.benchmark.folder import Plan, StudyFolder
from ddcopt.comparing.gaps import REFERENCE_SOLVE, Reference
from ddcopt.comparing.outcomes import RunOutcome, gap_row, gap_table
from ddcopt.comparing.records import RECORD
from ddcopt.files import PathLike
from ddcopt.objectives import find_objective


def read_study(folder: PathLike) -> pd.DataFrame:
    """The table that `bench` returned for this folder: one row for each run that has finished."""
    study = StudyFolder(Path(folder))
    plan = study.read_plan()
    return study_table(plan, study.outcomes(plan.runs))


def _references(plan: Plan, outcomes: Mapping[str, RunOutcome]) -> dict[str, Reference]:
    objective = find_objective(plan.objective)
    known = {name: Reference(objective=objective, jobs=case.jobs) for name, case in plan.instances.items()}
    for run in plan.runs:
        if (outcome := outcomes.get(run.key)) is not None:
            known[run.instance].learn(outcome.value, outcome.lower_bound, run.method)
    for name, case in plan.instances.items():
        if case.record is not None:
            known[name].learn(*case.record, RECORD)
    return known


def study_table(plan: Plan, outcomes: Mapping[str, RunOutcome]) -> pd.DataFrame:
    """A row for each run that has an outcome, with `notes` and the count of `pending` runs in `attrs`."""
    known, rows = _references(plan, outcomes), []
    parameters: dict[str, object] = {}
    for run in plan.runs:
        if run.key in outcomes and run.method != REFERENCE_SOLVE:
            case = plan.instances[run.instance]
            swept = {**case.parameters, **run.parameters}
            parameters |= swept
            row = gap_row(run.instance, run.method, outcomes[run.key], known[run.instance])
            row |= {
                "seed": run.seed,
                "family": case.family,
                "jobs": case.jobs,
                "file": f"runs/{run.key}.json",
            }
            rows.append(row | {name: _cell(value) for name, value in swept.items()})
    table = gap_table(
        rows, find_objective(plan.objective), ["seed", "family", "jobs", *sorted(parameters), "file"]
    )
    table.attrs["pending"] = sum(run.key not in outcomes for run in plan.runs)
    table.attrs["notes"] = _notes(plan, outcomes, known)
    return table


def _cell(value: object) -> object:
    return str(value) if isinstance(value, list | dict) else value


def _notes(plan: Plan, outcomes: Mapping[str, RunOutcome], known: Mapping[str, Reference]) -> list[str]:
    total = len(plan.instances)
    notes = [f"The optimum is proven on {sum(each.proven for each in known.values())} of {total} instances."]
    if recorded := sum(case.record is not None for case in plan.instances.values()):
        notes.append(f"On {recorded} of them the gaps draw on {RECORD}, whose digest matches.")
    if solved := sum(run.method == REFERENCE_SOLVE for run in plan.runs):
        notes.append(f"On {solved} of them the gaps draw on {REFERENCE_SOLVE}.")
    noted = (
        f"{run.instance}: {note}"
        for run in plan.runs
        if run.key in outcomes and outcomes[run.key].value == known[run.instance].best_known
        for note in outcomes[run.key].notes
    )
    return [*notes, *find_objective(plan.objective).remarks, *dict.fromkeys(noted)]
