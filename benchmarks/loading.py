"""Loading: growth with the number of jobs, the memory of a window of a trace, and refusals past the limits.

python benchmarks/loading.py [--only growth] [--jobs 25000 250000] [--readers import_slurm import_swf]

Each figure comes from a fresh process: its CPU seconds, without Python's start and the imports, and its
peak resident memory, with them. Linux only. The files are synthetic, and take 700 MB in the temporary folder.
It rewrites its tables in docs/performance.md, unless --jobs, --rows or --readers ask for others.
"""

import argparse
import csv
import gzip
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from statistics import median
from typing import NamedTuple

import ddcopt
from ddcopt import InputError, import_azure, import_slurm, import_swf, import_table, load, load_datacenter
from ddcopt.problem import limits

CAP_BYTES, CAP_SECONDS = 2**30, 10
WINDOW = (864_000, 867_600)  # one hour of a month


Table = tuple[list[str], list[tuple[object, ...]]]  # a header and its rows


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    outcome: str


def count_rows(path: str) -> int:
    with open(path, newline="") as file:
        return sum(1 for _ in csv.reader(file))


TASKS: dict[str, Callable[[str], object]] = {
    "json.loads": lambda path: len(json.loads(Path(path).read_bytes(), parse_float=Decimal)["jobs"]),
    "csv.reader": count_rows,
    "load": lambda path: len(load(path).jobs),
    "describe": lambda path: len(ddcopt.describe(path).options),
    "import_table": lambda path: len(import_table(path, "cxl").jobs),
    "import_slurm": lambda path: len(import_slurm(path, "cxl").jobs),
    "import_swf": lambda path: len(import_swf(path).jobs),
    "import_azure": lambda path: len(import_azure(path, "cxl", window=WINDOW).jobs),
    "import_azure, whole": lambda path: len(import_azure(path, "cxl").jobs),
    "load_datacenter": lambda path: len(load_datacenter(path).pools),
}


def run_task(task: str, path: str, capped: bool) -> None:
    load_datacenter("cxl")  # the last of the imports
    if capped:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    started = time.process_time()
    try:
        outcome = f"{TASKS[task](path):,}"
    except InputError as error:
        outcome = str(error).removeprefix(f"{path}: ")
    seconds = time.process_time() - started
    # getrusage would count the parent's memory too.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps([seconds, int(peak) / 1024, outcome]))


