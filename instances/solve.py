"""Fill and improve the library's records with `auto`, then renew the table and picture of docs/gaps.md.

    python instances/solve.py --budget 600    # ten minutes of solving, then the policies' runs
    python instances/solve.py --budget 0      # the table and the picture alone
    python instances/solve.py NAME --sat      # the SAT encoding of `confirm` in place of `auto`

A record is saved as soon as it improves, so Ctrl-C loses nothing. The next run leaves proven instances
alone, and starts each of the others from its record.
"""

import argparse
import re
import sys
import time
from math import inf, sqrt
from pathlib import Path
from typing import Any

import pandas as pd

import ddcopt
from ddcopt import catalog
from ddcopt.comparing.library import orphaned_records, take_in
from ddcopt.comparing.planner import family_of
from ddcopt.comparing.records import best_known, find_record
from ddcopt.comparing.statistics import gap_summary
from ddcopt.files import write_text
from ddcopt.generators.planted import Planted
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.reports.study_figures import plot_gaps
from ddcopt.reports.study_tables import as_markdown, gaps_table
from ddcopt.reports.style import save_figure
from ddcopt.search.readiness import wait_for_kernels

ROOT = Path(__file__).parents[1]
HEADLINE = re.compile(r"(<!-- headline -->\n).*?(<!-- /headline -->)", re.DOTALL)
POLICY_LIMIT = 600
LEAST_SECONDS = 0.5
MOST_JOBS_OF_EASY = 20


def improve(instances: list[ddcopt.Instance], budget: float, workers: int | None, seed: int) -> None:
    """Three rounds: a quick one that proves the easy instances, the suite that must be proven, then all.

    A large instance gets one long run, which does more than two short ones.
    """
    if budget <= 0 or not (instances := list(filter(is_open, instances))):
        return
    wait_for_kernels()  # or the first instances would get no search
    end = time.monotonic() + budget
    for instance in instances:
        if find_record(instance) is None:
            take_in(instance, first_schedule(instance), trust_solver=False)
    untried = [each for each in instances if not has_bound(each) and len(each.jobs) <= MOST_JOBS_OF_EASY]
    for number, (members, share) in enumerate([(untried, 0.2), (must_prove(instances), 0.3), (instances, 1)]):
        round_end = end - (1 - share) * (end - time.monotonic())
        solve_each(list(filter(is_open, members)), round_end, workers, seed + number)


def must_prove(instances: list[ddcopt.Instance]) -> list[ddcopt.Instance]:
    small = catalog.suites().get("small", catalog.Suite("", [])).instances
    return [instance for instance in instances if instance.name in small]


def first_schedule(instance: ddcopt.Instance) -> ddcopt.Result:
    """The best policy's, so that no record is worse than a policy, however small its share of the time."""
    if family_of(instance) == "planted":
        return planted_schedule(instance)
    results = [solve(instance, policy, time_limit=POLICY_LIMIT) for policy in POLICY_NAMES]
    return min(results, key=lambda result: inf if result.makespan is None else result.makespan)


def solve(instance: ddcopt.Instance, method: str, **options: Any) -> ddcopt.Result:
    """Ctrl-C ends the script, not just this solve, but keeps what the solve has found."""
    result = ddcopt.solve(instance, method, **options)
    if result.stop_reason == "interrupted":
        take_in(instance, result, trust_solver=True)
        raise KeyboardInterrupt
    return result


def planted_schedule(instance: ddcopt.Instance) -> ddcopt.Result:
    """The packing that the jobs were cut from. Its record says "planted", so no method gets the credit."""
    recipe = Planted(**instance.meta["parameters"])
    return ddcopt.Result(
        method="planted", status="feasible", makespan=recipe.horizon, schedule=recipe.schedule()
    )


def is_open(instance: ddcopt.Instance) -> bool:
    record = find_record(instance)
    return record is None or record.lower_bound != record.makespan


def has_bound(instance: ddcopt.Instance) -> bool:
    record = find_record(instance)
    return record is not None and record.lower_bound is not None


def solve_each(instances: list[ddcopt.Instance], end: float, workers: int | None, seed: int) -> None:
    """Smallest first. Each gets its share of the time that is left, by the square root of its size."""
    waiting = sorted(instances, key=lambda instance: len(instance.jobs))
    weights = [sqrt(1 + len(instance.jobs)) for instance in waiting]
    for position, instance in enumerate(waiting):
        if (left := end - time.monotonic()) <= 0 and has_bound(instance):
            continue
        limit = round(max(LEAST_SECONDS, left * weights[position] / sum(weights[position:])), 1)
        start = best_known(instance)
        result = solve(instance, "auto", time_limit=limit, workers=workers, seed=seed, start=start)
        if start is not None:
            result = result.replace(options={**result.options, "started_from": start.makespan})
        keep(instance, result, limit)


