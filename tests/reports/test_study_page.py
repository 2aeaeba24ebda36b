"""The folder in tests/cases/study-1 was written by release 0.1.0. Never write it again: add another."""

import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import ddcopt
from ddcopt.comparing.statistics import by_instance
from ddcopt.reports.study_tables import as_latex, as_markdown, grouped_table, pairs_table
from ddcopt.studies import read_study
from tests.support.cases import CASES
from tests.support.studies import ODD_NAMES

FROZEN = CASES / "study-1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return ddcopt.reports.report(FROZEN, tmp_path_factory.mktemp("report") / "report.html")


@pytest.fixture
def page(files):
    return Page(files.with_name("report.html"))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FROZEN, tmp_path / "study")


def test_a_study_of_the_first_release_gives_the_table_that_it_gave_then():
    then, now = pd.read_csv(FROZEN / "results.csv"), read_study(FROZEN)
    assert len(now) == 9 and now.attrs["pending"] == 0
    for column in ("method", "status", "file"):
        assert list(now[column]) == list(then[column])
    for column in ("makespan", "gap_min", "gap_max", "seconds", "mean_latency"):
        assert list(now[column].astype(float)) == pytest.approx(list(then[column]), nan_ok=True)


def test_the_page_stands_alone_and_has_every_section(page):
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    titles = "Gaps", "Paired comparisons", "Performance profile", "Instances proved over time", "Worst cases"
    assert {*titles, "Failed runs"} <= set(page.texts)


def test_tables_and_figures_come_as_files(files):
    names = {path.name for path in files.iterdir()}
    assert {f"{table}.{kind}" for table in ("gaps", "pairs") for kind in ("csv", "md", "tex")} <= names
    for figure in ("gaps", "profile", "proofs", "worst-1"):
        assert (files / f"{figure}.pdf").read_bytes().startswith(b"%PDF")


def test_proven_and_open_gaps_are_told_apart(files):
    ff = pd.read_csv(files / "gaps.csv").set_index("method").loc["ff"]
    assert (ff.proven_instances, ff.open_instances) == (2, 1) and ff.open_gap_min < ff.open_gap_max
    assert "| 18.3% (2) |" in (files / "gaps.md").read_text()


def test_a_mean_that_leaves_out_a_failed_instance_says_so():
    table = read_study(FROZEN).assign(family="one")
    table = table[(table["method"] != "cpsat") | (table["instance"] != "cxl-30-1")]
    solved = by_instance(table)
    assert grouped_table("", solved, "family").cells.loc[0, "cpsat"] == "0.0% (2 of 3)"
    assert " 0.0% (2 of 3)" in [text.get_text() for text in ddcopt.reports.plot_gaps(table).texts]


def test_names_stay_text_in_the_page_and_in_spreadsheets(page, files):
    assert ODD_NAMES[0] in page.texts and not page.tags & {"b", "script"}
    for path in files.glob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)
    assert "'=1+1" in (files / "instances.csv").read_text()


def test_names_stay_text_in_markdown_and_latex():
    cells = pd.DataFrame({"name": ["<b>$x$ [red]", "a|b_c & 50%\n\\input{x}"]})
    assert as_markdown(cells).splitlines()[2:] == [
        r"| &lt;b&gt;\$x\$ \[red\] |",
        r"| a\|b\_c &amp; 50% \\input{x} |",
    ]
    assert as_latex(cells).splitlines()[5:7] == [
        r"\textless{}b\textgreater{}\$x\$ {[}red{]} \\",
        r"a\textbar{}b\_c \& 50\% \textbackslash{}input\{x\} \\",
    ]


def test_an_unfinished_study_says_so_even_if_all_its_runs_failed(study, cli):
    table = read_study(study)
    for file in table["file"][table["makespan"].notna()]:
        (study / file).unlink()
    assert cli("report", study).code == 0
    assert "This study is incomplete: 6 runs" in Path("report.html").read_text()


def test_what_is_no_study_of_this_release_is_refused(study, cli):
    assert "not the folder of a study" in cli("report", ".").err
    plan = json.loads((study / "study.json").read_text())
    (study / "study.json").write_text(json.dumps(plan | {"format": "ddcopt-study/2"}))
    outcome = cli("report", study)
    assert outcome.code == 2 and "upgrade" in outcome.err


def test_one_method_has_no_pair_to_compare():
    table = read_study(FROZEN)
    assert pairs_table(table[table["method"] == "ff"]).cells.empty
