"""The files on which commands.py times the commands. All their jobs come from the public traces."""

import gzip
import warnings
from pathlib import Path

import pandas as pd
from field_instances import PODS, azure
from measuring import RUNS

import ddcopt

FOLDER = RUNS / "commands"
JOBS = (300, 3000)
MODEL_JOBS = (3, 30)  # a MILP holds no more
ROWS = (800, 8000)  # of a file to import
DUE_AFTER = 1.5  # times a job's work, from its release
VM_RACKS = "cxl:racks=2,hosts=4"
GPU_RACKS = "training:racks=8,gpus=2"  # on servers of two GPUs, one job in 14 is a gang
GANGS_PAY = {"traffic": "50..200", "cross_rack_slowdown": "0.1..0.5", "bandwidth": {"accelerator": 8}}
PHILLY = "philly/philly-mix1.csv.gz"


def file_of(kind: str, gangs: bool, size: int, suffix: str = "json") -> str:
    return str(FOLDER / "inputs" / f"{kind}-{'gangs' if gangs else 'plain'}-{size}.{suffix}")


def write_inputs(data: Path) -> None:
    (FOLDER / "inputs").mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for rows in ROWS:
        write_logs(data, rows)
    for gangs in (False, True):
        for jobs in JOBS:
            instance = with_due_dates(first_jobs(data, gangs, jobs))
            instance.write(file_of("instance", gangs, jobs))
            ddcopt.solve(instance, "score", out=file_of("result", gangs, jobs))
        for jobs in MODEL_JOBS:
            with_due_dates(few_jobs(data, gangs, jobs)).write(file_of("instance", gangs, jobs))
    ddcopt.solve("cxl-small", "score", out=FOLDER / "inputs/bundled.json")
    write_solution(file_of("instance", False, MODEL_JOBS[0]))


def first_jobs(data: Path, gangs: bool, jobs: int) -> ddcopt.Instance:
    if not gangs:
        return azure(data, VM_RACKS, jobs=jobs, max_duration="6h")
    return ddcopt.import_table(data / PHILLY, GPU_RACKS, split=True, jobs=jobs, **GANGS_PAY)


def few_jobs(data: Path, gangs: bool, jobs: int) -> ddcopt.Instance:
    """A batch on a coarse clock and a few hosts. With `gangs`, every third job is one."""
    coarse = {"batch": True, "tick": "10min", "max_duration": "1h"}
    if not gangs:
        return azure(data, "cxl:racks=2,hosts=1", sample=jobs, **coarse)
    site = "training:racks=2,servers=2,gpus=2"
    log = ddcopt.import_table(data / PHILLY, site, split=True, jobs=900, **coarse, **GANGS_PAY)
    several = [job for job in log.jobs if job.workers > 1]
    single = [job for job in log.jobs if job.workers == 1]
    return log.replace(jobs=several[: jobs // 3] + single[: jobs - jobs // 3])


def with_due_dates(instance: ddcopt.Instance) -> ddcopt.Instance:
    jobs = [job.replace(due=job.release + int(DUE_AFTER * float(job.work))) for job in instance.jobs]
    return instance.replace(jobs=jobs)


def write_logs(data: Path, rows: int) -> None:
    """The first rows of each trace. No Slurm dump is public, so Philly's jobs are written as one."""
    philly = pd.read_csv(data / PHILLY, nrows=rows)
    philly.to_csv(file_of("table", False, rows, "csv"), index=False)
    dump = {
        "JobID": philly.job_id + 1,
        "State": "COMPLETED",
        "Submit": pd.to_datetime(philly.submit_time, unit="s", origin="2024-01-01"),
        "ElapsedRaw": philly.duration,
        "AllocTRES": "cpu=1,gres/gpu=" + philly.num_gpu.astype(str),
    }
    pd.DataFrame(dump).to_csv(file_of("slurm", False, rows, "txt"), sep="|", index=False, date_format="%FT%T")
    pd.read_csv(data / PODS, nrows=rows).to_csv(file_of("alibaba", False, rows, "csv"), index=False)
    with gzip.open(data / "swf/NASA-iPSC-1993-3.1-cln.swf.gz", "rt") as log:
        jobs = [line for line in log if line.strip() and not line.startswith(";")]
    Path(file_of("swf", False, rows, "swf")).write_text("".join(jobs[:rows]))
    vms = pd.read_csv(data / "azure/vms_10000.csv", nrows=rows)
    Path(file_of("azure", False, rows, "csv")).write_text(
        "".join(
            f"vm{vm.row},s,d,{vm.arrival_s},{vm.arrival_s + vm.duration_hi_s},0,0,0,Unknown,"
            f"{vm.cores},{vm.memory_gb}\n"
            for vm in vms.itertuples()
        )
    )


def write_solution(instance: str) -> None:
    import highspy

    model = str(FOLDER / "inputs/model.mps")
    ddcopt.export(instance, model)
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(model)
    solver.run()
    solver.writeSolution(str(FOLDER / "inputs/model.sol"), 0)
