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
    figure = ddcopt.reports.plot_datacenter(site, tmp_path / "tree.png")
    boxes = [text.get_text() for text in figure.axes[0].texts if text.get_text()]
    assert boxes == ["top", "\\$\\h0\\$  × 3\n8 cores", "\\$\\h3\\$\n9 cores"]
