"""Small instances on which first fit is not optimal, a library of them, and a command in its own process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from ddcopt import Datacenter, Instance, Job, Pool, Result, ScheduledJob, Switch, catalog
from ddcopt.heuristics import Placement
from tests.support.cases import on_one_pool

ODD_NAMES = ["<b>$x$ [red]", "=1+1", "<script>alert(1)</script>", "a|b_c & 50% \\ {x}", "$\\frac$ [/]"]
OWN_POLICY = """
from ddcopt.heuristics import Placement

def place(job, free):
    return Placement({"cpu": "cpu"}) if free.amount("cpu") >= 1 else None
"""
# Leaves the ids of its process and of that one's parent, then waits for a file named "open".
GATED_POLICY = """
import os, pathlib, time
from ddcopt.heuristics import ff

pathlib.Path(f"waiting-{os.getpid()}-{os.getppid()}").touch()

def place(job, free):
    while not os.path.exists("open"):
        time.sleep(0.05)
    return ff(job, free)
"""


def five():
    """First fit needs 7 ticks, and the optimum is 6."""
    return on_one_pool(2, (3, 1), (3, 1), (2, 1), (2, 1), (2, 1)).replace(name="five")


def three():
    """First fit needs 6 ticks, and the optimum is 5."""
    return on_one_pool(2, (2, 1), (3, 1), (4, 1), (1, 1)).replace(name="three")


def oddly_named():
    jobs = [job.replace(name=name) for job, name in zip(five().jobs, ODD_NAMES, strict=True)]
    return five().replace(name=ODD_NAMES[0], jobs=jobs)


def result_of(instance, starts, lower_bound=None, method="by hand"):
    rows = [
        ScheduledJob(job=job.name, start=start, end=start + int(job.work), pools={"cpu": "cpu"})
        for job, start in zip(instance.jobs, starts, strict=True)
    ]
    makespan = max(row.end for row in rows)
    return Result(
        instance=instance.name,
        digest=instance.digest,
        method=method,
        status="optimal" if makespan == lower_bound else "feasible",
        makespan=makespan,
        lower_bound=lower_bound,
        schedule=rows,
    )


@pytest.fixture
def empty_library(tmp_path, monkeypatch):
    """`five` and `three` as the bundled instances, and a working folder of the test's own."""
    folder = tmp_path / "library"
    for instance in (five(), three()):
        instance.write(folder / f"{instance.name}.json")
    (folder / "suites.toml").write_text('[pair]\ndescription = "Both."\ninstances = ["five", "th*"]\n')
    monkeypatch.setattr(catalog, "LIBRARY", folder)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def library(empty_library):
    """With records that prove `five` and leave `three` open, from 4 to 5."""
    from ddcopt.comparing.library import take_in

    take_in(five(), result_of(five(), [0, 3, 0, 2, 4], 6), trust_solver=True)
    take_in(three(), result_of(three(), [0, 2, 0, 4], 4), trust_solver=True)
    return empty_library


@contextmanager
def running(*arguments, **options):
    """`python ARGUMENTS`, which reacts to Ctrl-C even if the tests were started in the background."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, patience=180):
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.05)
    return value


def has_ended(process_id):
    """An orphan stays a zombie where nothing reaps it, as in a container."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def near_and_far():
    """Three jobs, and room for one in the cores' rack. To end by 2, 4 or 6, two, one or none must leave it.

    First fit sends all three to the far rack and ends at 2, and RISA sends two.
    """
    racks = [Switch(name=name, level="rack", parent="core", latency=100) for name in ("a", "b")]
    pools = [
        Pool(name="cpu", kind="cpu", capacity=3, parent="a"),
        Pool(name="far", kind="memory", capacity=3, parent="b"),
        Pool(name="near", kind="memory", capacity=1, parent="a"),
    ]
    jobs = [Job(name=f"j{number}", work=2, demand={"cpu": 1, "memory": 1}) for number in range(3)]
    datacenter = Datacenter(switches=[Switch(name="core", latency=300), *racks], pools=pools)
    return Instance(name="racks", datacenter=datacenter, jobs=jobs)


def only_near(job, free):
    """On `near_and_far`, this ends at 6 with no inter-rack job."""
    return Placement({"cpu": "cpu", "memory": "near"}, 1) if free.amount("near") >= 1 else None
