from collections import Counter

import pytest

import ddcopt
from ddcopt import InputError, Job
from tests.support.samples import NODES, PODS, TABLE, notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def on_nodes(saved):
    def run(pods=PODS, nodes=NODES, **options):
        return ddcopt.import_alibaba(saved(pods), nodes=saved(nodes, "nodes.csv"), **options)

    return run


def totals(instance):
    amounts = Counter()
    for pool in instance.datacenter.pools:
        amounts.update({(pool.kind, *pool.labels): pool.capacity})
        amounts["memory",] += pool.local_memory
    return amounts


def test_pods_become_jobs_and_the_rest_is_accounted_for(saved):
    instance = ddcopt.import_alibaba(saved(PODS), "cxl", share_gpus=True)
    assert instance.jobs == (
        Job(name="whole", work=590, demand={"cpu": 4, "memory": 8, "accelerator": 1}),
        Job(name="part", work=300, demand={"cpu": 0.5, "memory": 1.5, "accelerator": 0.25}, release=30),
        Job(name="pair", work=9000, demand={"cpu": 8, "memory": 16, "accelerator": 2}, release=60),
        Job(name="plain", work=50, demand={"cpu": 2}, release=90),
    )
    assert {line: count for line, count in notes(instance).items() if count} == {
        "dropped pods that never ran": 1,
        "merged jobs with part of a GPU, which draw on a pool's GPUs as one stock": 1,
        "assumed pods whose GPU model is ignored, as no accelerator pool has labels": 2,
        "assumed pods that ask for no memory, kept as they are": 1,
    }


def test_part_of_a_gpu_takes_a_whole_card(on_nodes):
    assert [job.demand.get("accelerator") for job in on_nodes().jobs] == [1, 1, 2, None]


def test_a_pod_scheduled_at_0_among_dates_never_ran(on_nodes):
    rows = "\na,1,1,0,0,,LS,Running,1700000000,1700000009,1700000001"
    rows += "\nb,1,1,0,0,,BE,Pending,1700000000,1700000009,0"
    assert [job.work for job in on_nodes(PODS.splitlines()[0] + rows).jobs] == [8]


def test_odd_times_are_counted(on_nodes):
    rows = "a,1,1,0,0,,LS,Running,-5,9,0\nb,1,1,0,0,,LS,Running,0,,0\nc,1,1,0,0,,LS,Failed,0,4,5\n"
    found = notes(on_nodes(PODS + rows))
    assert found["dropped rows with no end"] == found["dropped rows that end before they start"] == 1
    assert found["adjusted jobs that arrive before time 0 (time 0 moves back to the first)"] == 1


def test_a_real_server_keeps_its_gpus_to_itself(on_nodes):
    instance = on_nodes()
    assert instance.jobs[1].requires == {"accelerator": ("T4", "V100")}
    gpus = [(p.within, p.labels, p.capacity) for p in instance.datacenter.pools if p.kind == "accelerator"]
    assert gpus == [("n1", ("V100",), 2), ("n2", ("V100",), 2), ("n3", ("T4",), 1)]
    for row in ddcopt.solve(instance, "ff").schedule[:3]:
        assert row.pools["cpu"].removesuffix("cpu") == row.pools["accelerator"].removesuffix("gpu")


def test_pooling_keeps_the_hardware_and_the_jobs(on_nodes):
    pods = PODS + "four,1000,1024,4,1000,,LS,Running,0,9,0\n"  # fits the pooled GPUs, but no server
    real, pooled = on_nodes(pods, slowdown=0.1), on_nodes(pods, slowdown=0.1, pooled=True)
    assert real.jobs == pooled.jobs and list(pooled.meta["import"]["unfit"]) == ["four"]
    assert totals(real) == totals(pooled) and totals(real)["accelerator", "V100"] == 4


def test_pooling_frees_stranded_gpus(on_nodes):
    pods = PODS.splitlines()[0] + "".join(f"\np{n},8000,1024,1,1000,V100,LS,Running,0,10,0" for n in range(4))
    layouts = on_nodes(pods), on_nodes(pods, pooled=True)
    assert [ddcopt.solve(layout, "cpsat", workers=1).makespan for layout in layouts] == [20, 10]


def test_fewer_servers_and_smaller_racks(on_nodes):
    real, pooled = (on_nodes(servers=3, rack_size=2, pooled=pooled).datacenter for pooled in (False, True))
    assert [(switch.level, switch.parent) for switch in real.switches] == [("server", None)] * 3
    assert [switch.level for switch in pooled.switches] == ["rack"] * 2


def test_a_blind_policy_finds_the_servers_that_have_gpus(on_nodes):
    pods = PODS.splitlines()[0] + "".join(f"\np{n},1000,1024,1,1000,,LS,Running,0,10,0" for n in range(5))
    result = ddcopt.solve(on_nodes(pods), "ff")  # the first server has no GPU
    assert (result.makespan, result.rescued) == (10, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pods": TABLE}, "is not an Alibaba pod list"),
        ({"nodes": PODS}, "is not an Alibaba node list"),
        ({"nodes": NODES + "Total,40000,131072,5,\n"}, r"nodes\.csv: row 6: 'Total' looks like"),
        ({"nodes": NODES + "n1,1,1,0,\n"}, r"nodes\.csv: row 6.*also the name in row 3"),
        ({"pods": PODS.replace("4000", "four")}, "row 2, column 'cpu_milli'"),
        ({"servers": 5}, "lists 4 nodes"),
        ({"datacenter": "cxl"}, "either --datacenter, or --nodes"),
    ],
    ids=range(7),
)
def test_wrong_input_is_named(on_nodes, arguments, message):
    with pytest.raises(InputError, match=message):
        on_nodes(**arguments)


def test_the_real_pods_are_all_accounted_for(shared):
    instance = ddcopt.import_alibaba(shared / "data/alibaba/openb_pod_list_default.csv", "cxl", jobs=30)
    dropped = {line: count for line, count in notes(instance).items() if line.startswith("dropped")}
    assert dropped["dropped pods that never ran"] == 897 and sum(dropped.values()) == 8152 - 30
