"""`auto` on PSPLIB j30, against the published optima.

    python benchmarks/psplib_j30.py FOLDER

The folder holds the .sm files and optimum.csv, whose two columns are a file's name and its optimum.
"""

import csv
import sys
from pathlib import Path
from statistics import median

import ddcopt
from ddcopt.search.readiness import wait_for_kernels


def main(folder: Path) -> None:
    wait_for_kernels()
    with (folder / "optimum.csv").open(newline="") as file:
        optima = {name: int(optimum) for name, optimum in list(csv.reader(file))[1:]}
    results = {}
    for name, optimum in optima.items():
        result = results[name] = ddcopt.solve(ddcopt.formats.read_psplib(folder / name), time_limit=60)
        if result.seconds > 2:
            print(name, optimum, result, result.seconds, file=sys.stderr)
    reached = sum(result.makespan == optima[name] for name, result in results.items())
    wrong = sum(not result.lower_bound <= optima[name] <= result.makespan for name, result in results.items())
    proved = sum(result.status == "optimal" for result in results.values())
    seconds = [result.seconds for result in results.values()]
    print("| Instances | Optimum reached | Proved | Contradicted | Median s | Mean s | Longest s |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    times = " | ".join(
        f"{value:.2f}" for value in (median(seconds), sum(seconds) / len(seconds), max(seconds))
    )
    print(f"| {len(results)} | {reached} | {proved} | {wrong} | {times} |")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
