"""A user's policy in a process of its own, which serves all sizes, since starting one takes a second."""

from contextlib import ExitStack
from functools import cache
from typing import Any

from ddcopt.backends.child import ChildProcess, Send
from ddcopt.backends.run import Run
from ddcopt.comparing.instance_runs import Entry
from ddcopt.methods.lookup import Method, find_method
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import Problem, rows_of, schedule_of
from ddcopt.simulation.rules import QueueRules


def isolated_policy(entry: Entry, children: ExitStack) -> Method:
    """The entry's packed policy as a method. A crash raises `PolicyError`. `children` ends its process."""

    @cache
    def child() -> ChildProcess:
        return children.enter_context(ChildProcess())

    def run_there(run: Run) -> None:
        def receive(message: Any) -> None:
            rows, run.rescued, run.details = message
            run.offer_schedule(schedule_of(run.problem, rows))

        assert entry.code is not None
        task = entry.code, run.problem.instance, run.objective.name, run.options
        if not entry.code.call(child(), f"{__name__}:run_task", task, receive, run.should_stop):
            child().end()  # it may be stuck in the policy
            child.cache_clear()

    return Method(entry.name, run_there, is_policy=True)


_loaded: list[Method] = []  # in the child, its one policy


def run_task(task: Any, send: Send) -> None:
    """The child's side of `isolated_policy`: it sends the schedule, if the policy ends in time."""
    code, instance, objective_name, options = task
    objective = find_objective(objective_name)
    if not _loaded:
        policy, rules = code.load(code.put_in_place())
        _loaded.append(find_method(policy, objective, QueueRules(**rules, seed=options.seed)))
    run = Run(Problem(instance), options, Question(objective))
    _loaded[0].run(run)
    if run.schedule is not None:
        send((rows_of(run.problem, run.schedule), run.rescued, run.details))
