"""A made-up log of a small GPU cluster, in the layout of Slurm's `sacct -P`."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

import ddcopt

_MIDNIGHT = datetime(2024, 3, 4)
_COLUMNS = ["JobID", "State", "Submit", "Start", "End", "Elapsed", "Timelimit", "AllocTRES"]
_TIME_LIMITS = (30, 60, 120, 240, 360)  # minutes
# For each kind of job: how common it is, its nodes, what it takes of each, and its usual minutes.
_KINDS = (
    (8, [1], {"cpu": 4, "memory": 32, "accelerator": 1}, 45),  # an experiment
    (4, [1], {"cpu": 8, "memory": 64, "accelerator": 2}, 70),  # a larger one
    (3, [1], {"cpu": 8, "memory": 192}, 60),  # preparing data
    (4, [2, 2, 3, 4], {"cpu": 16, "memory": 128, "accelerator": 4}, 100),  # training on several nodes
)


def write_synthetic_log(path: Path, cluster: ddcopt.Datacenter, jobs: int = 60, seed: int = 10) -> None:
    """One working day. The scheduler puts large jobs first, and backfills by the users' time limits."""
    day = ddcopt.Instance(datacenter=cluster, jobs=_submissions(jobs, random.Random(seed)))
    result = ddcopt.solve(day, "ff", queue="easy", order=_priority)
    starts = {row.job: row.start for row in result.schedule}
    rows = [_row(job, starts[job.name]) for job in day.jobs]
    # A real dump also has jobs that never ran.
    for number, state in enumerate(["CANCELLED by 1042", "CANCELLED by 1007", "PENDING"], start=jobs):
        submitted = _date(day.jobs[-1].release)
        rows.append([4100 + number, state, submitted, "Unknown", "Unknown", "00:00:00", "04:00:00", ""])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="|", lineterminator="\n").writerows([_COLUMNS, *rows])


def _submissions(count: int, draw: random.Random) -> list[ddcopt.Job]:
    """Jobs that arrive from 8:00 to 20:00. A tick is a minute."""
    jobs = []
    for number, release in enumerate(sorted(draw.randrange(8 * 60, 20 * 60) for _ in range(count))):
        _, nodes, demand, usual_minutes = draw.choices(_KINDS, [kind[0] for kind in _KINDS])[0]
        minutes = min(round(usual_minutes * draw.lognormvariate(0, 0.8)) + 1, _TIME_LIMITS[-1])
        cautious_guess = min(minutes * draw.uniform(1, 3), _TIME_LIMITS[-1])
        job = ddcopt.Job(
            name=str(4100 + number),
            release=release,
            work=minutes,
            estimate=min(limit for limit in _TIME_LIMITS if limit >= cautious_guess),
            workers=draw.choice(nodes),
            demand=demand,
        )
        jobs.append(job)
    return jobs


def _priority(job: ddcopt.Job) -> int:
    """As in Slurm's multifactor priority, age and size both count: a node is worth two hours in the queue."""
    return job.release - 120 * job.workers


def _row(job: ddcopt.Job, start: int) -> list[str]:
    total = {kind: int(amount) * job.workers for kind, amount in job.demand.items()}
    gpus = f",gres/gpu={total['accelerator']}" if "accelerator" in total else ""
    resources = f"cpu={total['cpu']},mem={total['memory']}G,node={job.workers}{gpus}"
    times = [_date(job.release), _date(start), _date(start + int(job.work))]
    return [job.name, "COMPLETED", *times, _duration(int(job.work)), _duration(int(job.estimate)), resources]


def _date(minute: int) -> str:
    return (_MIDNIGHT + timedelta(minutes=minute)).isoformat()


def _duration(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}:00"
