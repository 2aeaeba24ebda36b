"""How much waiting was avoidable on real logs: `auto` beside EASY and the best named order and queue.

    python benchmarks/waiting.py DATA_FOLDER

It rewrites its table in docs/performance.md, and takes about ten minutes.
"""

import sys
from itertools import product
from pathlib import Path

from measuring import instance_named, measure, publish, stored
from objectives import Minimiser, arriving

import ddcopt
from ddcopt.bounds.critical_path import cost_of_earliest_ends
from ddcopt.objectives import FLOW
from ddcopt.problem.tables import Problem

THETA, NASA = "swf/theta-2023.swf.gz", "swf/NASA-iPSC-1993-3.1-cln.swf.gz"
ORDERS = ("arrival", "shortest", "smallest-area", "wfp3")
QUEUES = ("greedy", "easy")


def hurried(log: ddcopt.Instance, factor: int) -> ddcopt.Instance:
    """The jobs arrive so many times as fast."""
    jobs = [
        job.replace(release=job.release // factor, logged_start=None, logged_end=None) for job in log.jobs
    ]
    return log.replace(jobs=jobs)


def main(data: Path) -> None:
    cases = {
        "Theta, first 400 jobs": (60, lambda: ddcopt.import_swf(data / THETA, jobs=400)),
        "Theta, first 1,000 jobs": (60, lambda: ddcopt.import_swf(data / THETA, jobs=1000)),
        "Theta, all 8,393 jobs": (300, lambda: ddcopt.import_swf(data / THETA)),
        "NASA, first 1,000 jobs at three times the rate": (
            20,
            lambda: hurried(ddcopt.import_swf(data / NASA, jobs=1000), 3),
        ),
        "dredbox-500, overloaded": (60, lambda: arriving(instance_named("dredbox-500-31"), 1.1)),
    }
    rows = []
    for number, (name, (seconds, build)) in enumerate(cases.items()):
        file = stored(f"waiting-{number}", build)
        instance = instance_named(file)
        flows = {
            (order, queue): ddcopt.solve(instance, "score", objective="flow", order=order, queue=queue).value
            for order, queue in product(ORDERS, QUEUES)
        }
        run = measure(Minimiser("flow"), file, seconds)
        undelayed = cost_of_earliest_ends(Problem(instance), FLOW.cost)
        values = flows["arrival", "easy"], min(flows.values()), run.value, run.bound
        delays = [(value - undelayed) / len(instance.jobs) for value in values]
        ratio = f"{delays[2] / delays[3]:.2f}"
        rows.append(
            (name, seconds, *(f"{delay:,.0f}" for delay in delays), ratio, f"{run.gap:.1%}", run.megabytes)
        )
    header = [
        "Instance",
        "Seconds",
        "EASY",
        "Best rule",
        "`auto`",
        "Bound",
        "Ratio",
        "Gap of `flow`",
        "Peak MB",
    ]
    publish("waiting", header, rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
