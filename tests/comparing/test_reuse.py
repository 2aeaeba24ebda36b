"""A stored run is reused only if nothing that decided it has changed, and no stored run is lost."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ddcopt
from ddcopt.comparing import inputs
from ddcopt.comparing.folder import StudyFolder
from ddcopt.studies import check_study, read_study
from tests.support.cases import CASES
from tests.support.studies import OWN_POLICY

pytestmark = pytest.mark.usefixtures("library")
RELEASED = Path(__file__).parents[1] / "released"
# With `least` at 1 it ends at 7, and at 2 it runs one job at a time and ends at 12.
CAUTIOUS = """
from ddcopt.heuristics import Placement

def place(job, free):
    return Placement({"cpu": "cpu"}) if free.amount("cpu") >= least else None
"""
USES_MUCH = """
import glob, os, sqlite3, sys
sys.path.append("lib")
import far_helper
try:
    import optional_helper
except ImportError:
    pass
open("data.txt").read()
glob.glob("tables/*.csv")
os.path.exists("settings.json")
os.path.exists("flag")
sqlite3.connect("weights.db")
open("log.txt", "a").write("ran")
os.kill(os.getpid(), 9)
"""


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def bench(method="mine.py:place", **options):
    """How many runs were made, and the makespan."""
    table = ddcopt.bench("five", method, out="study", **options)
    return table.attrs["ran"], table["makespan"][0]


def test_a_changed_data_file_gives_the_new_result_and_the_old_run_is_kept():
    write("mine.py", f"least = int(open('data/least').read())\n{CAUTIOUS}")
    write("data/least", "2")
    assert [bench(), bench()] == [(1, 12), (0, 12)]
    write("data/least", "1")
    assert list(ddcopt.bench("five", "ff", out="study", all_runs=True)["method"]) == ["ff"]
    assert bench() == (1, 7)
    write("data/least", "2")
    assert bench() == (0, 12)


def test_a_copied_project_reuses_its_runs_unless_the_policy_reads_data(tmp_path, monkeypatch):
    write("first/code/plain.py", OWN_POLICY)
    write(
        "first/code/mine.py", f"import os\nleast = int(open(os.path.abspath('../least')).read())\n{CAUTIOUS}"
    )
    write("first/least", "2")
    monkeypatch.chdir("first/code")
    assert bench("plain.py:place,mine.py:place")[0] == 2
    monkeypatch.chdir(shutil.copytree("..", tmp_path / "second") / "code")
    write("../least", "1")
    assert [bench("plain.py:place"), bench()] == [(0, 7), (1, 7)]


def test_each_use_of_a_file_counts_even_if_the_run_then_crashes():
    write("mine.py", USES_MUCH)
    for name in ("lib/far_helper.py", "data.txt", "tables/a.csv", "flag", "weights.db"):
        write(name)
    table = ddcopt.bench("five", "mine.py:place", out="study")
    assert list(table["status"]) == ["crashed"]
    found = StudyFolder(Path("study")).read_inputs(
        json.loads(Path("study", table["file"][0]).read_text())["inputs"]
    )

    for name in ("mine.py", "lib/far_helper.py", "data.txt", "weights.db"):
        before = Path(name).read_text()
        write(name, "# changed")
        assert not found.still_hold(found.software), name
        write(name, before)
    for name in ("tables/b.csv", "settings.json", "optional_helper.py", "lib/optional_helper.py"):
        write(name)
        assert not found.still_hold(found.software), name
        Path(name).unlink()
    for name in ("log.txt", "unrelated.py", "flag"):
        write(name, "# changed")
    assert found.still_hold(found.software)
    Path("flag").unlink()
    assert not found.still_hold(found.software)


def test_a_policy_that_rewrites_what_it_read_is_run_again():
    write("mine.py", f"least = int(open('least').read())\nopen('least', 'w').write('1')\n{CAUTIOUS}")
    write("least", "2")
    assert [bench(), bench()] == [(1, 12), (1, 7)]


def test_a_policy_that_is_edited_during_a_study_is_not_credited_with_the_old_result():
    write("mine.py", f"least = 2\n{CAUTIOUS}")
    assert bench(progress=lambda *_: write("mine.py", f"least = 1\n{CAUTIOUS}")) == (1, 12)
    assert bench() == (1, 7)
    write("mine.py", f"least = 2\n{CAUTIOUS}")
    assert bench() == (0, 12)


def test_the_files_of_an_order_count():
    write("mine.py", "sign = int(open('sign').read())\ndef key(job): return sign * job.work\n")
    write("sign", "1")
    assert bench("ff", order="mine.py:key")[0] == 1
    write("sign", "-1")
    assert bench("ff", order="mine.py:key")[0] == 1


def test_the_software_covers_the_source_that_decides_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "PACKAGE", tmp_path / "package")
    write("package/heuristics/first_fit.py", "a")
    before = inputs.installed_software()
    write("package/reports/gantt.py", "a")
    assert inputs.installed_software() == before
    write("package/heuristics/first_fit.py", "ab")
    assert inputs.installed_software() != before


@pytest.mark.skipif(not shutil.which("glpsol"), reason="needs GLPK")
def test_the_software_has_the_version_of_a_solver_outside_python():
    assert inputs.installed_software("glpk")["glpk"].startswith(("(4, ", "(5, "))


def test_another_solver_repeats_the_runs_and_a_run_on_other_software_is_not_reused(monkeypatch):
    assert bench("ff") == (1, 7)
    real_version = inputs.version
    monkeypatch.setattr(inputs, "version", lambda name: "99" if name == "ortools" else real_version(name))
    # The runs' own processes still see the real version, as a cluster's workers would.
    with pytest.warns(UserWarning, match="has changed since"), pytest.warns(match="another ortools"):
        assert bench("ff") == (1, 7)
    with pytest.warns(UserWarning, match="another ortools"):
        assert bench("ff") == (1, 7)


@pytest.mark.parametrize(
    "source", [CASES / "study-1", RELEASED / "v0.1.0/files/study", RELEASED / "a751ee2/study"]
)
def test_a_released_study_stays_whole_when_bench_goes_on_in_its_folder(source, cli):
    shutil.copytree(source, "study")
    written = pd.read_csv("study/results.csv")
    files = {path: path.read_bytes() for path in Path("study/runs").iterdir()}
    before = read_study("study", all_runs=True)
    for column in ("method", "makespan", "status", "file"):
        assert list(read_study("study")[column].dropna()) == list(written[column].dropna())

    outcome = cli("bench", "five", "--methods", "ff", "--out", "study", "--all")
    (earlier,) = Path("study/earlier").iterdir()
    assert f"ddcopt report {earlier}" in " ".join(outcome.err.split()) and len(read_study("study")) == 1
    assert read_study(earlier, all_runs=True).equals(before) and not any(check_study(earlier).values())
    assert all(path.read_bytes() == content for path, content in files.items())


def test_a_released_sweep_reports_and_its_runs_are_made_again(cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "a751ee2/study", "study"))
    before = read_study(".")
    outcome = cli("bench", "sweep.toml", "--methods", "ff", "--out", ".")
    assert "4 runs made, 0 reused" in outcome.out
    assert list(read_study(".")["makespan"]) == list(before["makespan"][before["method"] == "ff"])
    assert cli("report", *Path("earlier").iterdir(), "--out", "old.html").code == 0
    assert all(text in Path("old.html").read_text() for text in ("rack_latency", "my_policy:place"))
