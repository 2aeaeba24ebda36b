"""Each paper's experiments at a small size, against the simulator called directly."""

import gzip
import signal
from statistics import mean
from types import SimpleNamespace

import pandas as pd
import pytest

import ddcopt
from ddcopt import InputError, generate, simulate
from ddcopt.generators.families import totals_of
from ddcopt.generators.workloads import RisaRequests
from ddcopt.papers import cxl
from ddcopt.papers.dredbox import servers_like
from ddcopt.papers.experiment import PaperSetup
from ddcopt.papers.risa import first_vms
from ddcopt.reports.reproduction import experiment_figure
from ddcopt.studies import reproduce

RISA = {"racks": 3, "units": 16, "jobs": 60}
RAW = (
    "b,s,d,600,1500,1,1,1,Unknown,2,3.5\na,s,d,300,900,1,1,1,Unknown,8,14\nc,s,d,900,1800,1,1,1,Unknown,1,2\n"
)
DECODED = "row,arrival_s,cores,memory_gb,duration_hi_s\n0,300,8,14,600\n1,600,2,3.5,900\n2,900,1,2,900\n"


def finding(reproduction, text):
    return reproduction.findings.set_index("finding").loc[text]


def test_dredbox():
    small, steps = {"racks": 3, "boxes": 3, "bricks": 2, "jobs": 30}, []
    ours = reproduce("dredbox", quick=True, seeds=2, parameters=small, progress=lambda *s: steps.append(s))
    blocked = [simulate(generate("dredbox", seed=seed, **small), "nalb").blocking for seed in (0, 1)]
    assert finding(ours, "Type 3: NALB's blocking")["mean"] == pytest.approx(mean(blocked)) != 0
    assert [step[:2] for step in steps] == [(done, 4) for done in (1, 2, 3, 4)]
    filling = ours.experiments["filling"]
    across_racks, mixed = (filling.by_seed(f"network_use_type{each}", 50, "nalb") for each in (1, 3))
    assert (across_racks > mixed).all()
    assert len({axes.get_ylim() for axes in experiment_figure(filling).axes}) == 1


def test_the_servers_that_dredbox_is_compared_with():
    site = ddcopt.generators.datacenter("dredbox")
    servers = servers_like(site)
    assert totals_of(servers) == totals_of(site)
    assert [(p.capacity, p.local_memory) for p in servers.pools if p.kind == "cpu"] == [(32, 32)] * 384


def test_risa_without_a_trace_says_what_it_left_out():
    ours = reproduce("RISA", seeds=2, parameters=RISA | {"energy.pj_per_bit": 0})
    energy = ddcopt.simulation.Energy(pj_per_bit=0)
    runs = [simulate(generate("risa", seed=seed, **RISA), "nulb", energy=energy) for seed in (0, 1)]
    across = finding(ours, "Synthetic: NULB across racks")["mean"]
    assert across == pytest.approx(mean(run.inter_rack for run in runs)) != 0
    assert ours.experiments["synthetic"].by_seed("power", "nulb").tolist() == [r.mean_power for r in runs]
    assert set(ours.findings["verdict"][ours.findings["finding"].str.startswith("Azure")]) == {"not run"}


def test_cxl(monkeypatch):
    monkeypatch.setattr(cxl, "_JOB_COUNTS", (50, 100))
    small = {"jobs": 6, "racks": 2, "hosts": 2}
    ours = reproduce("cxl", quick=True, seeds=2, parameters=small, time_limit=10, workers=1)

    def makespan(seed, site, method):
        return ddcopt.solve(generate("cxl", seed=seed, datacenter=site, **small), method, workers=1).makespan

    for text, pooled, servers in (
        ("Table I: makespan saved, mixed", "score", "ff"),
        ("Hardware alone, between the optima: proven at least", "cpsat", "cpsat"),
        ("Hardware alone, between the optima: proven at most", "cpsat", "cpsat"),
    ):
        saved = [1 - makespan(s, "cxl", pooled) / makespan(s, "cxl-servers", servers) for s in (0, 1)]
        assert finding(ours, text)["mean"] == pytest.approx(mean(saved))
    sweep = ours.experiments["sensitivity"]
    assert (sweep.by_seed("makespan", 0) < sweep.by_seed("makespan", 100)).all()


