import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job
from tests.support.brute_force import allowed_placements, brute_force
from tests.support.cases import on_one_pool, two_jobs
from tests.support.random_instances import random_instance


def test_the_offered_load_and_the_bottleneck():
    found = ddcopt.describe(on_one_pool(4, (10, 4), (10, 4), (10, 2, 10)))
    assert found.load.values.tolist() == [["cpu", 4, 3, 2.0, 1.25, 25]]
    assert found.bottleneck.startswith("Likely bottleneck: cpu. Even perfectly packed, it is busy until 25")


def test_one_long_job_is_named():
    bottleneck = ddcopt.describe(on_one_pool(4, (1, 1), (99, 1))).bottleneck
    assert "job j1 cannot end before 99" in bottleneck and "may not tell heuristics apart" in bottleneck


def test_the_job_with_the_fewest_options_comes_first():
    options = ddcopt.describe(two_jobs()).options
    assert options.values.tolist() == [["train", 1, True, "0.5"], ["etl", 5, True, "0, 0.25, 0.5, 0.75, 1"]]


def test_the_counts_and_the_load_agree_with_brute_force():
    for seed in range(60):
        instance = random_instance(seed, jobs=3)
        found = ddcopt.describe(instance)
        counts = {job.name: len(list(allowed_placements(instance, job))) for job in instance.jobs}
        assert dict(zip(found.options.job, found.options.placements, strict=True)) == counts, seed
        assert set(found.infeasible) == {name for name, count in counts.items() if not count}
        if not found.infeasible:
            assert all(found.load.busy_until <= brute_force(instance)), seed


@pytest.mark.parametrize("jobs", [[], [Job(name="a", work=5)], [Job(name="a", work=0)]])
def test_an_instance_with_nothing_in_it(cli, tmp_path, jobs):
    Instance(datacenter=Datacenter(), jobs=jobs).write(tmp_path / "a.json")
    code, out, _ = cli("describe", tmp_path / "a.json", "--plot", tmp_path / "a.svg")
    assert code == 0 and "0 pools and 0 switches" in out and (tmp_path / "a.svg").stat().st_size


def test_an_infeasible_instance_is_described_and_exits_with_1(cli, tmp_path):
    on_one_pool(4, (1, 1), (1, 5)).replace(name="[bold]x").write(tmp_path / "a.json")
    code, out, _ = cli("describe", tmp_path / "a.json")
    assert code == 1 and out.startswith("[bold]x: 2 jobs") and "job j1 needs 5 cpu" in out


def test_a_toml_file_alone_is_described(cli, tmp_path):
    (tmp_path / "site.toml").write_text("[rack]\ncount = 4\n[rack.host]\ncount = 8\ncores = 64\n")
    code, out, _ = cli("describe", tmp_path / "site.toml")
    assert code == 0 and "32 cpu pool 64 cores 2,048 cores" in " ".join(out.split())


def test_the_tree_shows_equal_nodes_once_and_names_as_text(tmp_path):
    hosts = [{"name": f"$\\h{n}$", "kind": "cpu", "capacity": 8 + n // 3, "parent": "top"} for n in range(4)]
    site = Datacenter(switches=[{"name": "top"}], pools=hosts)
    axes = ddcopt.reports.plot_datacenter(site, tmp_path / "tree.png")
    boxes = [text.get_text() for text in axes.texts if text.get_text()]
    assert boxes == ["top", "\\$\\h0\\$  × 3\n8 cores", "\\$\\h3\\$\n9 cores"]


def rack(cores=64, local=64, pool=512, pool_link=400, host_link=400, gpus=16, rack_link=400):
    """Two hosts in one rack and their pools in another, with 24 equal jobs of which about 8 fit at a time."""
    host = {"kind": "cpu", "capacity": cores, "local_memory": local, "bandwidth": host_link, "parent": "left"}
    pools = [{"name": f"host{n}"} | host for n in range(2)]
    pools += [{"name": "cxl", "kind": "memory", "capacity": pool, "bandwidth": pool_link, "parent": "top"}]
    pools += [{"name": "gpus", "kind": "accelerator", "capacity": gpus, "parent": "top"}]
    switches = [{"name": "top"}, {"name": "left", "level": "rack", "parent": "top", "bandwidth": rack_link}]
    job = {"work": 10, "demand": {"cpu": 4, "memory": 16, "accelerator": 1}, "bandwidth": {"memory": 10}}
    site = Datacenter(switches=switches, pools=pools, remote_shares=[0, 1])
    return Instance(datacenter=site, jobs=[Job(name=f"j{n}", **job) for n in range(24)])


@pytest.mark.parametrize(
    ("short", "named", "upgrades"),
    [
        ({"cores": 8}, {"cpu"}, {"cpu"}),
        ({"gpus": 4}, {"accelerator"}, {"accelerator"}),
        ({"local": 32, "pool": 0}, {"local memory"}, {"local memory"}),
        ({"local": 0, "pool": 64}, {"pooled memory"}, {"pooled memory"}),
        ({"local": 16, "pool": 32}, {"local memory", "pooled memory"}, {"local memory", "pooled memory"}),
        (
            {"local": 16, "pool_link": 20},
            {"local memory", "uplink of memory pool"},
            {"local memory", "bandwidth"},
        ),
        ({"local": 0, "host_link": 20}, {"uplink of cpu pool"}, {"bandwidth"}),
        ({"local": 0, "rack_link": 40}, {"uplink of rack switch"}, {"bandwidth"}),
    ],
)
def test_the_bottleneck_is_what_explain_finds_worth_an_upgrade(short, named, upgrades):
    instance = rack(**short)
    found, gains = ddcopt.describe(instance), ddcopt.explain(instance, more=1, workers=1).gains[:-1]
    assert set(found.weights) == named and all(name in found.bottleneck for name in named)
    assert set(gains.upgrade[gains.saved_max > 0].str.removeprefix("+100% ")) == upgrades


def test_a_resource_that_is_just_as_short_is_named_too():
    bottleneck = ddcopt.describe(rack(cores=8, gpus=4)).bottleneck
    assert "cpu" in bottleneck and "accelerator" in bottleneck
