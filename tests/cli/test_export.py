import re
import shutil
import subprocess

import highspy
import pyomo.environ as pyo
import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool
from tests.methods.test_solution_import import solved_by_highs
from tests.support.cases import CASES, TINY, on_one_pool, two_jobs

on_both_milps = pytest.mark.parametrize("method", ["milp-time", "milp-flow"])


def four_jobs(names=("a", "b", "train", "etl"), hosts=("host0", "host1"), release=0):
    """The manual's example in tenths of its time. It ends at 3, and at 5 if a and b share no host."""
    pools = [Pool(name=name, kind="cpu", capacity=8) for name in hosts]
    jobs = [
        Job(name=name, demand={"cpu": cores}, work=work, release=release)
        for name, (cores, work) in zip(names, [(4, 3), (4, 3), (8, 2), (6, 1)], strict=True)
    ]
    return Instance(name="four-jobs", datacenter=Datacenter(pools=pools), jobs=jobs)


def add_rows(path, *rows):
    added = "".join(f"mine{number}: {row}\n" for number, row in enumerate(rows))
    path.write_text(path.read_text().replace("\ns.t.\n", f"\ns.t.\n{added}"))


def optimum_of(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0.0)
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return round(highs.getObjectiveValue())


@pytest.mark.parametrize("method", ["milp-time", "milp-flow"])
@pytest.mark.parametrize("suffix", [".mps", ".lp", ".LP"])
def test_the_file_solves_to_the_optimum_in_ticks(cli, tmp_path, method, suffix):
    cases = [(ddcopt.load(CASES / name), optimum) for name, optimum in list(TINY.items())[:3] if optimum]
    cases += [(two_jobs(), 128), (on_one_pool(1), 0), (on_one_pool(1, (6, 1, 3), (9, 1, 3)), 18)]
    for instance, optimum in cases:
        instance.write(tmp_path / "in.json")
        outcome = cli(
            "export", tmp_path / "in.json", "--method", method, "--out", tmp_path / f"model{suffix}"
        )
        assert outcome.code == 0 and method in outcome.out
        assert optimum_of((tmp_path / f"model{suffix}").rename(tmp_path / f"read{suffix.lower()}")) == optimum


def test_rows_carry_the_names_of_their_functions_and_repeat(tmp_path, caplog):
    for name in ("a.lp", "b.lp"):
        ddcopt.export(two_jobs(), tmp_path / name, method="milp-flow")
    assert caplog.messages == []
    assert "run_each_job_once" in (tmp_path / "a.lp").read_text()
    assert (tmp_path / "a.lp").read_text() == (tmp_path / "b.lp").read_text()


@on_both_milps
def test_an_export_has_room_for_added_rows_unless_the_horizon_is_given(cli, tmp_path, method):
    four_jobs().write(instance := tmp_path / "in.json")
    path = tmp_path / "m.lp"
    apart = [f"uses(a,{host}) + uses(b,{host}) <= 1" for host in ("host0", "host1")]
    cli("export", instance, "--method", method, "--out", path)
    assert "ddcopt horizon: 9" in path.read_text() and optimum_of(path) == 3
    add_rows(path, *apart)
    assert optimum_of(path) == 5
    cli("export", instance, "--method", method, "--out", path, "--horizon", 4)
    add_rows(path, *apart)
    assert "Infeasible" in solved_by_highs(path, tmp_path / "s").read_text()
    outcome = cli("export", instance, "--out", path, "--horizon", 2)
    assert outcome.code == 1 and "horizon 2, as its critical path ends at 3" in outcome.err


@on_both_milps
@pytest.mark.parametrize("release", [0, 1000])
def test_named_variables_are_in_the_instances_own_ticks(tmp_path, method, release):
    """Times that share a factor, a late clock and a poor placement all stay as they are."""
    instance = on_one_pool(1, (20, 1, release), (30, 1, release))
    ddcopt.export(instance, path := tmp_path / "m.lp", method=method, horizon=release + 70)
    add_rows(path, f"start(j0) = {release + 7}", "start(j1) - end(j0) >= 4")
    result = ddcopt.import_solution(instance, path, solved_by_highs(path, tmp_path / "s"))
    assert [row.start - release for row in result.schedule] == [7, 31]
    assert optimum_of(path) == release + 61 and f"first release, tick {release}." in path.read_text()


def test_the_remote_share_is_a_fraction(tmp_path):
    ddcopt.export(two_jobs(), path := tmp_path / "m.lp", method="milp-flow")
    add_rows(path, "remote_share(etl) = 0.25")
    result = ddcopt.import_solution(two_jobs(), path, solved_by_highs(path, tmp_path / "s"))
    assert [float(row.remote_share) for row in result.schedule] == [0.5, 0.25]
    assert result.makespan == 128 + 72