@pytest.mark.parametrize(
    ("name", "content"), [("vmtable.csv", RAW), ("vmtable.csv.gz", RAW), ("decoded.csv", DECODED)]
)
def test_each_layout_of_the_trace_gives_the_same_requests(tmp_path, name, content):
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if ".gz" in name else content.encode())
    jobs = first_vms(tmp_path / name, ddcopt.generators.datacenter("risa"), 2, RisaRequests()).jobs
    assert [(job.release - jobs[0].release, job.work, job.demand, job.bandwidth) for job in jobs] == [
        (0, 600, {"cpu": 8, "memory": 14, "storage": 128}, {"memory": 20, "storage": 2}),
        (300, 900, {"cpu": 2, "memory": 3.5, "storage": 128}, {"memory": 5, "storage": 2}),
    ]


def test_the_command_prints_verdicts_and_writes_tables_and_figures(cli, tmp_path):
    (tmp_path / "[red]<b>.csv").write_text(RAW)
    out, settings = tmp_path / "new" / "risa", [f"--set={name}={value}" for name, value in RISA.items()]
    outcome = cli("reproduce", "risa", "--seeds", 2, "--azure", tmp_path, *settings, "--out", out)
    assert outcome.code == 0 and "not reproduced" in outcome.out and "[red]<b>.csv" in outcome.out
    kinds = (".csv", "-runs.csv", ".png", ".pdf")
    files = {name + kind for name in ("synthetic", "azure") for kind in kinds}
    assert {path.name for path in out.iterdir()} == files | {"findings.csv", "findings.md"}
    findings = pd.read_csv(out / "findings.csv", index_col="finding")
    assert findings.loc["Azure: RISA's mean latency", ["mean", "verdict"]].tolist() == [110, "reproduced"]
    assert "<b>" not in (out / "findings.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("rissa", {}, "did you mean 'risa'"),
        ("risa", {"seeds": 1}, "from 2 to 1,000 seeds"),
        ("risa", {"parameters": {"rack": 2}}, "did you mean 'racks'"),
        ("risa", {"parameters": {"seed": 2}}, "set seed themselves"),
        ("risa", {"parameters": {"energy.pj_per_bits": 2}}, "did you mean 'pj_per_bit'"),
        ("risa", {"parameters": {"jobs": 0}}, "at least one job"),
        ("risa", {"azure": "no-such-file.csv", "parameters": RISA}, "no-such-file.csv"),
        ("dredbox", {"parameters": {"rack_type": 2}}, "set rack_type themselves"),
        ("dredbox", {"azure": "vmtable.csv"}, "only risa"),
        ("cxl", {"parameters": {"lifetime": 0, "lifetime_spread": 0}}, "some work"),
        ("cxl", {"parameters": {"racks": 1, "jobs": 3}}, "at least 2 racks"),
        ("cxl", {"time_limit": -1}, "time.limit"),
    ],
)
def test_bad_options_are_named(paper, options, message):
    with pytest.raises(InputError, match=message):
        reproduce(paper, **options)


def test_a_solve_that_runs_out_of_time_falls_back_on_the_policy(monkeypatch):
    starved = SimpleNamespace(stop_reason="time_limit", lower_bound=1, makespan=10**6)
    monkeypatch.setattr(cxl, "solve", lambda *_, **__: starved)
    (row,) = cxl._source_runs(PaperSetup("cxl", 2, True, {"jobs": 6}, None, None, 1, 1, None), 0)
    assert row["scheduler_gain"] == row["score_gap_least"] == 0


def test_a_stop_keeps_the_finished_seeds():
    def stop_within_the_third_seed(done, total, left):
        if done == 5:
            signal.raise_signal(signal.SIGINT)

    options, saved = {"quick": True, "parameters": {"racks": 3, "boxes": 3, "bricks": 2, "jobs": 30}}, []
    ours = reproduce(
        "dredbox", seeds=9, progress=stop_within_the_third_seed, checkpoint=saved.append, **options
    )
    assert saved == [ours] and ours.unfinished and "over 2 paired seeds" in ours.notes[0]
    assert ours.findings.equals(reproduce("dredbox", seeds=2, **options).findings)
