"""The makespan: the moment at which the last job ends."""

from ddcopt.objectives.objective import Objective
from ddcopt.problem.result import relative_gap
from ddcopt.problem.schedule import makespan_of

MAKESPAN = Objective(
    name="makespan",
    value=lambda problem, schedule: makespan_of(schedule),
    gap=lambda value, reference, jobs: relative_gap(value, reference),
    gap_definition="(makespan − optimum) / optimum",
    columns={"makespan": "Int64"},
    figures=lambda row, jobs: {"makespan": row["value"]},
    printed={
        "makespan": "{makespan}",
        "gap": "{gap}",
        "seconds": "{seconds:.2f}",
        "inter-rack": "{inter_rack}",
        "latency ns": "{mean_latency:.0f}",
        "rescued": "{rescued}",
    },
)
