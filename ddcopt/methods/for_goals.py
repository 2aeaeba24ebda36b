"""The optimisers for a goal other than the plain makespan."""

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.alone import cost_of_earliest_ends
from ddcopt.bounds.cost_certificate import earliest_ends_certificate
from ddcopt.errors import MethodRefused
from ddcopt.methods.exact_goals import GoalProver
from ddcopt.methods.milp import improve_goal_by_milp
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.stage import Stage
from ddcopt.objectives.goal_clock import GoalClock


def minimise_goal(stage: Stage, method: str) -> None:
    """Improve the stage's schedule, and bound its value, by the optimiser of this name."""
    cost = stage.goal.cost
    bound = 0 if cost is None else cost_of_earliest_ends(stage.problem, cost)
    stage.offer_bound(bound, "earliest ends", earliest_ends_certificate(bound) if bound else None)
    offer_policy_schedules(stage, stage.time_left * 2 * PARAMETERS.policy_share)
    if stage.should_stop():
        return
    if method.startswith("milp"):
        improve_goal_by_milp(stage, method, GoalClock(stage.problem, stage.goal))
        return
    prover = GoalProver(stage)
    reason = prover.why_too_large()
    if reason is None:
        stage.announce("CP-SAT")
        prover.solve([], stage.time_left, stage.options.workers, with_hint=True)
    elif method != "auto":
        raise MethodRefused(f"cpsat cannot hold {stage.problem.instance.name}: {reason}; use the method auto")
