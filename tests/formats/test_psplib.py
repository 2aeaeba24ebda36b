import pytest

import ddcopt
from tests.support.samples import PROJECT


def test_a_project_is_imported_and_solved(cli, tmp_path):
    (tmp_path / "p.sm").write_text(PROJECT, newline="\r\n")
    assert cli("import", "psplib", tmp_path / "p.sm", "--out", tmp_path / "p.json").code == 0
    instance = ddcopt.load(tmp_path / "p.json")
    assert [(pool.kind, pool.capacity) for pool in instance.datacenter.pools] == [("R1", 3), ("R2", 1)]
    assert [(job.work, job.demand, job.after) for job in instance.jobs] == [
        (0, {}, ()),
        (3, {"R1": 2}, ("j1",)),
        (4, {"R1": 2, "R2": 1}, ("j1",)),
        (2, {"R2": 1}, ("j2",)),
        (0, {}, ("j3", "j4")),
    ]
    assert ddcopt.solve(instance, "cpsat", workers=1).makespan == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (PROJECT[: PROJECT.index("    3    1\n")], "cut short"),
        (PROJECT.replace("  3      1     4       2    1", "  3      1     4       2"), "line 20"),
        (PROJECT.replace("   2        1          1           4\n", ""), "not a PSPLIB"),
        (PROJECT.replace("1           4\n", "1           9\n"), "successor 9, which is no job"),
        (PROJECT.replace("R 2", "N 1"), "non-renewable"),
    ],
    ids=range(6),
)
def test_a_damaged_project_is_refused(tmp_path, text, message):
    (tmp_path / "p.sm").write_text(text)
    with pytest.raises(ddcopt.InputError, match=message):
        ddcopt.formats.read_psplib(tmp_path / "p.sm")


def test_the_real_j30_files_are_read(shared):
    paths = sorted((shared / "data" / "psplib-j30").glob("*_1.sm"))
    assert [len(ddcopt.formats.read_psplib(path).jobs) for path in paths] == [32] * 48


PATTERSON = "5 2\n3 1\n0 0 0 2 2 3\n3 2 0 1\n 4\n4 2 1 1 5\n2 0 1 1 5\n0 0 0 0\n"


def test_a_patterson_file_gives_the_same_project(cli, tmp_path):
    (tmp_path / "p.sm").write_text(PROJECT)
    (tmp_path / "p.rcp").write_text(PATTERSON, "utf-8-sig", newline="\r\n")
    assert cli("import", "psplib", tmp_path / "p.rcp", "--out", tmp_path / "p.json").code == 0
    assert ddcopt.load(tmp_path / "p.json").digest == ddcopt.formats.read_psplib(tmp_path / "p.sm").digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PATTERSON[:-4], "cut short"),
        (PATTERSON + "7\n", "has 30 numbers, and its 5 activities take 29"),
        (PATTERSON.replace("3 1\n", "3\n", 1), "1 capacities for 2 resources"),
    ],
    ids=range(3),
)
def test_a_damaged_patterson_file_is_refused(tmp_path, text, message):
    (tmp_path / "p.rcp").write_text(text)
    with pytest.raises(ddcopt.InputError, match=f"not a Patterson .rcp file: .*{message}"):
        ddcopt.formats.read_psplib(tmp_path / "p.rcp")


def test_the_real_patterson_files_are_read(shared):
    paths = sorted((shared / "data" / "rcpsp-cv").glob("*.rcp"))
    assert len(paths) == 32 and all(20 <= len(ddcopt.formats.read_psplib(path).jobs) <= 32 for path in paths)
