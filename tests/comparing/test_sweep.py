from collections import Counter
from pathlib import Path

import pytest

import ddcopt
from ddcopt.comparing.folder import StudyFolder
from ddcopt.comparing.study import StoredStudy

pytestmark = pytest.mark.usefixtures("library")


def design_of(text, **settings):
    Path("sweep.toml").write_text(text)
    given = {"instances": "sweep.toml", "records": False, "all_runs": False, "retry": False}
    study = StoredStudy(StudyFolder(Path("study")), given | settings)
    study.lay_out()
    return study


def test_every_list_of_a_generator_is_swept():
    design = design_of(
        'methods = "ff"\n[[generate]]\nfamily = "cxl"\njobs = [3, 4]\nlatency_limits = [[160, 250], [500]]\n'
    )
    expected = [
        ddcopt.generate("cxl", jobs=jobs, latency_limits=limits).digest
        for jobs in (3, 4)
        for limits in ([160, 250], [500])
    ]
    assert [instance.digest for instance in design.instances.values()] == expected
    assert list(design.instances)[1] == "cxl jobs=3 latency_limits=[500]"


def test_a_policys_parameter_reaches_it_and_becomes_a_column_and_a_section():
    Path("plans").mkdir()
    Path("plans/mine.py").write_text(
        "from ddcopt.heuristics import Placement\n"
        "def place(job, free, spare):\n"
        "    return Placement({'cpu': 'cpu'}) if free.amount('cpu') > spare else None\n"
    )
    Path("plans/sweep.toml").write_text(
        'instances = ["five"]\n[[policy]]\nname = "mine.py:place"\nspare = [0, 1]\n'
    )
    table = ddcopt.bench("plans/sweep.toml", out="study")
    assert table[["policy.spare", "makespan"]].to_numpy().tolist() == [[0, 7], [1, 12]]
    files = ddcopt.reports.report("study", figures="svg")
    assert "| 1 | mine.py:place | 1 | 100.0% | - | 0 |" in (files / "sweep-1.md").read_text()
    columns = (files / "sweep-1.csv").read_text().splitlines()[0].split(",")
    assert {"gap_min", "gap_max", "median_gap_min", "median_gap_max", "low", "high"} <= set(columns)


def test_the_example_of_the_docs():
    page = (Path(__file__).parents[2] / "docs/sweeps.md").read_text(encoding="utf-8")
    design = design_of(page.partition("```toml")[2].partition("```")[0])
    assert [instance.name for instance in design.instances.values()] == [
        f"cxl seed={seed} rack_latency={latency}" for seed in (1, 2) for latency in (150, 250)
    ]
    assert [entry.name for entry in design.listed] == [
        "score(max_congestion=0.8)",
        "score(max_congestion=1.0)",
    ]


def test_only_a_method_that_may_be_random_is_repeated():
    Path("mine.py").write_text("from ddcopt.heuristics import ff as place\n")
    text = 'instances = "five"\nseeds = 3\norder = "own,random"\ndurations = "exact,estimated:2"'
    runs = design_of(text, methods="ff,mine.py:place,search").runs("five")
    repeats = Counter(run.label for run in runs)
    assert repeats.pop("ff") == 1
    assert len(repeats) == 8 and set(repeats.values()) == {3}
    assert len(design_of('instances = "five"\nseeds = 3\norders = 1', methods="ff").runs("five")) == 3
    with pytest.warns(UserWarning, match="deterministic"):
        design_of('instances = "five"\nseeds = 3', methods="ff")


def test_generated_instances_of_one_seed_and_the_same_jobs_elsewhere_share_a_base():
    design = design_of(
        'instances = "five"\nmethods = "ff"\n[[generate]]\nfamily = "cxl"\njobs = [3, 4]\nseed = [1, 2]\n'
        '[[datacenter]]\nsource = "cxl"\nracks = [1, 2]\n'
    )
    bases = Counter(case.base_instance(name) for name, case in design.cases.items())
    assert bases == {"five": 2, "cxl seed=1": 4, "cxl seed=2": 4}


def test_options_override_the_file():
    design = design_of('instances = "five"\ntime_limit = 5\nworkers = 3', time_limit=7)
    assert (design.options["time_limit"], design.options["workers"]) == (7, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instances = [", "not TOML"),
        ("time_limt = 3", "did you mean 'time_limit'"),
        ('format = "ddcopt-sweep/2"', "upgrade"),
        ("", "no instances"),
        ("[[generate]]\njobs = 3", "needs a family"),
        ('[[generate]]\nfamily = "cxl"\njbos = 3', "did you mean 'jobs'"),
        ('[[generate]]\nfamily = "cxl"\njobs = []', "empty list"),
        ('[[generate]]\nfamily = "cxl"\ntime_limit = 3', "above the first"),
        ('[[generate]]\nfamily = "cxl"\n' + "".join(f"{n} = {[1] * 99}\n" for n in "abc"), "past the limit"),
        ('instances = "five"\n[[policy]]\nname = "score"\nmax_congeston = 1', "max_congestion"),
    ],
)
def test_a_wrong_file_is_explained(text, message):
    with pytest.raises(ddcopt.InputError, match=message):
        design_of(text)
