"""Every worker of a gang, and the wiring of pools, in what is shown."""

import ddcopt
from ddcopt.comparing.records import CompactSchedule
from ddcopt.comparing.worst_case_search import JobSpace, PlacementCache, two_racks
from ddcopt.planning.explanation import upgrades_of
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem
from ddcopt.reports.usage_chart import UsageChart
from tests.planning.test_size_with_gangs import on_racks, wired
from tests.support.gangs import gang_instance


def training():
    gang = {"workers": 3, "traffic": 5, "cross_rack_slowdown": 0.5}
    return on_racks([gang, {"demand": {"cpu": 2}}], hosts=2, racks=2, bandwidth=10)


def test_each_worker_has_a_bar_on_its_host_and_a_line_ties_them():
    instance = training()
    result = ddcopt.solve(instance, "ff")
    gantt = ddcopt.plot(instance, result)
    assert sorted(text.get_text() for text in gantt.texts) == ["j0", "j0", "j0", "j1"]
    assert [len(set(line.get_ydata())) for line in gantt.lines] == [3]
    peaks = sorted(strip.fullest.max() for strip in UsageChart(Problem(instance), result.schedule).strips)
    assert peaks == [0.5] * 4 + [1] * 3


def test_the_terminal_the_notebook_and_a_record_have_every_worker(cli, tmp_path):
    instance = training()
    instance.write(tmp_path / "training.json")
    assert "j0 (3 of 3) h10" in " ".join(
        cli("solve", tmp_path / "training.json", "--method", "ff").out.split()
    )
    result = ddcopt.solve(instance, "ff")
    assert "h00; h01; h10" in result._repr_html_()
    assert "<th>workers</th>" in instance._repr_html_()
    assert tuple(CompactSchedule.of(instance, result).rows(instance)) == result.schedule


def test_describe_counts_all_workers_and_their_traffic():
    found = ddcopt.describe(training())
    assert "1 gang of 3 workers" in found.summary
    assert found.load.set_index("resource").peak_load.to_dict() == {
        "cpu": 14 / 16,
        "uplink of cpu pool": 15 / 40,
    }


def test_describe_and_the_tree_give_the_reach_of_hosts_and_pools():
    instance = wired([])
    rows = ddcopt.describe(instance).hardware[["count", "details"]].to_numpy().tolist()
    assert rows[:3] == [[2, "reaches 1 wired memory pool"], [1, ""], [1, "wired to 2 hosts"]]
    boxes = [text.get_text() for text in ddcopt.reports.plot_datacenter(instance).texts]
    assert "a  × 2\n4 cores, reaches 1 wired memory pool" in boxes


def test_describe_counts_the_placements_of_one_worker_on_wired_pools():
    for seed in range(15):
        problem = Problem(gang_instance(seed))
        found = ddcopt.describe(problem.instance)
        for job, count in found.options[["job", "placements"]].to_numpy():
            every = placements_of(problem).every(problem.shape_of[problem.job_index[job]])
            assert count == (0 if job in found.infeasible else len(list(every))), seed


def test_explain_tries_the_upgrades_that_matter_to_gangs_and_wiring():
    found = ddcopt.explain(training(), workers=1).gains.set_index("upgrade")
    assert found.saved_min.to_dict() == {
        "+10% cpu": 0,
        "+10% bandwidth": 0,
        "no slowdown across racks": 5,
        "all of these": 5,
    }
    assert "memory pools wired to all" in upgrades_of(wired([]), ddcopt.problem.fields.THOUSANDTH)


def test_a_log_of_gangs_gets_its_row_and_late_is_a_share_of_the_weight():
    logged = [{"workers": 2, "logged_start": start, "logged_end": start + 10, "due": 10} for start in (0, 10)]
    instance = on_racks([logged[0], logged[1] | {"weight": 4}], hosts=2)
    table = ddcopt.compare(instance, "ff", objective="late", workers=1).set_index("method")
    assert (table.value["logged"], table.optimum_max["logged"], table.gap_max["logged"]) == (4, 1, 3 / 5)


def test_a_worst_case_packs_gangs_whole():
    space = JobSpace(two_racks(), gang_size=3)
    plain = space.plainest()
    code = [
        len(field.values) - 1 if field.name in ("workers", "cross_rack_slowdown") else 0
        for field in space.fields
    ]
    problem = Problem(space.instance([plain, tuple(code)]))
    cache = PlacementCache()
    assert [(ticks, len(loads[0])) for job in (0, 1) for ticks, loads in cache.modes(problem, job)] == [
        (1, 1),
        (2, 3),
    ]
