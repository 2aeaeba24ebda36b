"""A start is never made worse, and no command destroys a better result or a file that was not named."""

from pathlib import Path

import pytest

import ddcopt
from ddcopt.formats.json_document import ResultWriter
from ddcopt.methods.lookup import OPTIMISERS, Method
from tests.support.cases import on_one_pool
from tests.support.studies import five, result_of

pytestmark = pytest.mark.usefixtures("empty_library")


@pytest.fixture
def best():
    """The optimum 6 of `five`, with a certificate that is stronger than the critical path."""
    result = ddcopt.solve("five", "cpsat", workers=1, out="r.json")
    assert (result.makespan, result.certificate["bound"]) == (6, 6)
    return result


@pytest.fixture
def idle(monkeypatch):
    """`auto` finds nothing, as if it had no time."""
    monkeypatch.setitem(OPTIMISERS, "auto", Method("auto", lambda run: None))


def kept_files():
    return sorted(path.name for path in Path().glob("kept-*"))


def test_a_policy_refuses_a_start(cli, best):
    outcome = cli("solve", "five", "--start", "r.json", "--out", "r.json", "--method", "ff")
    assert outcome.code == 2 and "ff cannot use a starting schedule" in outcome.err
    assert ddcopt.read_result("r.json") == best


def test_a_start_keeps_its_schedule_and_its_certified_bound(cli, best, idle):
    outcome = cli("solve", "five", "--start", "r.json", "--out", "r.json")
    result = ddcopt.read_result("r.json")
    assert (result.method, result.status, result.certificate) == ("auto", "optimal", best.certificate)
    assert (outcome.err, kept_files(), ddcopt.check("five", result, strict=True)) == ("", [], [])


@pytest.mark.parametrize("method", ["cpsat", "milp-time", "milp-flow"])
def test_a_method_goes_on_from_a_certified_bound_on_any_clock(method):
    late = five().replace(jobs=[job.replace(release=1000, work=job.work * 7) for job in five().jobs])
    proof = ddcopt.solve(late, "cpsat", workers=1)
    start = ddcopt.solve(late, "ff").replace(certificate=proof.certificate)
    assert start.makespan > proof.makespan
    result = ddcopt.solve(late, method, workers=1, start=start)
    assert (result.makespan, ddcopt.check(late, result, strict=True)) == (1042, [])


def test_neither_a_bare_bound_nor_a_false_certificate_is_trusted(best, idle):
    claim = result_of(five(), [0, 0, 3, 3, 5], 7)
    assert ddcopt.solve("five", start=claim).lower_bound is None
    result = ddcopt.solve("five", start=claim.replace(certificate={**best.certificate, "bound": 7}))
    assert (result.status, result.lower_bound, result.certificate) == ("feasible", None, None)
    assert any("claims the bound 7, but proves only 6" in note for note in result.notes)


def test_a_certificate_of_other_hardware_is_not_trusted():
    start = ddcopt.solve(on_one_pool(1, (2, 1), (2, 1)), "cpsat", workers=1)
    assert start.certificate["bound"] == 4
    assert ddcopt.solve(on_one_pool(2, (2, 1), (2, 1)), "cpsat", workers=1, start=start).makespan == 2


@pytest.mark.parametrize("finish_by", [None, 6, 2])
def test_the_certificate_of_a_sum_carries_over(finish_by, monkeypatch):
    start = ddcopt.solve("five", "cpsat", workers=1, objective="flow")
    if finish_by != 2:  # only the optimiser can prove that this deadline is too early
        monkeypatch.setattr("ddcopt.methods.solving.optimise", lambda *_: None)
    result = ddcopt.solve("five", "cpsat", workers=1, objective="flow", finish_by=finish_by, start=start)
    assert ddcopt.check("five", result) == []
    if finish_by == 2:
        assert result.status == "infeasible"
    else:
        assert result.certificate == start.certificate


@pytest.mark.parametrize("objective", ["makespan", "flow"])
def test_a_refuted_deadline_does_not_cost_the_start(cli, best, idle, objective):
    before = Path("r.json").read_bytes()
    options = "--finish-by", 5, "--objective", objective
    outcome = cli("solve", "five", "--start", "r.json", "--out", "r.json", *options)
    assert outcome.code == 1 and "kept as kept-r.json" in outcome.err
    assert Path("kept-r.json").read_bytes() == before
    result = ddcopt.read_result("r.json")
    assert (result.status, ddcopt.check("five", result, strict=True)) == ("infeasible", [])
    outcome = cli("solve", "five", "--start", "r.json")
    assert outcome.code == 2 and "has no schedule" in outcome.err


def test_every_better_result_survives_from_python(best):
    for name in ("kept-r.json", "kept-r-2.json"):
        best.write("r.json")
        with pytest.warns(UserWarning, match=f"kept as {name}"):
            worse = ddcopt.solve("five", "ff", out="r.json")
        assert (ddcopt.read_result(name), ddcopt.read_result("r.json")) == (best, worse)