def solved_by_glpk(model, solution):
    if not shutil.which("glpsol"):
        pytest.skip("GLPK is not installed")
    layout = "--lp" if model.suffix == ".lp" else "--freemps"
    subprocess.run(["glpsol", layout, model, "-o", solution], check=True, capture_output=True)
    return solution


def solved_by_cbc(model, solution):
    if not shutil.which("cbc"):
        pytest.skip("CBC is not installed")
    subprocess.run(["cbc", model, "solve", "solution", solution], check=True, capture_output=True)
    return solution


@on_both_milps
@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize("solved", [solved_by_highs, solved_by_glpk, solved_by_cbc])
def test_a_users_model_with_any_names_goes_to_a_solver_and_back(tmp_path, method, suffix, solved):
    names = ("a-1", "A 1", "训练\u00a0(x) + y: <= 3", "long" * 30)
    hosts = ("h" * 50 + "0", "h" * 50 + "1")
    instance = four_jobs(names, hosts, release=100)
    model = ddcopt.build_model(instance, method)
    for host in hosts:
        model.add(model.uses["a-1", host] + model.uses["A 1", host] <= 1)
    model.add(model.uses["A 1", hosts[1]] == 1)
    model.native.makespan = pyo.Var(bounds=(0, 1))  # its name is taken
    model.add(model.native.makespan >= 1)
    model.minimise(model.makespan / 2 + model.native.makespan - 3)
    model.export(path := tmp_path / f"m{suffix}")
    result = ddcopt.import_solution(instance, path, solved(path, tmp_path / "s"))
    assert [row.pools["cpu"] for row in result.schedule[:2]] == list(hosts)
    assert result.makespan == 105 and "objective of your own" in result.notes[0]
    assert {"start(A_1.1)", "start(a_1.2)"} <= set(path.read_text().split())
    assert f"{105 / 2 - 2}" in solved_by_highs(path, tmp_path / "s").read_text()


@on_both_milps
def test_a_model_that_is_rounded_for_the_solver_is_written_exactly(tmp_path, method):
    """Rounded down, the first two jobs would fit together."""
    model = ddcopt.build_model(on_one_pool(100_000, (3, 50_000.25), (4, 50_000), (2, 49_999.75)), method)
    model.add(model.start["j0"] >= 1)
    for name in ("a.lp", "b.lp", "c.mps"):
        with pytest.warns(UserWarning, match="tolerances"):
            model.export(tmp_path / name)
        assert optimum_of(tmp_path / name) == model.solve(workers=1).makespan == 7
    assert not re.search(r"x_\w*\(", (tmp_path / "b.lp").read_text())  # no second copy of a variable


def test_a_cpsat_model_is_written_in_its_own_format(tmp_path):
    from ortools.sat.python import cp_model

    model = ddcopt.build_model(four_jobs())
    model.add(model.start["train"] >= 4)
    model.minimise(model.makespan / 4 + 1)
    model.export(tmp_path / "m.txt")
    read = cp_model.CpModel()
    read.proto.parse_text_format((tmp_path / "m.txt").read_text())
    solver = cp_model.CpSolver()
    solver.parameters.catch_sigint_signal = False
    assert solver.solve(read) == cp_model.OPTIMAL and solver.objective_value == 2.5
    assert "start(train)" in [variable.name for variable in read.proto.variables]
    with pytest.raises(ddcopt.InputError, match="milp-flow"):
        model.export(tmp_path / "m.lp")


def test_numbers_too_fine_for_a_solver_come_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="tolerances"):
        ddcopt.export(on_one_pool(1, (10**7, 1), (3, 1)), tmp_path / "a.lp", method="milp-flow")


@pytest.mark.parametrize(
    ("instance", "method", "out", "code", "message"),
    [
        (two_jobs(), "cpsat", "m.lp", 2, "milp-time"),
        (two_jobs(), "milp", "m.txt", 2, ".mps or .lp"),
        (on_one_pool(64, (1, 65)), "milp", "m.lp", 1, "j0"),
        (on_one_pool(1, (10**7, 1), (3, 1)), "milp-time", "m.lp", 2, "milp-flow"),
    ],
)
def test_what_cannot_be_exported_leaves_no_file(cli, tmp_path, instance, method, out, code, message):
    instance.write(tmp_path / "in.json")
    outcome = cli("export", tmp_path / "in.json", "--method", method, "--out", tmp_path / out)
    assert outcome.code == code and message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.json"]
