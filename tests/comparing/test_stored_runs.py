"""A study of the first release, with its files lost, cut short or edited."""

import json
import shutil
from pathlib import Path

import pytest

from ddcopt.comparing.statistics import gap_summary
from ddcopt.studies import check_study, read_study
from tests.support.cases import CASES


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(CASES / "study-1", tmp_path / "study")


@pytest.fixture
def file(study):
    """That of a run by ff."""
    table = read_study(study)
    return study / table["file"][table["method"] == "ff"].iloc[0]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def failures(study):
    return {name: found for name, found in check_study(study).items() if found}


def test_an_untouched_study_verifies_and_strict_asks_for_certificates(study, cli):
    assert len(check_study(study)) == 10 and not failures(study)
    assert cli("check", study, "--strict").code == 0
    edit(next((study / "records").iterdir()), lambda record: record.update(certificate=None))
    assert (cli("check", study).code, cli("check", study, "--strict").code) == (0, 1)


@pytest.mark.parametrize(
    ("harm", "status"),
    [
        (Path.unlink, "missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:200]), "damaged"),
        (lambda file: file.write_text("[]"), "damaged"),
        (lambda file: edit(file, lambda run: run.update(makespan=1)), "damaged"),
        (lambda file: edit(file, lambda run: run["schedule"].pop()), "damaged"),
        (lambda file: edit(file, lambda run: run.update(method="risa")), "damaged"),
        (
            lambda file: edit(file, lambda run: run.update(status="optimal", lower_bound=run["makespan"])),
            "damaged",
        ),
    ],
)
def test_a_lost_run_is_named_and_counted(study, file, harm, status):
    harm(file)
    table = read_study(study)
    (lost,) = table[table["status"] == status].itertuples()
    assert lost.method == "ff" and file.name in lost.reason
    assert any(file.name in note for note in table.attrs["notes"])
    assert gap_summary(table).set_index("method").failed_runs["ff"] == 1
    assert [file.name in name for name in failures(study)] == [True]


def test_the_report_counts_a_lost_run_beside_the_means(study, file, cli):
    file.unlink()
    assert cli("report", study).code == 0
    assert f"{file.name} is missing" in Path("report.html").read_text()
    assert "(2 of 3)" in Path("report-files/gaps-by-size.md").read_text()


@pytest.mark.parametrize("figure", [1, 10**6, "short", None, [1]])
def test_an_edited_figure_is_not_believed_and_check_names_it(study, file, cli, figure):
    before = read_study(study)
    edit(file, lambda run: run["outcome"].update(makespan=figure))
    assert read_study(study).equals(before)
    outcome = cli("check", study)
    assert outcome.code == 1 and file.name in outcome.out and "outcome.makespan" in outcome.out


def test_an_edited_instance_or_record_spoils_only_what_rests_on_it(study):
    (record,) = (study / "records").iterdir()
    edit(record, lambda document: document.update(makespan=1))
    assert any(f"records/{record.name} is damaged" in note for note in read_study(study).attrs["notes"])
    edit(study / "instances" / record.name, lambda instance: instance["jobs"].pop())
    assert list(read_study(study)["status"]).count("damaged") == 3 and len(failures(study)) == 4