def close_by_sat(instance: ddcopt.Instance, seconds: float) -> None:
    """Ask the SAT encoding for a shorter schedule than the record's, until it proves that there is none."""
    end = time.monotonic() + seconds
    while is_open(instance) and (best := best_known(instance)) and (left := end - time.monotonic()) > 0:
        answer = ddcopt.confirm(instance, best, time_limit=left)
        if answer.shorter is not None:
            keep(instance, answer.shorter, left)
        elif answer:
            proven = best.replace(
                status="optimal",
                lower_bound=best.makespan,
                bound_source=answer.by,
                method="confirm",
                seconds=answer.seconds,
                options={},
                versions=answer.versions,
            )
            keep(instance, proven, left)
        elif answer.interrupted:
            raise KeyboardInterrupt
        else:
            print(f"{instance.name}: {answer.reason}", flush=True)
            return


def keep(instance: ddcopt.Instance, result: ddcopt.Result, limit: float) -> None:
    """Write what the result improves into the record, and say what that was."""
    verdict = take_in(instance, result, trust_solver=True)
    print(
        f"{instance.name} ({result.seconds:.1f} of {limit:.1f} s): {verdict.outcome}",
        *verdict.remarks,
        sep="; ",
        flush=True,
    )
    if verdict.outcome == "rejected":
        sys.exit("a result contradicts the checker or a record, which is a bug in ddcopt")


def write_headline(instances: list[ddcopt.Instance], root: Path) -> None:
    if unrecorded := [instance.name for instance in instances if not has_bound(instance)]:
        sys.exit(f"{len(unrecorded)} instances have no record yet, such as {unrecorded[0]}; solve them first")
    table = ddcopt.compare(instances, POLICY_NAMES, time_limit=POLICY_LIMIT)
    if table.attrs["interrupted"]:
        raise KeyboardInterrupt
    table["family"] = table["instance"].map({instance.name: family_of(instance) for instance in instances})
    save_figure(plot_gaps(table, by="family").figure, root / "docs" / "gaps.png", dpi=110)
    print(text := headline_text(table))
    path = root / "docs" / "gaps.md"
    page = path.read_text(encoding="utf-8")
    if not HEADLINE.search(page):
        sys.exit(f"{path} needs the lines <!-- headline --> and <!-- /headline --> where the table goes")
    write_text(path, HEADLINE.sub(lambda marks: marks[1] + text + marks[2], page))


def headline_text(table: pd.DataFrame) -> str:
    if table["makespan"].isna().any():
        sys.exit(f"a policy failed: {table['reason'].dropna().iloc[0]}")
    summary = gap_summary(table).sort_values("gap_min", kind="stable")
    cells = gaps_table(summary).cells.drop(columns=["instances", "failed runs"])
    return (
        f"Makespan above the optimum on {table['instance'].nunique()} bundled instances. Where the "
        "optimum is open, a range runs\nfrom the gap to the best known schedule up to the gap to the best "
        "bound. Counts of instances are in brackets.\n\n"
        f"{as_markdown(cells)}\n![Mean gap of each policy, by family](gaps.png)\n"
    )


def main(arguments: list[str] | None = None, root: Path = ROOT) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["all"], help="suites or instances to solve")
    parser.add_argument("--budget", type=float, default=600, help="wall seconds of solving in all")
    parser.add_argument("--workers", type=int, help="threads; by default one for each core")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sat", action="store_true", help="close open records with SAT in place of auto")
    parser.add_argument("--headline", default="all", metavar="SUITE", help="the table's suite, or none")
    options = parser.parse_args(arguments)
    for path in orphaned_records():
        print(f"removed {path.name}: no bundled instance has its digest")
        path.unlink()
    instances = catalog.load_all(options.names)
    if options.sat:
        for instance in (still_open := list(filter(is_open, instances))):
            close_by_sat(instance, options.budget / len(still_open))
    else:
        improve(instances, options.budget, options.workers, options.seed)
    print(f"{sum(not is_open(instance) for instance in instances)} of {len(instances)} optima are proven")
    if unproven := [instance.name for instance in must_prove(instances) if is_open(instance)]:
        print(f"open, though in the suite small: {' '.join(unproven)}; solve them by name, or move them")
    if options.headline != "none":
        # Instances that were searched out to defeat one policy would skew its mean.
        fair = [each for each in catalog.load_all(options.headline) if not each.name.startswith("worst-")]
        write_headline(fair, root)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("interrupted; the records so far are saved")
    except ddcopt.InputError as error:
        sys.exit(f"error: {error}")
