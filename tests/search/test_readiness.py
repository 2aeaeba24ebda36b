import os
import subprocess
import sys

from tests.support.cases import CASES
from tests.support.processes import processes_with

FIRST_RUN = """if True:
    import signal, sys, ddcopt

    def press_ctrl_c(moment):
        if "compiling" in moment.activity:
            signal.raise_signal(signal.SIGINT)

    result = ddcopt.solve(sys.argv[1], "search", time_limit=600, progress=press_ctrl_c)
    assert result.schedule and "compiled" in result.notes[0]
"""
SHORTEST_RUN = """if True:
    from ddcopt.search import readiness

    readiness._USEFUL_SECONDS, readiness._MOST_SECONDS_AT_EXIT = 0, 600
    assert not readiness.kernels_ready()
"""


def run_with_cache(folder, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, "-c", *arguments], check=True, env=environment)
    assert processes_with(f"NUMBA_CACHE_DIR={folder}") == []
    return set(folder.rglob("*.nbc"))


def test_a_first_run_announces_the_compiling_and_does_not_wait_for_it(tmp_path):
    assert len(run_with_cache(tmp_path, FIRST_RUN, CASES / "bench/risa-30-1.json")) < 20


def test_each_short_run_adds_to_what_is_compiled(tmp_path):
    assert set() < run_with_cache(tmp_path, SHORTEST_RUN) < run_with_cache(tmp_path, SHORTEST_RUN)
