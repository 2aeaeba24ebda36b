"""The second reading of admit-or-drop: what a result for the objective "blocking" must satisfy."""

from ddcopt.checking.schedules import check_schedule
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result


def check_admission(instance: Instance, result: Result) -> list[str]:
    """Every way in which a schedule that may drop jobs breaks the rules or contradicts its result."""
    if result.status in ("infeasible", "unknown"):
        is_blank = result.status == "unknown" and not result.schedule and result.value is None
        return [] if is_blank else [f"the status is {result.status}, which does not fit this result"]
    found = check_schedule(instance, result.schedule, result.dropped)
    release = {job.name: job.release for job in instance.jobs}
    for row in result.schedule:
        if row.start > release.get(row.job, row.start):
            found.append(f"job {row.job} starts at {row.start}, after its release at {release[row.job]}")
    dropped = len(release) - len(result.schedule)
    if not result.value == len(result.dropped) == dropped:
        found.append(
            f"{dropped} jobs are dropped, but the value is {result.value} and {len(result.dropped)} are named"
        )
    if result.makespan != max((row.end for row in result.schedule), default=0) or result.lower_bound:
        found.append("the makespan is not the last end, or has a bound, which blocking cannot prove")
    if (result.value_bound or 0) > dropped:
        found.append(f"the bound {result.value_bound} is above the {dropped} dropped jobs")
    if (result.status == "optimal") != (result.value_bound == dropped):
        found.append(
            f"the status is {result.status} with {dropped} dropped jobs and the bound {result.value_bound}"
        )
    return found
