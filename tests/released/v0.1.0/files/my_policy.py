from ddcopt.heuristics import Placement, nalb


def place(job, free):
    cores = dict.fromkeys(free.racks, 0)
    for pool in free.instance.datacenter.pools:
        if pool.kind == "cpu":
            cores[free.rack_of(pool.name)] += free.amount(pool.name)
    for request in free.requests(job):  # one for each remote share
        for rack in sorted(cores, key=cores.get, reverse=True):
            for pools in request.usable_choices(rack):
                return Placement(pools, request.share)
    return nalb(job, free)
