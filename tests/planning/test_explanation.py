from decimal import Decimal

import pytest

import ddcopt
from ddcopt import InputError
from ddcopt.planning.explanation import upgrades_of
from tests.support.brute_force import brute_force
from tests.support.cases import on_one_pool, two_jobs
from tests.support.enumeration import optimum as least_values
from tests.support.enumeration import weighted_instance
from tests.support.random_instances import random_instance


def explain(instance, **options):
    return ddcopt.explain(instance, **{"method": "cpsat", "workers": 1} | options)


def test_the_pool_that_binds_and_what_more_of_it_gains():
    found = explain(on_one_pool(10, (10, 5.5), (10, 5.5)))
    assert found.binding.values.tolist() == [["pool cpu", 10, 0.55, 0.55, 1]]
    assert found.gains.values.tolist() == [["+10% cpu", 10, 10, 10, 10, 0.5, 0.5]]
    assert found.summary == "The optimum is 20. No single upgrade beats +10% cpu, which lowers it by 50.0%."


def test_a_link_that_binds():
    host, cxl = (site := two_jobs().datacenter).pools
    job = {"work": 10, "demand": {"cpu": 1, "memory": 8}, "bandwidth": {"memory": 55}}
    site = site.replace(pools=[host, cxl.replace(bandwidth=100)], remote_shares=[1])
    found = explain(ddcopt.Instance(datacenter=site, jobs=[job | {"name": name} for name in "ab"]))
    assert found.binding.resource[0] == "uplink of cxl"
    assert list(found.gains[found.gains.saved_max > 0].upgrade) == ["+10% bandwidth", "all of these"]


@pytest.mark.parametrize(("method", "seeds"), [("cpsat", range(10)), ("ff", range(10, 20))])
def test_every_interval_holds_the_true_gain(method, seeds):
    """A policy proves nothing, so its intervals are wide; they must be true all the same."""
    gained = 0
    for seed in seeds:
        instance = random_instance(seed, jobs=3)
        if (optimum := brute_force(instance)) is None:
            continue
        upgrades = upgrades_of(instance, Decimal("0.5"))
        for row in explain(instance, more=0.5, method=method).gains.itertuples():
            upgraded = brute_force(upgrades[row.upgrade](instance))
            assert row.makespan_min <= upgraded <= row.makespan_max, seed
            assert row.saved_min <= optimum - upgraded <= row.saved_max, seed
            assert row.gain_min <= (optimum - upgraded) / max(1, optimum) <= row.gain_max, seed
            assert method == "ff" or row.saved_min == row.saved_max, seed
            gained += upgraded < optimum
    assert gained


def test_flow_is_explained_as_a_mean_delay_in_time():
    found = explain(on_one_pool(10, (10, 5.5), (10, 5.5)).replace(tick=60), objective="flow")
    assert found.gains.values.tolist() == [["+10% cpu", 20, 20, 10, 10, 1, 1, 0, 0]]
    assert found.gains_as_text().values.tolist() == [["+10% cpu", "0 s", "5 min", "100.0%"]]
    assert found.summary.startswith("The least possible mean delay is 5 min.")


def test_dropped_jobs_are_explained():
    found = explain(on_one_pool(10, (10, 5.5), (10, 5.5)), objective="blocking")
    assert found.gains.values.tolist() == [["+10% cpu", 0, 0, 1, 1, 1, 1]]


@pytest.mark.parametrize("method", ["cpsat", "nalb"])
@pytest.mark.parametrize(
    ("objective", "finish_by"), [("flow", None), ("late", None), ("latency", "0%"), ("energy", "50%")]
)
def test_the_intervals_of_other_objectives_hold_the_true_gain(method, objective, finish_by):
    instance = weighted_instance(3)
    instance = instance.replace(jobs=instance.jobs[:3])
    found = explain(instance, more=1, method=method, objective=objective, finish_by=finish_by)
    deadline = found.result.finish_by
    (optimum,) = least_values(instance, (objective,), deadline)
    upgrades = upgrades_of(instance, Decimal(1))
    assert len(found.gains) == len(upgrades)
    for row in found.gains.itertuples():
        (upgraded,) = least_values(upgrades[row.upgrade](instance), (objective,), deadline)
        assert row.value_min <= upgraded <= row.value_max
        assert row.saved_min <= optimum - upgraded <= row.saved_max
        assert method == "nalb" or row.saved_min == row.saved_max


def test_an_upgrade_changes_only_what_it_names():
    instance = two_jobs()
    upgraded = {name: upgrade(instance) for name, upgrade in upgrades_of(instance, Decimal("0.25")).items()}
    host, cxl = instance.datacenter.pools
    assert {
        name: (*other.datacenter.pools, other.jobs[0].max_latency) for name, other in upgraded.items()
    } == {
        "+25% cpu": (host.replace(capacity=80), cxl, 150),
        "+25% local memory": (host.replace(local_memory=160), cxl, 150),
        "+25% pooled memory": (host, cxl.replace(capacity=640), 150),
        "+25% bandwidth": (host.replace(bandwidth=320), cxl.replace(bandwidth=320), 150),
        "no latency limits": (host, cxl, None),
        "all of these": (
            host.replace(capacity=80, local_memory=160, bandwidth=320),
            cxl.replace(capacity=640, bandwidth=320),
            None,
        ),
    }


def test_no_hardware_helps_one_long_job():
    summary = explain(on_one_pool(4, (99, 1), (1, 1))).summary
    assert summary.endswith("not queueing. No upgrade of this size lowers it.")


def test_ctrl_c_keeps_what_is_proven(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ddcopt.planning.explanation.rebooked", interrupt)
    found = explain(on_one_pool(10, (10, 5.5), (10, 5.5)))
    assert found.result.makespan == 20 and "Interrupted" in found.summary
    assert found.gains.saved_min[0] == 0 and found.gains.saved_max[0] >= 10


@pytest.mark.parametrize(
    ("jobs", "code", "text"),
    [([(10, 5.5)] * 2, 0, "lowers it by 50.0%"), ([], 0, "The optimum is 0"), ([(1, 11)], 1, "needs 11 cpu")],
)
def test_the_command(cli, tmp_path, jobs, code, text):
    on_one_pool(10, *jobs).write(tmp_path / "a.json")
    outcome = cli("explain", tmp_path / "a.json", "--method", "cpsat", "--workers", 1)
    assert outcome.code == code and text in outcome.out


@pytest.mark.parametrize(("option", "message"), [("more", "above 0"), ("time_limit", "above 0, not -3$")])
def test_a_wrong_option_is_named(option, message):
    with pytest.raises(InputError, match=message):
        explain(two_jobs(), **{option: -3 if option == "time_limit" else 0})


def test_past_the_time_limit_only_all_upgrades_together_are_solved(monkeypatch):
    solved = []

    def counted(instance, **options):
        solved.append(instance)
        return ddcopt.solve(instance, **options)

    monkeypatch.setattr("ddcopt.planning.explanation.solve", counted)
    site = two_jobs().datacenter
    jobs = [{"name": name, "work": 10, "demand": {"cpu": 34, "memory": 8}} for name in "ab"]
    instance = ddcopt.Instance(datacenter=site, jobs=jobs)
    upgrades = upgrades_of(instance, Decimal("0.1"))
    found = explain(instance, time_limit=1e-9)
    assert len(solved) == 2
    assert f"ran out before {len(upgrades) - 1} of the {len(upgrades)} upgrades" in found.summary
    for row in found.gains.itertuples():
        assert row.makespan_min <= brute_force(upgrades[row.upgrade](instance)) <= row.makespan_max
