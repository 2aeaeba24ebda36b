"""The total flow time: the sum over the jobs of end − release, in ticks."""

from ddcopt.objectives.job_cost import JobCost
from ddcopt.objectives.sums import sum_objective

FLOW = sum_objective(JobCost("flow", per_tick=1), " ticks")
