"""`auto` and `search`."""

from ddcopt.backends.run import Run
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.methods.cpsat import run_cpsat
from ddcopt.methods.warm_start import warm_start


def run_auto(run: Run) -> None:
    if why_too_large(run.problem):
        warm_start(run)
    else:
        run_cpsat(run)
