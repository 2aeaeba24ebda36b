from decimal import Decimal

import pytest

import ddcopt
from ddcopt import InputError, generators
from ddcopt.problem.logged import logged_schedule
from ddcopt.problem.tables import Problem
from tests.support.samples import notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GPU_SERVERS = generators.datacenter("training", racks=2, servers=2)
TWO_KINDS = """
[[host]]
count = 2
cores = 32
memory = 128
labels = ["batch", "intel"]
[[host]]
count = 2
cores = 64
memory = 256
labels = ["batch", "big", "amd"]
"""


@pytest.fixture
def slurm(saved):
    def run(site, *rows, titles="AllocTRES", **options):
        lines = [f"{number}|01:00:00|{row}\n" for number, row in enumerate(rows, 1)]
        dump = saved(f"JobID|Elapsed|{titles}\n" + "".join(lines), "sacct.txt")
        return ddcopt.import_slurm(
            dump, saved(site, "site.toml") if isinstance(site, str) else site, **options
        )

    return run


@pytest.fixture
def gpu_table(saved):
    return lambda text, **options: ddcopt.import_table(saved(text), GPU_SERVERS, **options)


def sizes(instance, kind="cpu"):
    return [(job.workers, job.demand.get(kind), job.share_hosts) for job in instance.jobs]


def test_a_job_of_64_cores_on_4_nodes_is_a_gang_of_4(slurm, hosts, optimum):
    rows = "cpu=64,node=4", "cpu=16,node=1", "cpu=16,node=1"
    instance = slurm(hosts(4), *rows)
    assert sizes(instance) == [(4, 16, False), (1, 16, False), (1, 16, False)]
    assert instance.meta["import"]["core_hours"] == {"read": 96, "kept": 96, "unfit_share": 0}
    assert optimum(instance) == optimum(slurm(hosts(4), *rows, flat=True)) == 7200


def test_the_memory_of_two_nodes_needs_no_pool(slurm):
    instance = slurm(generators.datacenter("cxl"), "cpu=64,mem=512G,node=2")
    assert (instance.jobs[0].workers, instance.jobs[0].demand) == (2, {"cpu": 32, "memory": 256})
    assert [worker.remote_share for worker in ddcopt.solve(instance, "ff").schedule[0].workers] == [0, 0]


def test_uneven_totals_are_kept_and_accounted_for(slurm):
    site = "[host]\ncount = 3\ncores = 16\nmemory = 64\n[matlab]\nkind = 'matlab'\ncapacity = 1"
    instance = slurm(site, "cpu=40,mem=100G,node=3,license/matlab=1")
    expected = {"cpu": Decimal("13.334"), "memory": Decimal("33.334"), "matlab": Decimal("0.333")}
    assert instance.jobs[0].demand == expected
    assert any("cores do not divide evenly" in line for line in notes(instance))
    assert sizes(slurm(GPU_SERVERS, "cpu=18,gres/gpu=9,node=2"), "accelerator") == [(3, 3, True)]


def test_a_job_over_two_kinds_of_host_keeps_its_cores(slurm):
    instance = slurm(TWO_KINDS, "cpu=192,mem=768G,node=4", "cpu=96,node=2", "cpu=5,node=5", "cpu=130,node=2")
    assert sizes(instance) == [(6, 32, True), (2, 48, False)]
    assert list(instance.meta["import"]["unfit"]) == ["3", "4"]
    assert ddcopt.solve(instance, "ff").makespan == 7200


@pytest.mark.parametrize(
    ("cells", "labels", "is_noted"),
    [
        ("big|", ("big",), False),
        ("batch|", None, False),
        ("batch|intel", ("intel",), False),
        ("batch|[intel|amd]", None, False),
        ("big|amd&ib", ("amd",), True),
        ("big|intel", ("big",), True),
        ("debug|[intel*1&amd*1]", None, True),
    ],
)
def test_partitions_and_constraints_choose_labelled_hosts(slurm, cells, labels, is_noted):
    instance = slurm(TWO_KINDS, f"cpu=8,node=2|{cells}", titles="AllocTRES|Partition|Constraints")
    assert instance.jobs[0].requires.get("cpu") == labels
    assert any("labels do not express" in line for line in notes(instance)) == is_noted


