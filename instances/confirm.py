"""Prove the library's optima again with `ddcopt.confirm`, and store who confirmed each in its record.

    python instances/confirm.py --most-jobs 14 --time-limit 600
    python instances/confirm.py cxl-ai-12-1 medium

It takes the proven records that have neither a full certificate nor a confirmation, the smallest first.
Each outcome is saved at once, so Ctrl-C loses nothing.
"""

import argparse
import sys

import ddcopt
from ddcopt import catalog
from ddcopt.comparing.library import confirm_record
from ddcopt.comparing.records import find_record


def needs_confirming(instance: ddcopt.Instance) -> bool:
    record = find_record(instance)
    return record is not None and record.is_proven and record.second_opinion is None


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["all"], help="suites or instances")
    parser.add_argument("--time-limit", type=float, default=60, help="wall seconds for each instance")
    parser.add_argument("--most-jobs", type=int, default=100, help="leave out larger instances")
    options = parser.parse_args(arguments)
    instances = [each for each in catalog.load_all(options.names) if len(each.jobs) <= options.most_jobs]
    contradicted = []
    for instance in sorted(filter(needs_confirming, instances), key=lambda each: len(each.jobs)):
        answer = confirm_record(instance, options.time_limit)
        print(f"{instance.name} ({answer.seconds:.1f} s): {answer}", flush=True)
        if answer.status == "contradicted":
            contradicted.append(instance.name)
        if answer.interrupted:
            break
    waiting = [instance.name for instance in instances if needs_confirming(instance)]
    print(f"{len(waiting)} proven records rest on one solver's word", *waiting, sep="\n  ")
    if contradicted:
        sys.exit(f"false optima, which are a bug in ddcopt or in a solver: {' '.join(contradicted)}")


if __name__ == "__main__":
    try:
        main()
    except ddcopt.InputError as error:
        sys.exit(f"error: {error}")
