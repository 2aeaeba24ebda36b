"""`auto` on public project scheduling instances, against the published values.

    python benchmarks/projects.py FOLDER

The folder holds the instances and one table: optimum.csv, with a file's name and its optimum (PSPLIB j30), or
published.csv, with a file's name, its bound and its makespan (the CV set). The script rewrites the folder's
table in docs/performance.md.
"""

import sys
from pathlib import Path
from statistics import mean, median

import pandas as pd
from measuring import auto, measure_here, publish, stored

import ddcopt

SECONDS = 60


def main(folder: Path) -> None:
    is_closed = (folder / "optimum.csv").exists()
    table = pd.read_csv(folder / ("optimum.csv" if is_closed else "published.csv"), index_col=0)
    runs, reached, beaten, contradicted = [], 0, 0, 0
    for name, bound, makespan in table.iloc[:, [0, 0 if is_closed else 1]].itertuples():
        file = stored(Path(name).stem, lambda name=name: ddcopt.formats.read_psplib(folder / name))
        runs.append(run := measure_here(auto, file, SECONDS))  # a process for each would take far longer
        reached += run.value <= makespan
        beaten += run.value < makespan or run.bound > bound
        contradicted += run.value < bound or run.bound > makespan
    seconds = [run.seconds for run in runs]
    figures = {
        "Instances": len(runs),
        "Makespan reached": reached,
        "Proved": sum(run.proved for run in runs),
        "Published interval narrowed": beaten,
        "Contradicted": contradicted,
        "Median s": f"{median(seconds):.2f}",
        "Mean s": f"{mean(seconds):.2f}",
    }
    publish("j30" if is_closed else "cv", [*figures], [[*figures.values()]])


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