def test_a_logged_gang_takes_its_hosts_before_jobs_that_start_with_it(slurm):
    rows = "0|0|cpu=32,node=1", "0|0|cpu=32,node=1", "0|0|cpu=32,node=1", "0|0|cpu=96,node=3"
    problem = Problem(slurm(TWO_KINDS, *rows, titles="Submit|Start|AllocTRES"))
    used = [booking.footprint.uses for booking in logged_schedule(problem)]
    assert all(sum(uses.get(host, 0) for uses in used) == problem.capacity[host] for host in range(4))


def test_split_gives_the_fewest_equal_workers_with_whole_gpus(gpu_table):
    text = "work,gpus\n" + "".join(f"3600,{gpus}\n" for gpus in (8, 9, 12, 16, 17, 20, 40))
    instance = gpu_table(text, split=True)
    expected = [(1, 8, False), (3, 3, True), (2, 6, False), (2, 8, False), (17, 1, True), (4, 5, False)]
    assert sizes(instance, "accelerator") == expected
    assert instance.meta["import"]["gpu_hours"]["kept"] == 82 and list(instance.meta["import"]["unfit"]) == [
        "j7"
    ]
    assert any("--split divides" in line for line in notes(gpu_table(text)))


def test_traffic_and_slowdown_go_to_gangs_that_state_none(gpu_table):
    text = "work,gpus,traffic\n1,8,\n1,16,7\n" + "1,16,\n" * 9
    single, stated, *drawn = gpu_table(
        text, split=True, traffic="50..0.2Tb/s", cross_rack_slowdown="30%"
    ).jobs
    assert (single.traffic, single.cross_rack_slowdown, stated.traffic) == (0, 0, 7)
    assert all(50 <= job.traffic <= 200 and job.cross_rack_slowdown == Decimal("0.3") for job in drawn)
    assert len({job.traffic for job in drawn}) > 5
    assert len(gpu_table(text, split=True, traffic=500).jobs) == 2


@pytest.mark.parametrize(
    ("titles", "amounts", "cores", "gigabytes"),
    [
        ("nodes,cpus_per_node,Total memory (MB)", None, 8, 1),
        ("workers,cpu,mem_mb", "each", 8, 2),
        ("NNodes,cpu,mem_mb", "total", 4, 1),
        ("num_nodes,cpu,mem_mb_per_node", "total", 4, 2),
        ("workers,cpu,mem_mb", "total,memory=each", 4, 2),
    ],
)
def test_amounts_are_for_each_worker_or_in_all(saved, hosts, titles, amounts, cores, gigabytes):
    instance = ddcopt.import_table(saved(f"work,{titles}\n3600,2,8,2048"), hosts(2), amounts=amounts)
    assert (instance.jobs[0].workers, instance.jobs[0].demand) == (2, {"cpu": cores, "memory": gigabytes})
    assert instance.meta["import"]["core_hours"]["kept"] == 2 * cores
    assert sum("--amounts changes that" in line for line in notes(instance)) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("work,nodes,gpus\n1,1,8\n1,2,8", {}, "row 3 has 2 workers; is 'gpus' for each .* --amounts each"),
        ("work,nodes,gpus\n1,2,8", {"amounts": "all"}, "must be each, total, or a list"),
        ("work,gpus\n1,8", {"amounts": "each"}, "no column holds workers"),
        ("work,nodes,gpus\n1,2.5,8", {"amounts": "each"}, "'2.5' is not a whole number"),
        ("work,nodes,gpus\n1,200000,8", {"amounts": "each"}, "row 2: workers.* at most"),
        ("work,gpus\n1,8", {"split": True, "flat": True}, "give one of them"),
        ("work,gpus\n1,8", {"traffic": "9..1"}, "--traffic must be a rate or LOW..HIGH"),
    ],
)
def test_what_is_open_or_wrong_is_named(gpu_table, text, options, message):
    with pytest.raises(InputError, match=message):
        gpu_table(text, **options)


def test_the_whole_philly_file_keeps_its_load(shared):
    site = generators.datacenter("training", racks=15)
    jobs = ddcopt.import_table(shared / "data/philly/philly-mix1.csv.gz", site, split=True).jobs
    assert sum(job.workers * job.demand.get("accelerator", 0) * job.work for job in jobs) == 22_279_688
