"""Proofs with gangs: `auto` beside a plain CP-SAT model of single workers.

    python benchmarks/gang_proofs.py [--time-limit SECONDS]

It rewrites its table in docs/gangs.md.
"""

import argparse
import random
import time
from collections import defaultdict
from fractions import Fraction
from functools import partial
from itertools import pairwise

from measuring import Measured, auto, measure, publish, stored
from ortools.sat.python import cp_model

from ddcopt import Datacenter, Instance, Job, Pool, Result, Switch
from ddcopt.problem.fields import thousandths
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Problem, makespan_of, rows_of

SEEDS = range(21, 25)


def instance_with_gangs(seed: int) -> Instance:
    """12 jobs, half of them gangs of 2 to 4, on two racks that each have four hosts and a memory pool."""
    rng = random.Random(seed)
    switches = [Switch(name="core", latency=400)]
    pools = []
    for rack in ("a", "b"):
        switches.append(Switch(name=rack, level="rack", parent="core", latency=190, bandwidth=100))
        host = {"kind": "cpu", "capacity": 32, "local_memory": 128, "local_latency": 85, "bandwidth": 100}
        pools += [Pool(name=f"{rack}{number}", parent=rack, **host) for number in range(4)]
        pools.append(Pool(name=f"{rack}-memory", kind="memory", capacity=256, parent=rack, bandwidth=200))
    jobs = []
    for number in range(12):
        job = Job(
            name=f"j{number}",
            work=rng.randint(20, 100),
            demand={"cpu": rng.choice([8, 16, 16, 24, 32]), "memory": rng.choice([32, 64, 96, 128, 160])},
            bandwidth={"memory": rng.choice([10, 20, 40])},
            sensitivity=rng.choice([0.02, 0.05, 0.1]),
        )
        if number % 2:
            job = job.replace(
                workers=rng.randint(2, 4),
                traffic=rng.choice([20, 40, 60]),
                cross_rack_slowdown=rng.choice([0.1, 0.25, 0.5]),
            )
        jobs.append(job)
    site = Datacenter(switches=switches, pools=pools, remote_shares=[0, 0.5, 1])
    return Instance(name=f"gang-proof-{seed}", datacenter=site, jobs=jobs)


def single_workers(instance: Instance, time_limit: float, workers: int) -> Result:
    """Each worker chooses a placement of its own. It suits jobs that take time and are all released at 0."""
    began = time.monotonic()
    problem = Problem(instance)
    fastest = map(placements_of(problem).fastest, range(len(problem.jobs)))
    horizon = sum(problem.duration(job, footprint.pace) for job, footprint in enumerate(fastest))
    model = cp_model.CpModel()
    makespan = model.new_int_var(0, horizon, "makespan")
    held = defaultdict(list)
    variables = []
    for job, shape in enumerate(problem.shape_of):
        start, duration, end = (model.new_int_var(0, horizon, "") for _ in range(3))
        interval = model.new_interval_var(start, duration, end, "")
        model.add(end <= makespan)
        footprints = list(placements_of(problem).every(shape))
        choices = [[(each, model.new_bool_var("")) for each in footprints] for _ in range(shape.job.workers)]
        for resource, terms in _place_workers(model, problem, job, choices, duration).items():
            load = model.new_int_var(0, min(problem.capacity[resource], 10**12), "")
            model.add(load == sum(terms))
            held[resource].append((interval, load))
        variables.append((start, choices))
    for resource, loads in held.items():
        model.add_cumulative(*zip(*loads, strict=True), min(problem.capacity[resource], 10**15))
    model.minimize(makespan)

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = max(0.0, began + time_limit - time.monotonic())
    solver.parameters.num_workers = workers
    solver.parameters.presolve_inclusion_work_limit = 0
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return Result(status="unknown")
    schedule = []
    for job, (start, choices) in enumerate(variables):
        chosen = [(f.split.share, f.pools) for worker in choices for f, x in worker if solver.value(x)]
        schedule.append(problem.book(job, solver.value(start), problem.placed(job, chosen)))
    found = makespan_of(schedule)
    bound = round(solver.best_objective_bound)
    status = "optimal" if bound == found else "feasible"
    return Result(status=status, makespan=found, lower_bound=bound, schedule=rows_of(problem, schedule))


def _place_workers(
    model: cp_model.CpModel,
    problem: Problem,
    job: int,
    choices: list[list[tuple[Footprint, cp_model.IntVar]]],
    duration: cp_model.IntVar,
) -> dict[int, list[cp_model.LinearExpr]]:
    """Add the rules on hosts and on the duration. Gives the terms of the job's load on each resource."""
    topology = problem.topology
    described = problem.jobs[job]
    stretch = 1 + Fraction(described.cross_rack_slowdown)
    crosses_racks = model.new_bool_var("")
    loads = defaultdict(list)
    below = defaultdict(list)
    for worker in choices:
        model.add_exactly_one(chosen for _, chosen in worker)
        model.add(duration >= sum(problem.duration(job, f.pace) * x for f, x in worker))
        stretched = sum(problem.duration(job, f.pace, stretch) * x for f, x in worker)
        model.add(duration >= stretched).only_enforce_if(crosses_racks)
        for footprint, chosen in worker:
            for resource, amount in footprint.uses.items():
                loads[resource].append(amount * chosen)
            for node in topology.lineage[footprint.pools[0]][:-1]:
                below[node].append(chosen)
    for first, second in pairwise(sum(f.pools[0] * x for f, x in worker) for worker in choices):
        model.add(first + (not described.share_hosts) <= second)
    none_or_all = cp_model.Domain.from_values([0, described.workers])
    for node, chosen in below.items() if described.workers > 1 else ():
        divides = model.new_bool_var("")
        model.add_linear_expression_in_domain(sum(chosen), none_or_all).only_enforce_if(~divides)
        loads[topology.uplink(node)].append(thousandths(described.traffic) * divides)
        if node in topology.rack:
            model.add_implication(divides, crosses_racks)
    return loads


def _cells(run: Measured) -> list[str]:
    if run.proved:
        return [f"{run.value}", f"{run.seconds:.1f}"]
    return ["nothing" if run.value is None else f"{run.bound} to {run.value}", "not proved"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, default=20, help="seconds for each solve")
    time_limit = parser.parse_args().time_limit
    rows = []
    for seed in SEEDS:
        file = stored(f"gang-proof-{seed}", partial(instance_with_gangs, seed))
        ours = measure(auto, file, time_limit)
        plain = measure(single_workers, file, time_limit)
        if plain.value is not None and (plain.value < ours.bound or ours.value < plain.bound):
            raise RuntimeError(f"the two models contradict each other on {file}")
        rows.append([seed, *_cells(ours), *_cells(plain)])
    header = ["Seed", "`auto`", "s", "Single workers", "s"]
    remark = f"Makespans, with a limit of {time_limit:g} s for each solve."
    publish("proofs", header, rows, remark, "docs/gangs.md")


if __name__ == "__main__":
    main()
