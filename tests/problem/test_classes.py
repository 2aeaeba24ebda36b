import pickle
from decimal import Decimal

import numpy as np
import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job, Pool, RoundingWarning, Switch
from tests.support.cases import two_jobs


def test_a_float_means_its_shortest_repr():
    site = Datacenter(pools=[Pool(name="slow", kind="cpu", capacity=1, speed=0.7)])
    instance = Instance(datacenter=site, jobs=[Job(name="a", work=7.7, demand={"cpu": 1})])
    assert instance.jobs[0].work == Decimal("7.7")
    assert ddcopt.solve(instance, "ff").makespan == 11


def test_numpy_numbers_are_numbers():
    job = Job(name="a", work=np.float64(0.1), release=np.int64(3), demand={"cpu": np.int32(2)})
    assert job == Job(name="a", work=0.1, release=3, demand={"cpu": 2})


def test_a_fine_capacity_is_rounded_down_and_a_fine_load_up():
    fine = {"capacity": 1.0009, "local_memory": 2.0009, "bandwidth": 3.0009, "background": 0.0001}
    with pytest.warns(RoundingWarning):
        pool = Pool(name="p", kind="cpu", parent="s", **fine)
    assert [str(getattr(pool, field)) for field in fine] == ["1", "2", "3", "0.001"]
    for name in "ab":  # the second job must not be served from a cache without its warning
        with pytest.warns(RoundingWarning, match=f"job '{name}'"):
            job = Job(name=name, work=1, demand={"cpu": 1.0001, "gpu": 1}, bandwidth={"gpu": 2.0001})
        assert (job.demand["cpu"], job.bandwidth["gpu"]) == (Decimal("1.001"), Decimal("2.001"))


def test_a_demand_of_zero_is_no_demand():
    assert Job(name="a", work=1, demand={"cpu": 1, "memory": 0}) == Job(name="a", work=1, demand={"cpu": 1})


def test_parts_cannot_be_changed():
    demand = {"cpu": 1}
    job = Job(name="a", work=1, demand=demand)
    demand["cpu"] = 2
    with pytest.raises(ValueError, match="frozen"):
        job.work = 2
    with pytest.raises(TypeError):
        job.demand["cpu"] = 3
    assert job.demand == {"cpu": 1}


def test_replace_validates_and_leaves_the_original():
    instance = two_jobs()
    digest = instance.digest
    assert instance.replace(jobs=instance.jobs[:1]).digest != digest
    assert instance.model_copy(update={"jobs": ()}).digest != digest
    assert instance == two_jobs()
    with pytest.raises(InputError, match="work: must be a finite number"):
        instance.jobs[0].replace(work=-1)


def test_the_digest_follows_the_content_alone():
    instance = two_jobs()
    train, etl = instance.jobs
    respelled = train.replace(work=Decimal("100.0"), demand={"memory": 256, "cpu": 32.0}, release=0)
    assert instance.replace(name="other", meta=[1], jobs=[respelled, etl]).digest == instance.digest
    assert instance.replace(jobs=[train.replace(release=1), etl]).digest != instance.digest


def test_an_instance_survives_pickling():
    assert {pickle.loads(pickle.dumps(two_jobs()))} == {two_jobs()}


def test_a_fault_in_python_reads_like_one_in_a_file():
    with pytest.raises(InputError, match="Switch 's': latncy: unknown field; did you mean 'latency'"):
        Switch(name="s", latncy=1)


def test_meta_must_be_json():
    with pytest.raises(InputError, match=r"meta: holds .* not JSON"):
        Instance(datacenter=Datacenter(), meta={"when": object()})
