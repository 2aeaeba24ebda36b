"""What a study's runs show: read back from its folder, set out as a table, and verified.

The figures come from the stored schedules, once these have passed the checker. No solver is needed.
"""

from decimal import Decimal
from math import isclose
from pathlib import Path

from ddcopt.comparing.benchmark.folder import Plan, StudyFolder, StudyRun
from ddcopt.comparing.benchmark.results import StoredRun, stored_runs
from ddcopt.files import PathLike
from ddcopt.methods.audit import check

_NOTED_FIGURES = (
    "status",
    "value",
    "makespan",
    "lower_bound",
    "inter_rack",
    "mean_latency",
    "rescued",
    "best_order",
)


def check_study(folder: PathLike, *, strict: bool = False) -> dict[str, list[str]]:
    """The violations of each run and record of a study, by a name for it; an empty list if it verifies.

    The earlier runs that `all_runs` or `objective` would show are checked too.
    `strict` is as for `ddcopt.check`.
    """
    study = StudyFolder(Path(folder))
    found: dict[str, list[str]] = {}
    for plan in map(Plan.with_earlier_runs, study.read_plans()):
        runs = [*plan.runs, *plan.record_runs()]
        found |= {_name_of(run): ["it has not been made yet"] for run in runs}
        for stored in stored_runs(study, plan.criterion, plan.instances, runs):
            found[_name_of(stored.run)] = _violations(stored, strict)
    return found


def _name_of(run: StudyRun) -> str:
    return f"{run.instance}, {run.label}, seed {run.seed} ({run.file})"


def _violations(stored: StoredRun, strict: bool) -> list[str]:
    if stored.problem is None or stored.result is None:
        return [str(stored.outcome.reason)]
    found = check(stored.problem.instance, stored.result, strict=strict)
    figures = stored.outcome.model_dump(include=set(_NOTED_FIGURES))
    for name, actual in figures.items():
        noted = (stored.noted or {}).get(name, actual)
        is_close = isinstance(noted, Decimal) and isinstance(actual, float) and isclose(noted, actual)
        if noted != actual and not is_close:
            found.append(f"outcome.{name} is {noted}, but the stored result gives {actual}")
    return found
