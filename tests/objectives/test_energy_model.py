"""Energy is minimised only where something can cost it."""

import pytest

import ddcopt
from tests.support.cases import two_jobs


def without_flows(instance):
    return instance.replace(jobs=[job.replace(bandwidth={}) for job in instance.jobs])


@pytest.mark.parametrize(
    "command",
    [
        "frontier jobs.json",
        "solve jobs.json --objective energy",
        "solve jobs.json --objective energy --method ff",
        "bound jobs.json --objective energy",
        "compare jobs.json --objective energy",
        "compare jobs.json --then energy",
        "bench jobs.json --objective energy --out study",
    ],
)
def test_hardware_without_an_energy_model_is_refused(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_flows(two_jobs()).write("jobs.json")
    outcome = cli(*command.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert "the data centre has no energy model" in outcome.err


def test_a_bandwidth_that_can_cross_no_link_is_no_energy_model():
    instance = two_jobs()
    all_local = instance.replace(datacenter=instance.datacenter.replace(remote_shares=[0]))
    with pytest.raises(ddcopt.InputError, match="no energy model"):
        ddcopt.solve(all_local, "ff", objective="energy")


def test_optical_switches_without_flows_are_refused_for_the_lack_of_flows():
    with pytest.raises(ddcopt.InputError, match="nothing to count: no job has a `bandwidth`"):
        ddcopt.solve(without_flows(ddcopt.load("risa-thin-8-1")), "ff", objective="energy")


def test_without_ports_the_transceivers_count_alone():
    result = ddcopt.solve(two_jobs(), "cpsat", objective="energy", workers=1)
    assert result.value == 22.5 * 100 * 2 * 128  # pJ a bit, Gb/s, links and seconds
    assert any("only transceivers count" in note for note in result.notes)
