"""A user's policy in a process of its own, which serves all sizes, since starting one takes a second."""

import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.backends.run import Options, Run
from ddcopt.comparing.benchmark.policy_code import PortableMethod
from ddcopt.comparing.instance_runs import Entry
from ddcopt.errors import PolicyError, UnsoundResult
from ddcopt.methods.method import Method
from ddcopt.methods.table import find_method
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.instance import Instance
from ddcopt.problem.schedule import rows_of, schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.simulation.rules import QueueRules


class _Task(NamedTuple):
    policy: PortableMethod
    order: PortableMethod | None  # if it is the user's own
    rules: dict[str, Any]
    instance: Instance
    objective: str
    options: Options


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
        policy = entry.code, entry.order_code, dict(entry.rules.changed)
        task = _Task(*policy, run.problem.instance, run.objective.name, run.options)
        try:
            if child().call(f"{__name__}:run_task", task, on_message=receive, should_stop=run.should_stop):
                return
        except ChildDied as death:
            raise PolicyError(f"the policy's process {death}") from None
        except UnsoundResult as error:
            raise PolicyError(str(error).strip().splitlines()[-1]) from None
        child().end()  # it may be stuck in the policy
        child.cache_clear()

    return Method(entry.name, run_there, is_policy=True)


_loaded: list[Method] = []  # in the child, its one policy


def run_task(task: _Task, send: Send) -> None:
    """The child's side of `isolated_policy`: it sends the schedule, if the policy ends in time."""
    objective = find_objective(task.objective)
    scratch = Path(tempfile.gettempdir())
    if not _loaded:
        if task.order is not None:
            task.rules["order"] = task.order.unpack(scratch / "order")
        rules = QueueRules(**task.rules, seed=task.options.seed)
        _loaded.append(find_method(task.policy.unpack(scratch / "policy"), objective, rules))
    run = Run(Problem(task.instance), task.options, Question(objective))
    _loaded[0].run(run)
    if run.schedule is not None:
        send((rows_of(run.problem, run.schedule), run.rescued, run.details))
