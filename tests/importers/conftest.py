import pytest

import ddcopt
from tests.support.samples import SITE


@pytest.fixture
def saved(tmp_path):
    def save(content, name="jobs.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def table(saved):
    """Import text or bytes as a table of jobs."""
    return lambda content, **options: ddcopt.import_table(saved(content), SITE, **options)


@pytest.fixture
def timetable(table):
    """Import a table whose jobs demand nothing."""
    return lambda content, columns=(), **options: table(content, columns=dict(columns, cpu=""), **options)


@pytest.fixture
def hosts():
    """A data centre of so many hosts with 16 cores and 64 GB, and perhaps a pool of GPUs."""

    def build(count=1, gpus=0):
        host = {"kind": "cpu", "capacity": 16, "local_memory": 64, "parent": "rack"}
        pools = [host | {"name": f"host{number}"} for number in range(count)]
        if gpus:
            pools.append({"name": "gpus", "kind": "accelerator", "capacity": gpus, "parent": "rack"})
        return ddcopt.Datacenter(switches=[{"name": "rack"}], pools=pools)

    return build


@pytest.fixture
def optimum():
    def solve(instance):
        result = ddcopt.solve(instance, "cpsat", workers=1)
        assert result.status == "optimal"
        return result.makespan

    return solve
