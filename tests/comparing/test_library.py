import importlib.util
import json
from pathlib import Path

import pytest

import ddcopt
from ddcopt import catalog
from ddcopt.comparing.library import orphaned_records, take_in
from ddcopt.comparing.records import read_record, record_files
from ddcopt.exact.sat.refuting import SOURCE as SAT
from ddcopt.studies import best_known
from tests.support.studies import five, result_of, three


@pytest.mark.parametrize("path", record_files(), ids=lambda path: path.stem)
def test_every_stored_schedule_and_certificate_is_valid(path):
    record = read_record(path)
    instance = ddcopt.load(catalog.bundled()[record.instance])
    assert ddcopt.check(instance, record.to_result(instance)) == []
    assert record.schedule_from.method and record.bound_source


def test_every_bundled_instance_has_one_record():
    recorded = [read_record(path).instance for path in record_files()]
    assert sorted(recorded) == sorted(catalog.bundled()), "run instances/solve.py"


def test_a_record_follows_the_content_and_not_the_name(library):
    assert best_known(five().replace(name="mine")).makespan == 6
    assert best_known(five().replace(jobs=five().jobs[:-1])) is None


def test_a_damaged_record_is_never_used(library):
    (path,) = library.glob("records/five.*")
    document = json.loads(path.read_text())
    document["schedule"]["start"] = [0] * 5
    path.write_text(json.dumps(document))
    with pytest.raises(ddcopt.InputError, match="the record is damaged"):
        best_known("five")


def test_solve_reads_no_record(library):
    for path in library.glob("records/*"):
        path.write_text("unreadable")
    assert ddcopt.solve("five", "cpsat", workers=1).makespan == 6


def test_record_keeps_only_what_is_better(empty_library, cli):
    result_of(five(), [0, 0, 3, 3, 5]).write("seven.json")
    result_of(five(), [0, 3, 0, 2, 4], method="mine").write("six.json")
    assert "makespan none -> 7" in cli("record", "seven.json").out
    assert "makespan 7 -> 6 (mine)" in cli("record", "six.json").out
    assert "1 unchanged" in cli("record", "seven.json").out
    assert (best_known("five").makespan, best_known("five").method) == (6, "mine")


def test_a_bound_without_a_certificate_needs_trust(empty_library, cli):
    result_of(five(), [0, 3, 0, 2, 4], 6).write("result.json")
    assert "has no certificate" in cli("record", "result.json").out
    assert best_known("five").lower_bound is None
    cli("record", "result.json", "--trust-solver")
    assert best_known("five").status == "optimal"


def test_a_certified_bound_needs_no_trust_and_a_forged_one_is_rejected(empty_library, cli):
    result = ddcopt.solve("five", "cpsat", workers=1)
    forged = result_of(five(), [0, 0, 3, 3, 5], 7).replace(certificate={**result.certificate, "bound": 7})
    forged.write("forged.json")
    assert cli("record", "forged.json").code == 1
    assert best_known("five") is None
    result.write("result.json")
    assert "certified" in cli("record", "result.json").out
    assert best_known("five").status == "optimal"


@pytest.mark.parametrize(("starts", "bound"), [([0] * 5, None), ([0, 0, 3, 3, 5], 7)])
def test_an_overfull_schedule_or_a_refuted_bound_changes_nothing(library, cli, starts, bound):
    before = best_known("five")
    result_of(five(), starts, bound).write("result.json")
    outcome = cli("record", "result.json", "--trust-solver")
    assert (outcome.code, "1 rejected" in outcome.out, best_known("five")) == (1, True, before)


def test_a_checked_schedule_withdraws_a_wrong_bound(empty_library, cli):
    result_of(five(), [0, 0, 3, 3, 5], 7).write("wrong.json")
    result_of(five(), [0, 3, 0, 2, 4]).write("better.json")
    cli("record", "wrong.json", "--trust-solver")
    assert "was wrong and is withdrawn" in cli("record", "better.json").out
    assert (best_known("five").makespan, best_known("five").lower_bound) == (6, None)


def test_instances_tells_proven_from_open(library, cli):
    lines = {line.split()[0]: line.split() for line in cli("instances").out.splitlines() if line.strip()}
    assert (lines["five"][-1], lines["three"][-1]) == ("proven", "open")
    assert lines["pair"] == ["pair", "(2):", "Both."]
    assert "did you mean 'pair'" in cli("instances", "pari").err


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("fill", Path(__file__).parents[2] / "instances/solve.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_the_script_closes_a_record_by_sat_and_another_prover_confirms_it(script, empty_library):
    take_in(five(), first := ddcopt.solve(five(), "ff"), trust_solver=False)
    script.main(["five", "--sat", "--headline", "none"])
    best = best_known("five")
    assert (first.makespan, best.makespan, best.status, best.bound_source) == (7, 6, "optimal", SAT)
    answer = ddcopt.confirm(five(), best)
    assert (answer.status, answer.by) == ("confirmed", "area LP")


def test_the_script_fills_the_records_resumes_and_writes_the_headline(
    script, empty_library, tmp_path, capsys
):
    script.wait_for_kernels = lambda: None  # these instances need no search
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/gaps.md").write_text("top\n<!-- headline -->\nold\n<!-- /headline -->\nend\n")
    script.main(["--workers", "1"], tmp_path)
    assert [best_known(name).lower_bound for name in ("five", "three")] == [6, 5]
    page = (tmp_path / "docs/gaps.md").read_text()
    assert page.startswith("top\n") and page.endswith("end\n") and "old" not in page
    assert "| ff | 18.3% | 18.3% | 20.0% |" in page
    assert (tmp_path / "docs/gaps.png").read_bytes().startswith(b"\x89PNG")

    three().replace(jobs=three().jobs[:3]).write(empty_library / "three.json")
    assert len(orphaned_records()) == 1
    capsys.readouterr()
    script.main(["--workers", "1", "--headline", "none"], tmp_path)
    assert "five" not in capsys.readouterr().out
    assert len(record_files()) == 2 and orphaned_records() == []
