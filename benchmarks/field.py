"""`auto` on instances as users bring them, beside two simple rules.

    python benchmarks/field.py DATA_FOLDER [SEED]

It rewrites its table in docs/performance.md. The instances are those of field_instances.py.
"""

import sys
from pathlib import Path
from statistics import median

from field_instances import BUILDERS, build
from measuring import auto, measure, publish, stored

import ddcopt

SECONDS, POLICY_SECONDS = 20, 600


def risa(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return ddcopt.solve(instance, "risa", time_limit=time_limit)


def score_longest_first(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return ddcopt.solve(instance, "score", order="longest", time_limit=time_limit)


def main(data: Path, seed: int) -> None:
    rows, gaps, late, behind = [], [], 0, 0
    for name in BUILDERS:
        file = stored(f"{name}-{seed}", lambda name=name: build(name, data, seed))
        rules = [measure(rule, file, POLICY_SECONDS).value for rule in (risa, score_longest_first)]
        run = measure(auto, file, SECONDS)
        gaps.append(run.gap)
        late += run.seconds > 1.1 * SECONDS + 1
        behind += run.value > min(rules)
        ticks = [f"{tick - run.origin:,}" for tick in (*rules, run.bound, run.value)]
        rows.append((name, *ticks, f"{run.gap:.2%}", f"{run.seconds:.1f}", run.megabytes))
    header = ["Instance", "`risa`", "`score`, longest first", "Bound", "`auto`", "Gap", "Seconds", "Peak MB"]
    remark = (
        f"With seed {seed}, the median gap is {median(gaps):.2%} and the widest {max(gaps):.2%}. "
        f"Of the {len(rows)} runs, {late} are late and {behind} end behind a policy."
    )
    publish("field", header, rows, remark)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 0)
