"""Models that the release a751ee2 exported, with the solutions that HiGHS wrote for them."""

from pathlib import Path

import pytest

import ddcopt

FOLDER = Path(__file__).parent / "a751ee2" / "models"


@pytest.mark.parametrize(
    ("model", "value", "schedule"),
    [
        ("flow.lp", 40, [(10, "fast"), (10, "slow"), (30, "fast")]),
        ("time.mps", 60, [(20, "fast"), (10, "fast"), (20, "slow")]),
    ],
)
def test_a_solution_comes_back_as_it_did_in_that_release(model, value, schedule):
    path = FOLDER / model
    result = ddcopt.import_solution(FOLDER / "instance.json", path, path.with_suffix(".sol"))
    assert result.value == value
    assert [(row.start, row.pools["cpu"]) for row in result.schedule] == schedule


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("flow.lp", 'numbering: "', 'numbering: "0', "export the model again"),
        ("flow.lp", "horizon: 40", "horizon: 1", "export the model again"),
        ("flow.lp", "horizon: 40", "horizon: soon", "damaged"),
        ("flow.sol", "x(0_0)", "x(3_0)", "the model has no variable"),
        ("flow.sol", "x(0_0) 1", "x(0_0) 0", "job a exactly one"),
    ],
)
def test_files_that_do_not_match_are_refused(tmp_path, name, old, new, message):
    for each in ("flow.lp", "flow.sol"):
        text = (FOLDER / each).read_text()
        (tmp_path / each).write_text(text.replace(old, new) if each == name else text)
    with pytest.raises(ddcopt.InputError, match=message):
        ddcopt.import_solution(FOLDER / "instance.json", tmp_path / "flow.lp", tmp_path / "flow.sol")