@pytest.mark.filterwarnings("ignore:.*kept as")
@pytest.mark.parametrize(
    ("earlier", "new", "is_kept"),
    [
        ({}, {}, False),
        ({}, {"makespan": 9}, False),
        ({}, {"makespan": 11}, True),
        ({}, {"makespan": 9, "lower_bound": 7}, True),
        ({"certificate": {"bound": 7}}, {"certificate": {"bound": 6}}, True),
        ({"then": "flow", "second_value": 3}, {"then": "flow", "second_value": 4}, True),
        ({"then": "flow", "second_value": 3}, {"then": "flow", "second_value": 4, "makespan": 9}, False),
        ({"objective": "flow", "value": 50}, {}, True),
        ({}, {"finish_by": 10}, False),
        ({"constrained": True}, {"makespan": 9}, True),
        ({"digest": "other"}, {"makespan": 11}, False),
        ({"digest": "other"}, {"status": "unknown", "makespan": None}, True),
        ({"digest": None}, {"makespan": 11}, True),
        ({"status": "unknown", "makespan": None, "lower_bound": None}, {"objective": "flow"}, False),
    ],
)
def test_what_counts_as_better(earlier, new, is_kept):
    figures = {"status": "feasible", "makespan": 10, "lower_bound": 8, "digest": "same"}
    ddcopt.Result(**figures | earlier).write("r.json")
    ResultWriter().write(ddcopt.Result(**figures | new), Path("r.json"))
    assert kept_files() == ["kept-r.json"] * is_kept


def test_a_checkpoint_waits_until_it_has_something_better_and_loses_nothing():
    earlier = result_of(five(), [0, 0, 3, 3, 5], 6)
    earlier.write("r.json")
    writer = ResultWriter()
    writer.checkpoint(earlier.replace(lower_bound=5), Path("r.json"))
    assert (ddcopt.read_result("r.json"), kept_files()) == (earlier, [])
    shorter = result_of(five(), [0, 3, 0, 2, 4], 5)
    with pytest.warns(UserWarning, match="kept as kept-r.json"):
        writer.checkpoint(shorter, Path("r.json"))
    assert (ddcopt.read_result("r.json"), ddcopt.read_result("kept-r.json")) == (shorter, earlier)
    writer.write(shorter.replace(objective="flow"), Path("r.json"))
    assert kept_files() == ["kept-r.json"]


def test_a_better_result_that_another_process_wrote_meanwhile_survives(best):
    writer = ResultWriter()
    worse = ddcopt.solve("five", "ff")
    writer.checkpoint(worse, Path("shared.json"))
    best.write("shared.json")
    with pytest.warns(UserWarning, match="kept as"):
        writer.write(worse, Path("shared.json"))
    assert ddcopt.read_result("kept-shared.json") == best


def test_a_named_file_that_is_no_result_is_replaced(cli):
    Path("r.json").write_text("{")
    assert cli("solve", "five", "--method", "ff", "--out", "r.json").err == ""
    assert (ddcopt.read_result("r.json").method, kept_files()) == ("ff", [])


def test_confirm_keeps_a_better_result(cli, best):
    result_of(five(), [0, 0, 3, 3, 5], 7).write("false.json")
    assert "kept as kept-r.json" in cli("confirm", "five", "false.json", "--out", "r.json").err
    assert ddcopt.read_result("kept-r.json") == best


def test_frontier_leaves_an_earlier_figure_and_a_result_that_it_cannot_match(cli, best):
    Path("frontier.png").write_text("mine")
    constrained = best.replace(constrained=True, certificate=None)
    constrained.write("plans/by-6.json")
    options = "--objective", "flow", "--method", "cpsat", "--workers", 1, "--points", 2, "--policies", "ff"
    outcome = cli("frontier", "five", *options, "--finish-by", 6, "--schedules", "plans")
    assert "wrote frontier-2.png" in outcome.out and Path("frontier-2.png").exists()
    assert Path("frontier.png").read_text() == "mine"
    assert ddcopt.read_result("plans/kept-by-6.json") == constrained


def test_report_leaves_an_earlier_page_and_an_earlier_folder(cli, monkeypatch):
    monkeypatch.setattr(ddcopt.reports, "report", lambda folder, out, **_: out.write_text("new"))
    Path("report.html").write_text("mine")
    Path("report-2-files").mkdir()
    assert "wrote report-3.html" in cli("report", "study").out
    assert (Path("report.html").read_text(), Path("report-3.html").read_text()) == ("mine", "new")
    cli("report", "study", "--out", "report.html")
    assert Path("report.html").read_text() == "new"


def test_worst_case_leaves_the_files_beside_its_instance(cli):
    for name in ("bad.png", "bad.failed.json"):
        Path(name).write_text("mine")
    Path("broken.py").write_text("def place(job, free):\n    raise KeyError\n")
    options = "--against", "bf", "--jobs", 1, "--iterations", 1, "--out", "bad.json"
    assert "wrote bad-2.png" in cli("worst-case", "--policy", "ff", *options).out
    assert "bad.failed-2.json" in cli("worst-case", "--policy", "broken.py:place", *options).err
    assert Path("bad.png").read_text() == Path("bad.failed.json").read_text() == "mine"


def test_import_solution_keeps_a_better_result(cli, best, monkeypatch):
    monkeypatch.setattr(ddcopt, "import_solution", lambda *_: ddcopt.solve("five", "ff"))
    assert "kept as kept-r.json" in cli("import", "solution", "five", "m.lp", "m.sol", "--out", "r.json").err
    assert ddcopt.read_result("kept-r.json") == best
