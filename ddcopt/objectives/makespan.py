"""The makespan: the moment at which the last job ends. Its gap counts from the first release."""

from ddcopt.objectives.objective import Objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import relative_gap
from ddcopt.problem.tables import makespan_of


def first_release(instance: Instance) -> int:
    """The tick from which any share of a makespan is taken, so that moving the clock changes none."""
    return min((job.release for job in instance.jobs), default=0)


MAKESPAN = Objective(
    name="makespan",
    value=lambda problem, schedule: makespan_of(schedule),
    gap=lambda value, reference, jobs: relative_gap(value, reference),
    gap_definition="(makespan − optimum) / (optimum − the first release)",
    columns={"makespan": "Int64"},
    later_columns={"mean_wait": "float", "first_release": "Int64"},
    printed={
        "makespan": "{makespan}",
        "gap": "{gap}",
        "seconds": "{seconds:.2f}",
        "inter-rack": "{inter_rack}",
        "latency ns": "{mean_latency:.0f}",
        "rescued": "{rescued}",
        "uses durations": "{used_durations}",
    },
)
