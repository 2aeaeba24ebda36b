import itertools
import json
import signal
from fractions import Fraction
from pathlib import Path

import pytest

import ddcopt
import ddcopt.comparing.worst_case as finding
from ddcopt import catalog
from ddcopt.heuristics import ff
from ddcopt.heuristics.lookup import BUILT_IN
from ddcopt.problem.timeline import Hold
from ddcopt.reports.worst_case_plot import as_rectangles, stacked
from ddcopt.studies import WorstCase, best_known, worst_case
from tests.support.brute_force import brute_force
from tests.support.studies import ODD_NAMES, five, running, wait_until

QUICK = ("--jobs", 3, "--iterations", 60)
ONE_AT_A_TIME = """
from ddcopt.heuristics import ff

def place(job, free):
    idle = all(free.amount(pool.name) == pool.capacity for pool in free.instance.datacenter.pools)
    return ff(job, free) if idle else None
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def without_each_job(instance):
    return [
        instance.replace(jobs=rest) for rest in itertools.combinations(instance.jobs, len(instance.jobs) - 1)
    ]


@pytest.mark.parametrize("policy", ["ff", "risa"])
def test_the_ratio_is_to_the_true_optimum_and_every_job_matters(policy):
    case = worst_case(policy, jobs=4, iterations=250)
    assert case.proven and case.ratio > 1 and case.notes == ()
    assert case.reference.makespan == brute_force(case.instance)
    assert ddcopt.check(case.instance, case.result) == ddcopt.check(case.instance, case.reference) == []
    for smaller in without_each_job(case.instance):
        assert ddcopt.solve(smaller, policy).makespan / brute_force(smaller) < case.ratio


def test_against_another_policy():
    case = worst_case("ff", against="nulb", jobs=4, iterations=300)

    def ratio(instance):
        return Fraction(*(ddcopt.solve(instance, policy).makespan for policy in ("ff", "nulb")))

    assert (case.instance.name, case.reference.method) == ("worst-ff-against-nulb", "nulb")
    assert case.ratio == float(ratio(case.instance)) > 1
    assert all(ratio(smaller) < ratio(case.instance) for smaller in without_each_job(case.instance))


def test_a_policy_never_loses_to_itself():
    case = worst_case("ff", against=ff, jobs=3, iterations=20)
    assert (case.ratio, len(case.instance.jobs)) == (1, 1)
    assert case.notes == ("no instance was found on which ff loses to ff",)


def test_the_parameters_in_meta_find_the_instance_again():
    first = worst_case("ff", against="bf", jobs=5, seed=3, time_limit=0.4)
    assert worst_case(**first.instance.meta["parameters"]).instance.digest == first.instance.digest


def test_an_optimum_that_is_not_proven_is_not_called_one(monkeypatch, cli):
    def unproven(*arguments, **options):
        return ddcopt.solve(*arguments, **options).replace(status="feasible", lower_bound=None)

    monkeypatch.setattr(finding, "solve", unproven)
    out = cli("worst-case", "--policy", "ff", *QUICK, "--out", "bad.json").out
    assert "ratio at least" in out and "some jobs may not matter" in out
    assert "optimum" not in out and "proven" not in out


def test_ctrl_c_goes_on_with_the_worst_so_far():
    calls = itertools.count()

    def interrupted(job, free):
        if next(calls) == 300:
            raise KeyboardInterrupt
        return ff(job, free)

    case = worst_case(interrupted, jobs=3, time_limit=600)
    assert case.proven and 0 < case.tried <= 300
    assert case.notes[0] == "the search was interrupted"


def test_a_data_centre_without_cpu_pools():
    licences = ddcopt.Datacenter(pools=[ddcopt.Pool(name="seats", kind="licence", capacity=8)])
    case = worst_case("ff", datacenter=licences, jobs=3, iterations=400)
    assert case.instance.datacenter == licences
    assert case.ratio > 1 and case.reference.makespan == brute_force(case.instance)


@pytest.mark.parametrize("datacenter", ["cxl:racks=1,hosts=2", "risa:racks=3", "servers:racks=1,servers=2"])
def test_a_preset(datacenter):
    case = worst_case("bf", datacenter=datacenter, jobs=3, iterations=40)
    assert case.instance.datacenter == ddcopt.load_datacenter(datacenter)
    assert case.proven and ddcopt.check(case.instance, case.reference) == []


def test_a_data_centre_too_large_for_cp_sat(monkeypatch):
    def refusing(instance, method, **options):
        if method == "cpsat":
            raise ddcopt.MethodRefused("too many placements")
        return ddcopt.solve(instance, method, **options)

    monkeypatch.setattr(finding, "solve", refusing)
    case = worst_case("ff", jobs=2, iterations=100)
    assert case.reference.method == "auto" and case.reference.makespan == brute_force(case.instance)


def test_the_command_on_a_users_policy(cli):
    Path("mine.py").write_text(ONE_AT_A_TIME)
    outcome = cli("worst-case", "--policy", "mine.py:place", *QUICK, "--out", "found/bad.json")
    instance = ddcopt.load("found/bad.json")
    assert outcome.code == 0 and "ratio 3.00" in outcome.out and "(proven)" in outcome.out
    assert instance.name == "worst-place"
    assert ddcopt.solve(instance, "mine.py:place").makespan == 3 * brute_force(instance)
    assert Path("found/bad.png").read_bytes().startswith(b"\x89PNG")


def test_the_instance_on_which_a_policy_fails_is_kept(cli):
    Path("mine.py").write_text("def place(job, free):\n    return job.demand['memory']\n")
    outcome = cli("worst-case", "--policy", "mine.py:place", *QUICK, "--out", "bad.json")
    assert outcome.code == 2 and "mine.py, line 2" in outcome.err and "bad.failed.json" in outcome.err
    assert not Path("bad.json").exists()
    with pytest.raises(ddcopt.PolicyError, match="KeyError"):
        ddcopt.solve("bad.failed.json", "mine.py:place")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "rsia"], "did you mean 'risa'"),
        (["--against", "cpsat"], "unknown policy 'cpsat'"),
        (["--jobs", 0], "from 1 to 12"),
        (["--jobs", 13], "from 1 to 12"),
        (["--time-limit", "nan"], "time limit"),
        (["--seed", -1], "seed"),
        (["--datacenter", "nowhere"], "no such file"),
        (["--datacenter", "empty.json"], "no pool that a job could use"),
        (["--datacenter", "empty.json", "--out", "empty.json"], "also an input"),
        (["--policy", "mine.py:place", "--out", "mine.py"], "also an input"),
        (["--plot", "bad.txt"], "must end in one of"),
        (["--out", "."], "is a folder"),
    ],
)
def test_bad_input_is_refused_before_the_search(cli, arguments, message):
    Path("mine.py").write_text(ONE_AT_A_TIME)
    Path("empty.json").write_text(json.dumps({"format": "ddcopt/1", "datacenter": {}}))
    outcome = cli("worst-case", "--policy", "ff", "--out", "bad.json", *arguments)
    assert outcome.code == 2 and message in outcome.err
    assert sorted(path.name for path in Path().iterdir()) == ["empty.json", "mine.py"]


def test_a_data_centre_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(finding, "_MOST_POOLS", 5)
    with pytest.raises(ddcopt.InputError, match="6 pools, past the limit of 5"):
        worst_case("ff")


def test_the_plot_names_every_job_on_both_sides_and_keeps_text_as_text():
    instance = five().replace(jobs=[j.replace(name=n) for j, n in zip(five().jobs, "ABCD$", strict=True)])
    result = ddcopt.solve(instance, "ff").replace(method=ODD_NAMES[4])
    figure = ddcopt.reports.plot_worst_case(
        WorstCase(instance, result, ddcopt.solve(instance, "cpsat")), "a.svg"
    ).figure
    assert [sorted(text.get_text()[-1] for text in axes.texts) for axes in figure.axes] == [list("$ABCD")] * 2
    assert figure.axes[1].get_title().split() == ["the", "optimum", "makespan", "6", "s"]


@pytest.mark.parametrize("lay_out", [stacked, lambda holds: as_rectangles(holds, 5)])
def test_drawn_jobs_never_overlap(lay_out):
    holds = [Hold(0, 0, 4, 2), Hold(1, 2, 9, 3), Hold(2, 0, 2, 3), Hold(3, 4, 6, 2)]
    cells = [
        (tick, level)
        for hold, pieces in lay_out(holds).items()
        for piece in pieces
        for tick in range(piece.start, piece.end)
        for level in range(piece.floor, piece.floor + hold.amount)
    ]
    assert len(cells) == len(set(cells)) == sum((hold.end - hold.start) * hold.amount for hold in holds)
    assert max(level for _, level in cells) < 5


@pytest.mark.parametrize("policy", BUILT_IN)
def test_the_library_has_an_explained_worst_case_for_each_policy(policy):
    assert f"worst-{policy}" in catalog.suites()["worst"].instances
    instance = ddcopt.load(f"worst-{policy}")
    makespan, optimum = ddcopt.solve(instance, policy).makespan, best_known(instance)
    assert optimum.status == "optimal" and len(instance.jobs) <= 8
    assert makespan / optimum.makespan >= 1.8
    page = (Path(__file__).parents[2] / "docs" / "worst-cases.md").read_text(encoding="utf-8")
    figures = f"{len(instance.jobs)} | {makespan} | {optimum.makespan} | {makespan / optimum.makespan:.2f}"
    assert f"| `{instance.name}` | {figures} |" in page
    assert instance.meta["why"]


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_command_leaves_the_worst_instance_so_far(tmp_path, blow):
    out = tmp_path / "worst.json"
    with running(
        "-m", "ddcopt", "worst-case", "--policy", "ff", "--time-limit", 600, "--out", out
    ) as process:
        wait_until(out.exists)
        process.send_signal(blow)
        process.communicate(timeout=180)
    assert process.returncode == (-blow if blow == signal.SIGKILL else 128 + blow)
    instance = ddcopt.load(out)
    assert instance.jobs and instance.meta.get("unfinished", False) == (blow == signal.SIGKILL)


def test_a_terminated_script_saves_its_worst_case_and_ends(tmp_path):
    script = """if True:
        import signal, sys, ddcopt
        import ddcopt.comparing.worst_case as finding
        def terminate(moment):
            signal.raise_signal(signal.SIGTERM)
        finding._SECONDS_AFTER_A_TERMINATION = 900
        save = lambda instance: instance.write(sys.argv[1])
        ddcopt.studies.worst_case("ff", against="bf", jobs=2, progress=terminate, checkpoint=save)
    """
    with running("-c", script, tmp_path / "worst.json") as process:
        process.communicate(timeout=180)
    assert process.returncode == -signal.SIGTERM
    assert ddcopt.load(tmp_path / "worst.json").name == "worst-ff-against-bf"
