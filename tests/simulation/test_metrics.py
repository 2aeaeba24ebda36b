import json

import pytest
from pytest import approx

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job, Pool, Switch
from ddcopt.simulation import Energy, measure
from tests.support.cases import on_one_pool, two_jobs


@pytest.fixture(scope="module")
def instance():
    """Under ff: a stays in its rack over [0, 10), b crosses racks over [5, 25), c is dropped at 20."""
    switches = [
        Switch(name="core", latency=300, ports=512),
        Switch(name="r0", parent="core", level="rack", latency=100, ports=256, bandwidth=50),
        Switch(name="r1", parent="core", level="rack", latency=100, bandwidth=50, background=10),
    ]
    pools = [
        Pool(name="cpu", kind="cpu", capacity=8, parent="r0"),
        Pool(name="near", kind="memory", capacity=10, parent="r0"),
        Pool(name="far", kind="memory", capacity=10, parent="r1"),
    ]
    flow = {"bandwidth": {"memory": 20}}
    jobs = [
        Job(name="a", work=10, demand={"cpu": 2, "memory": 8}, due=10, **flow),
        Job(name="b", work=20, demand={"cpu": 4, "memory": 6}, release=5, due=24, **flow),
        Job(name="c", work=10, demand={"cpu": 6, "memory": 1}, release=20),
    ]
    return Instance(datacenter=Datacenter(switches=switches, pools=pools), jobs=jobs, tick=2)


def test_blocking_placement_and_latency(instance):
    run = ddcopt.simulate(instance, "ff")
    assert (run.blocking, run.blocking_by_cause, run.inter_rack) == (1 / 3, {"cpu": 1 / 3}, 1 / 2)
    assert run.mean_latency == (100 + 300 * 1.2) / 2
    assert (run.makespan, run.qos_violations, run.decisions) == (25, 1, 3)
    assert 0 < run.decision_seconds < run.seconds


def test_use_is_averaged_from_the_first_to_the_last_release(instance):
    run = ddcopt.simulate(instance, "ff")
    assert run.utilisation["cpu"] == approx((6 / 8, (2 * 10 + 4 * 15) / (8 * 20)))
    assert run.memory_efficiency == approx((8 * 10 + 6 * 15) / (20 * 20))
    assert run.link_utilisation == {"rack": approx((50 / 100, (10 * 20 + 40 * 15) / (100 * 20)))}
    assert run.offered_load["cpu"] == approx((10 / 8, run.utilisation["cpu"].mean))


def test_a_queues_use_is_averaged_to_the_makespan(instance):
    run = ddcopt.simulate(instance, "ff", "wait")
    assert (run.makespan, run.mean_wait, run.blocking) == (35, 5 / 3, 0)
    assert run.utilisation["cpu"].mean == approx((2 * 10 + 4 * 20 + 6 * 10) / (8 * 35))


def test_local_and_pooled_memory_are_also_shown_apart():
    used = ddcopt.simulate(two_jobs(), "risa", "wait").utilisation
    peaks = {kind: usage.peak for kind, usage in used.items()}
    assert peaks == {"cpu": 0.75, "memory": 0.5, "memory (local)": 1, "memory (pooled)": 192 / 512}


def test_energy_follows_kabirs_formula(instance):
    model = Energy(switching_mw=10, trimming_mw=20, sharing=0.5, switching_ns=1e6, pj_per_bit=3)
    run = ddcopt.simulate(instance, "ff", energy=model)

    def switches(cells, seconds):
        return cells / 2 * 0.010 * 1e-3 + 0.5 * cells * 0.020 * seconds

    a = switches(15, 20) + 3e-12 * 20e9 * 2 * 20
    b = switches(15 + 17, 40) + 3e-12 * 20e9 * 4 * 40
    assert run.switch_energy == approx(switches(15, 20) + switches(32, 40), rel=1e-12)
    assert run.energy == approx(a + b)
    assert run.mean_power == approx((a + b * 15 / 20) / 40)
    assert run.energy_per_core_second == approx((a + b) / (2 * 20 + 4 * 40))
    assert run.to_frame()["energy"][:2].tolist() == approx([a, b])


def test_the_row_of_each_job_and_the_time_series(instance):
    run = ddcopt.simulate(instance, "ff")
    jobs, series = run.to_frame().set_index("job"), run.time_series()
    assert jobs.loc["b", ["start", "end", "memory_pool", "inter_rack", "late"]].tolist() == [
        5,
        25,
        "far",
        1,
        1,
    ]
    assert (jobs.loc["c", "cause"], jobs["start"].isna().tolist()) == ("cpu", [False, False, True])
    assert series["time"].tolist() == [0, 5, 10, 20, 25]
    assert series["running"].tolist() == [1, 2, 1, 1, 0]
    assert series["dropped"].tolist() == [0, 0, 0, 1, 1]
    assert series["utilisation.cpu"].tolist() == [0.25, 0.75, 0.5, 0.5, 0]
    assert run.time_series(2)["time"].tolist() == [0, 25]


def test_speed_up_needs_runs_that_finish_every_job(instance):
    queue = ddcopt.simulate(instance, "ff", "wait")
    slow = ddcopt.simulate(instance, lambda job, free: None, "wait")
    assert queue.speed_up(slow) == 40 / 35
    later = instance.replace(jobs=[job.replace(release=job.release + 10**9) for job in instance.jobs])
    slow_later = ddcopt.simulate(later, lambda job, free: None, "wait")
    assert ddcopt.simulate(later, "ff", on_block="wait").speed_up(slow_later) == 40 / 35
    with pytest.raises(InputError, match="finish every job"):
        ddcopt.simulate(instance, "ff").speed_up(queue)


def test_any_result_can_be_measured(instance):
    result = ddcopt.solve(instance, "ff")
    measured, simulated = (
        measure(instance, result).summary(),
        ddcopt.simulate(instance, "ff", "wait").summary(),
    )
    assert {key for key in measured if measured[key] != approx(simulated[key])} <= {
        *("decisions", "decision_seconds", "seconds")
    }
    with pytest.raises(InputError, match="not valid for this instance"):
        measure(two_jobs(), result)


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize("jobs", [[], [Job(name="idle", work=0)]])
def test_a_run_in_which_nothing_happens_has_finite_figures(jobs, on_block, tmp_path):
    run = ddcopt.simulate(on_one_pool(4).replace(jobs=jobs), "risa", on_block)
    run.write(tmp_path / "run.json")
    saved = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert (saved["blocking"], saved["mean_power"], len(run.to_frame())) == (0, 0, len(jobs))
    assert ddcopt.reports.plot_simulation(run).lines


@pytest.mark.parametrize(
    ("options", "message"),
    [({"on_block": "wiat"}, "wait"), ({"tiering": True}, r"Tiering\(\.\.\.\)"), ({"energy": {}}, "Energy")],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        ddcopt.simulate(two_jobs(), **options)
