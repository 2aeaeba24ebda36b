"""The three papers' experiments, run again on paired seeds.

Each paper's module has `rerun`, and `VARIED`: the generator's parameters that its experiments set.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from ddcopt.backends.run import Options
from ddcopt.backends.signals import stop_signals
from ddcopt.comparing.runners import OnProgress
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.generators.recipe import known_name, refuse_unknown
from ddcopt.methods.solving import check_options
from ddcopt.papers import cxl, dredbox, risa
from ddcopt.papers.experiment import PaperSetup, Reproduction
from ddcopt.simulation import Energy

_PAPERS = {"dredbox": dredbox, "risa": risa, "cxl": cxl}
_MOST_SEEDS = 1000
_ENERGY = "energy."


@stop_signals()
def reproduce(
    paper: str,
    *,
    quick: bool = False,
    seeds: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    azure: PathLike | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    checkpoint: Callable[[Reproduction], None] | None = None,
    progress: OnProgress | None = None,
) -> Reproduction:
    """Run a paper's experiments again. `ddcopt.reports.write_reproduction` saves the tables and figures.

    Ctrl-C, SIGTERM or SIGHUP returns what the finished seeds show, or raises `KeyboardInterrupt` if there
    are fewer than two.

    Args:
        paper: "dredbox", "risa" or "cxl".
        quick: fewer seeds, shorter solves, and only some points of each sweep.
        seeds: paired seeds, from 0; by default 30, or 3 if quick.
        parameters: assumptions to change: any of the generator's, and "energy.NAME" for risa.
        azure: for risa, the Azure trace: a file or its folder.
        time_limit: for cxl, wall seconds for each solve by `auto`; by default 3, or 1 if quick.
        workers: threads for those solves.
        checkpoint: called with the unfinished reproduction after each seed from the second on.
        progress: called with the steps done, their total, and the seconds left if known.
    """
    name = known_name(paper, _PAPERS, "paper")
    seeds = (3 if quick else 30) if seeds is None else seeds
    if not isinstance(seeds, int) or not 2 <= seeds <= _MOST_SEEDS:
        raise InputError(f"a confidence interval needs from 2 to {_MOST_SEEDS:,} seeds, not {seeds!r}")
    time_limit = (1 if quick else 3) if time_limit is None else time_limit
    check_options(Options(time_limit, 1 if workers is None else workers))
    changed = dict(parameters or {})
    energy = {key.removeprefix(_ENERGY): value for key, value in changed.items() if key.startswith(_ENERGY)}
    if name != "risa" and (energy or azure is not None):
        raise InputError(f"{name}: only risa takes an Azure trace and energy parameters")
    refuse_unknown("the energy model", energy, [field.name for field in fields(Energy)])
    for varied in (*_PAPERS[name].VARIED, "seed", "name", "datacenter"):
        if varied in changed:
            raise InputError(f"{name}: the experiments set {varied} themselves, so it cannot be changed")
    for_generator = {key: value for key, value in changed.items() if not key.startswith(_ENERGY)}
    setup = PaperSetup(
        name, seeds, quick, for_generator, Energy(**energy), azure, time_limit, workers, progress
    )
    if changed:
        setup.notes.append(f"Changed: {', '.join(f'{key}={value}' for key, value in changed.items())}.")
    so_far = None
    try:
        for findings, experiments, notes in _PAPERS[name].rerun(setup):
            done = setup.seeds_done
            lead = [f"Means over {done} paired seeds, ± their 95% interval by Student's t."]
            if done < seeds:
                lead.append(f"Unfinished: {seeds} seeds were asked for.")
            table = pd.DataFrame(finding.row() for finding in findings)
            by_name = {experiment.name: experiment for experiment in experiments}
            so_far = Reproduction(name, table, by_name, [*lead, *setup.notes, *notes], done < seeds)
            if checkpoint is not None and so_far.unfinished:
                checkpoint(so_far)
    except KeyboardInterrupt:
        if so_far is None:
            raise
    assert so_far is not None
    return so_far
