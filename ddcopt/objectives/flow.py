"""The total flow time: the sum over the jobs of end − release, in ticks."""

from ddcopt.objectives.objective import EndCost, JobCost, sum_objective

FLOW = sum_objective(
    JobCost(
        "flow", lambda problem, job: EndCost(job.weight, job.release, slope=1), on_longer_ticks="divides"
    ),
    " ticks",
    also_printed={
        "mean flow": "{mean_flow:.1f}",
        "mean wait": "{mean_wait:.1f}",
        "mean bounded slowdown": "{mean_bounded_slowdown:.2f}",
    },
)
