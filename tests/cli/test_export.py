import highspy
import pytest

import ddcopt
from tests.support.cases import CASES, TINY, on_one_pool, two_jobs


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
    cases += [(two_jobs(), 128), (on_one_pool(1), 0), (on_one_pool(1, (600, 1), (900, 1)), 1500)]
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
