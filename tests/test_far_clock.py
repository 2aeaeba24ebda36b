"""Adding 1,700,000,000 to every release changes no gap, no verdict and no stop, in any command."""

import re

import pytest

import ddcopt
from ddcopt.cli.live import describe_progress
from tests.support.cases import CASES, on_one_pool

FAR = 1_700_000_000
pytestmark = pytest.mark.usefixtures("kernels", "empty_library")


def jobs_from(first_release):
    """From the first release, first fit needs 70 ticks and the optimum 60. One job arrives later."""
    jobs = [(work, 1, first_release) for work in (30, 30, 20, 20)]
    return on_one_pool(2, *jobs, (20, 1, first_release + 10)).replace(name="jobs")


def without_the_clock(text):
    """The words of a text, with FAR taken off each tick that holds it, and without the seconds."""

    def moved_back(match):
        return str(int(match[0].replace(",", "")) - FAR)

    text = re.sub(r"\b1,?700,?000,?\d{3}\b", moved_back, text)
    return " ".join(re.sub(r"\b\d+\.\d\d\b(?!%)|─+", " ", text).split())


def live_display(cli):
    moments = []
    ddcopt.solve("jobs.json", workers=1, progress=moments.append)
    return "\n".join(dict.fromkeys(re.findall(r"gap \S+", " ".join(map(describe_progress, moments)))))


def notebook_display(cli):
    result = ddcopt.solve("jobs.json", gap=0.9, workers=1)
    return result._repr_html_().partition("</p>")[0]


def result_that_does_not_state_its_first_release(cli):
    ddcopt.solve("jobs.json", gap=0.9, workers=1).replace(first_release=None).write("result.json")
    return f"{ddcopt.read_result('result.json').gap:.1%}"


def check(cli):
    cli("solve", "jobs.json", "--workers", 1, "--out", "result.json")
    return cli("check", "jobs.json", "result.json").out


def report(cli):
    """The tables on gaps, and the steps of the performance profile."""
    ddcopt.bench("jobs.json", ["ff", "auto"], out="study", workers=1, orders=2)
    files = ddcopt.reports.report("study", "report.html", figures="svg")
    tables = [(files / f"{name}.md").read_text() for name in ("gaps", "pairs", "order-and-placement")]
    profile = ddcopt.reports.plot_profile("study")
    steps = [f"{gap:.1%}" for line in profile.lines for gap in line.get_xdata()]
    return re.sub("-+", "-", " ".join(tables + steps))


def bottleneck(cli):
    """Which of several resources are about as busy as the busiest."""
    origin = ddcopt.load("jobs.json").jobs[0].release
    instance = ddcopt.load(CASES / "bench/cxl-30-1.json")
    jobs = [job.replace(release=job.release + origin) for job in instance.jobs]
    return ddcopt.describe(instance.replace(jobs=jobs)).bottleneck


def gantt_chart(cli):
    axes = ddcopt.plot("jobs.json", ddcopt.solve("jobs.json", "ff"))
    return "from {:.0f} to {:.0f}".format(*axes.get_xlim())


USES = [
    ("solve jobs.json --gap 0.02 --workers 1", "optimal makespan 60"),
    ("solve jobs.json --gap 0.9 --workers 1", "(gap)"),
    ("solve jobs.json --gap 0.02 --workers 1 --method cpsat --finish-by 2min", "optimal makespan 60"),
    ("solve jobs.json --objective flow --finish-by 5% --workers 1", "deadline 63"),
    ("solve jobs.json --method ff --finish-by 1min", "misses the deadline 60"),
    ("bound jobs.json", "shorter than 60"),
    ("compare jobs.json --methods ff --workers 1", "ff 70 16.7%"),
    ("compare jobs.json --methods ff --orders 3 --workers 1", "60 16.7% 16.7% 0.0%"),
    ("compare jobs.json --methods ff,auto --finish-by 5% --workers 1", "misses the deadline 63"),
    ("bench jobs.json --methods ff,auto --workers 1 --out study", "ff 1 16.7%"),
    ("explain jobs.json --more 1 --workers 1", "lowers it by 33.3%"),
    ("size jobs.json cpu --within 5% --methods auto,ff --workers 1", "ends by 63"),
    ("frontier jobs.json --objective flow --policies ff --workers 1 --plot f.png", "least makespan is 60"),
    (live_display, "gap 0.00%"),
    (notebook_display, "% above the optimum"),
    (result_that_does_not_state_its_first_release, "%"),
    (check, "the schedule is optimal"),
    (report, "+16.7%"),
    (bottleneck, "Likely bottleneck"),
    (gantt_chart, "from 0 to 71"),
]


@pytest.mark.parametrize(("use", "expected"), USES, ids=[getattr(use, "__name__", use) for use, _ in USES])
def test_moving_the_clock_changes_no_answer(use, expected, cli, tmp_path, monkeypatch):
    answers = []
    for first_release in (0, FAR):
        folder = tmp_path / str(first_release)
        folder.mkdir()
        monkeypatch.chdir(folder)
        jobs_from(first_release).write("jobs.json")
        answers.append(without_the_clock(use(cli) if callable(use) else cli(*use.split()).out))
    assert expected in answers[0]
    assert answers[1] == answers[0]
