from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import members
from ddcopt.problem.tables import Problem


def test_hosts_behind_a_full_rack_link_are_ruled_out_together():
    switches = [Switch(name="core"), Switch(name="thin", parent="core", bandwidth=1)]
    switches.append(Switch(name="wide", parent="core", bandwidth=10))
    hosts = [Pool(name=f"host{n}", kind="cpu", capacity=8, parent="thin") for n in range(200)]
    hosts.append(Pool(name="last", kind="cpu", capacity=8, parent="wide"))
    memory = Pool(name="memory", kind="memory", capacity=64, parent="core")
    job = Job(name="a", work=5, demand={"cpu": 1, "memory": 8}, bandwidth={"memory": 5})
    problem = Problem(Instance(datacenter=Datacenter(switches=switches, pools=[*hosts, memory]), jobs=[job]))
    shape = problem.shape_of[0]
    fit = Ledger(problem).fit(shape.split(shape.shares[-1]))
    assert [problem.topology.pools[pool].name for pool in members(fit.wired()["cpu"])] == ["last"]
    assert [problem.topology.pools[chosen["cpu"]].name for chosen in fit.usable({})] == ["last"]