def measure(task: str, path: Path, capped: bool = False) -> Measured:
    command = [sys.executable, __file__, "--task", task, str(path), *["--capped"] * capped]
    return Measured(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def job_rows(count: int) -> Iterator[tuple[str, float, int, int, float, int]]:
    for n in range(count):
        yield f"j{n}", 10 + n * 7919 % 5000 / 10, 1 + n % 16, 4 + 4 * (n % 31), n % 50 / 1000, n // 3


def json_lines(count: int) -> Iterator[str]:
    site = load("cxl-small").to_dict()["datacenter"]
    jobs = [
        {"name": name, "work": work, "demand": {"cpu": cpu, "memory": gb}, "sensitivity": s, "release": r}
        for name, work, cpu, gb, s, r in job_rows(count)
    ]
    yield json.dumps({"datacenter": site, "jobs": jobs}, default=float)


def csv_lines(count: int) -> Iterator[str]:
    yield "name,work,cpu,memory,sensitivity,release\n"
    for row in job_rows(count):
        yield ",".join(map(str, row)) + "\n"


def sacct_lines(count: int) -> Iterator[str]:
    """Each job with three steps, and an energy figure that makes its AllocTRES unlike any other's."""
    yield "JobID|JobName|User|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n"
    for n in range(count):
        work, submit = 60 + n * 7919 % 80_000, datetime(2024, 1, 1) + timedelta(seconds=97 * n)
        start = submit + timedelta(seconds=n % 1000)
        times = "|".join(moment.isoformat() for moment in (submit, start, start + timedelta(seconds=work)))
        resources = f"billing=1,cpu={1 + n % 32},energy={n},mem={500 * (1 + n % 251)}M,node=1"
        rest = f"COMPLETED|{times}|{timedelta(seconds=work)}|1-00:00:00|{resources}\n"
        for step in ("", ".batch", ".extern", ".0"):
            yield f"{10**6 + n}{step}|scan-{n}|user{n % 90}|{rest}"


def swf_lines(count: int) -> Iterator[str]:
    """Jobs that nearly all differ in the memory that they used, as in real logs."""
    yield "; MaxProcs: 1024\n"
    for n in range(1, count + 1):
        work, cores, kilobytes = n * 7919 % 80_000, 2 ** (n % 9), 1000 + n * 104_729 % 2_000_000
        used = f"{work} {cores} {work}.5 {kilobytes}"
        yield f"{n} {97 * n} {n % 1000} {used} {cores} 86400 -1 1 7 1 -1 1 -1 -1 -1\n"


READERS = {  # the lines of its file, and its baseline
    "load": (json_lines, "json.loads"),
    "import_table": (csv_lines, "csv.reader"),
    "import_slurm": (sacct_lines, "csv.reader"),
    "import_swf": (swf_lines, "csv.reader"),
}


def growth(folder: Path, sizes: list[int], readers: list[str]) -> Table:
    rows: list[tuple[object, ...]] = []
    for task in readers:
        lines, baseline = READERS[task]
        for size in sizes:
            with (folder / "jobs").open("w") as file:
                file.writelines(lines(size))
            ours, plain = (measure(name, folder / "jobs") for name in (task, baseline))
            figures = f"{ours.seconds:.2f}", round(ours.seconds / size * 1e6), round(ours.megabytes)
            rows.append((f"`{task}`", ours.outcome, *figures, f"`{baseline}`", f"{plain.seconds:.2f}"))
    return ["Reader", "Jobs", "Seconds", "µs a job", "Peak MB", "Baseline", "Its seconds"], rows


def window(folder: Path, most: int) -> Table:
    table: list[tuple[object, ...]] = []
    for rows in (most // 10, most):
        path = folder / "vmtable.csv"
        with path.open("w") as file:
            for n in range(rows):
                # The same VMs lie in the window whatever the length of the file.
                created = WINDOW[0] + n if n < 3000 else n * 7919 % 2880 * 300
                file.write(f"{n:064},s,d,{created},{created + 900},99.1,3.4,10.2,Unknown,{1 + n % 4},3.5\n")
        ours, plain = measure("import_azure", path), measure("csv.reader", path)
        figures = f"{ours.seconds:.1f}", round(ours.megabytes), f"{plain.seconds:.1f}"
        table.append((f"{rows:,}", round(path.stat().st_size / 2**20), ours.outcome, *figures))
    header = ["Rows in vmtable.csv", "File MB", "VMs in the window", "Seconds", "Peak MB"]
    return [*header, "`csv.reader` seconds"], table


def past_the_limits(folder: Path) -> Iterator[tuple[str, str, Path]]:
    def saved(name: str, content: bytes) -> Path:
        (folder / name).write_bytes(content)
        return folder / name

    def listed(item: bytes, count: int) -> bytes:
        return b",".join([item] * count)

    with (folder / "large.json").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    yield "file size", "load", folder / "large.json"
    packed = gzip.compress(b" " * 2**20) * (limits.MAX_FILE_BYTES // 2**20 + 1)
    yield "file size, gzipped", "load", saved("packed.json", packed)
    jobs = listed(b'{"name": "j", "work": 1}', limits.MAX_JOBS + 1)
    yield "jobs", "load", saved("jobs.json", b'{"datacenter": {}, "jobs": [%b]}' % jobs)
    pools = listed(b'{"name": "p", "kind": "cpu", "capacity": 1}', limits.MAX_POOLS + 1)
    yield "pools", "load", saved("pools.json", b'{"datacenter": {"pools": [%b]}}' % pools)
    chain = [{"name": f"s{n}", "parent": f"s{n + 1}"} for n in range(10_000)] + [{"name": "s10000"}]
    yield "tree depth", "load", saved("deep.json", json.dumps({"datacenter": {"switches": chain}}).encode())
    yield "JSON nesting", "load", saved("nested.json", b"[" * 10**7)
    rows = b"work,cpu\n" + b"1,1\n" * (limits.MAX_TABLE_ROWS + 1)
    yield "table rows", "import_table", saved("rows.csv", rows)
    vms = b"vm,s,d,0,900,99.1,3.4,10.2,Unknown,1,3.5\n" * (limits.MAX_TABLE_ROWS + 1)
    yield "VMs, with no window", "import_azure, whole", saved("vmtable.csv", vms)
    allocations = b"JobID|NCPUS|Elapsed\n" + b"1|1|4:00\n1.batch|1|4:00\n" * (limits.MAX_TABLE_ROWS + 1)
    yield "Slurm jobs, with no window", "import_slurm", saved("sacct.txt", allocations)
    jobs = b"; MaxProcs: 1\n" + (b"1 0 0 1 1" + b" -1" * 13 + b"\n") * (limits.MAX_TABLE_ROWS + 1)
    yield "SWF jobs, with no window", "import_swf", saved("log.swf", jobs)
    with (folder / "large.swf").open("wb") as file:
        file.truncate(limits.MAX_TRACE_BYTES + 1)
    yield "size of a log", "import_swf", folder / "large.swf"
    counts = b"[rack]\ncount = 1_000_000\n[rack.host]\ncount = 1_000_000\ncores = 64\n"
    yield "pools by count", "load_datacenter", saved("counts.toml", counts)


def refusals(folder: Path) -> Table:
    """Each refusal's message is printed, and the table has the worst figures."""
    runs = []
    for what, task, path in past_the_limits(folder):
        runs.append(measure(task, path, capped=True))
        print(what, *runs[-1], sep=" | ", file=sys.stderr)
    seconds = [run.seconds for run in runs]
    row = (
        len(runs),
        f"{median(seconds):.2f}",
        f"{max(seconds):.2f}",
        round(max(run.megabytes for run in runs)),
    )
    return ["Files past a limit", "Median s", "Longest s", "Peak MB"], [row]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[25_000, 250_000])
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--only", choices=["growth", "window", "refusals"], help="measure one of the three")
    parser.add_argument("--task", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--capped", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.task:
        run_task(arguments.task[0], arguments.task[1], arguments.capped)
        return
    from measuring import publish  # here, so that its imports count in no task's memory

    tables = {
        "growth": lambda folder: growth(folder, arguments.jobs, arguments.readers),
        "window": lambda folder: window(folder, arguments.rows),
        "refusals": refusals,
    }
    is_usual = all(
        getattr(arguments, name) == parser.get_default(name) for name in ("jobs", "rows", "readers")
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in [arguments.only] if arguments.only else tables:
            # The page has no marks for a trial, so that is only printed.
            publish(f"loading-{name if is_usual else 'trial'}", *tables[name](Path(folder)))


if __name__ == "__main__":
    main()
