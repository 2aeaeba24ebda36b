"""The commands of `ddcopt import`, one for each kind of source."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

import ddcopt
from ddcopt.cli.options import (
    INSTANCE,
    NO_VALUE,
    REQUIRED,
    argument,
    flag,
    integer,
    option,
    pairs,
    panel,
    passes_on,
)
from ddcopt.cli.outputs import require_writable, save
from ddcopt.cli.solving import show_result
from ddcopt.cli.terminal import say

app = typer.Typer(
    no_args_is_help=True, help="Make an instance from a table, a log or a trace, or a result from a solution."
)

_HARDWARE = "A preset such as cxl or cxl:racks=1, a TOML file, or an instance."
_OPTIONAL_DATACENTER = option("PRESET|FILE", _HARDWARE)
_OUT = option("INSTANCE.json", "Where to save the instance.", REQUIRED, kind=Path)
_DATE_ORDER = option("dmy|mdy|ymd", "How to read 01/02/2024.")
_KEEP_FIELDS = option("NAME,...", "The log's fields to keep, such as the user.")
_READING = "Reading the file"
_SHARED = dict(
    datacenter=option("PRESET|FILE", _HARDWARE, REQUIRED),
    out=_OUT,
    name=option("NAME", "The instance's name; by default the file's."),
    **panel(
        "Which jobs",
        window=option("FROM..UNTIL", "Jobs that arrive in a span, as in 2d..3d."),
        jobs=integer("The first N jobs to arrive."),
        sample=integer("N jobs drawn at random."),
        seed=integer("Seed of --sample and of ranges.", 0),
        max_duration=option("S", "Leave out jobs that run longer."),
        clip=flag("--clip", "Cut those jobs short instead."),
        keep_unfit=flag("--keep-unfit", "Keep jobs that fit nowhere."),
        skip_bad_rows=flag("--skip-bad-rows", "Count and drop bad rows."),
        split=flag("--split", "Divide jobs that are too large into workers."),
        flat=flag("--flat", "Merge all hosts into one machine instead."),
        ignore=option("KIND,...", "Leave out the demands for these, as in gpu."),
    ),
    **panel(
        "Time",
        batch=flag("--batch", "Release all jobs at 0."),
        rebase=option(NO_VALUE, "Make the first arrival time 0, as for traces.", kind=bool),
        tick=option("S", "The length of a tick; 1 s by default."),
        time_zone=option("ZONE", "Of timestamps without one, as in Europe/Berlin."),
    ),
    **panel(
        "What traces lack",
        share_gpus=flag("--share-gpus", "Keep fractions of a GPU."),
        slowdown=option("F|LOW..HIGH", "Extra run time per 100 ns."),
        max_latency=option("NS", "Each job's latency limit."),
        bandwidth=option("KIND=RATE", "Gb/s a unit, as in memory=1.25.", kind=list[str]),
        traffic=option("RATE|LOW..HIGH", "Gb/s between a gang's workers."),
        cross_rack_slowdown=option("F|LOW..HIGH", "A gang's extra time on several racks."),
        share_hosts=flag("--share-hosts", "Let a gang's workers share hosts."),
    ),
)


@app.command()
@passes_on(
    **panel(
        _READING,
        column=option("FIELD=TITLE", "The column that holds a field.", kind=list[str]),
        unit=option("FIELD=UNIT", "A bare number's unit, or a factor.", kind=list[str]),
        amounts=option("each|total", "For each worker, or for all together."),
        sheet=option("NAME", "The workbook's sheet."),
        header_row=integer("The row with the titles; 0 for none."),
        delimiter=option("CHAR", "What separates cells; tab for a tab."),
        decimal=option("comma|point", "The decimal mark."),
        date_order=_DATE_ORDER,
        encoding=option("NAME", "The text encoding, such as shift_jis."),
    ),
    **_SHARED,
)
def table(file: Path = argument("JOBS.csv", "The table, as .csv, .tsv or .xlsx."), **options: Any) -> None:
    """A table with one job a row: name, work, cpu, memory, release and so on.

    Example:
    ddcopt import table jobs.csv --datacenter site.toml --out jobs.json
    """
    columns = pairs("--column", options.pop("column"))
    units = pairs("--unit", options.pop("unit"))
    _import(ddcopt.import_table, file, columns=columns, units=units, **options)


@app.command()
@passes_on(
    **panel(
        _READING,
        fields=option("NAME,...", "The columns of a dump without a header."),
        keep_fields=_KEEP_FIELDS,
        date_order=_DATE_ORDER,
    ),
    **_SHARED,
)
def slurm(file: Path = argument("SACCT.txt", "The dump, which may be gzipped."), **options: Any) -> None:
    """A Slurm cluster's jobs, from `sacct -P`.

    Make the dump by this command, on one line. Import it with
    --window FROM..UNTIL, since sacct adds older jobs.

    TZ=UTC SLURM_TIME_FORMAT=%s sacct -aXDP --noconvert -S FROM -E UNTIL
    -o JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES,Partition

    Example:
    ddcopt import slurm log --window 2024-03-01.. --datacenter cxl --out j.json
    """
    _import(ddcopt.import_slurm, file, **options)


@app.command()
@passes_on(keep_fields=_KEEP_FIELDS, **_SHARED | {"datacenter": _OPTIONAL_DATACENTER})
def swf(file: Path = argument("LOG.swf", "The log, which may be gzipped."), **options: Any) -> None:
    """A log in the Standard Workload Format, by default on the machine that its header describes.

    Example:
    ddcopt import swf log.swf --window 2d..3d --out jobs.json
    """
    _import(ddcopt.import_swf, file, **options)


@app.command()
@passes_on(
    **panel(
        _READING,
        nodes=option("NODES.csv", "Build the trace's own servers instead.", kind=Path),
        servers=integer("Use only N of the nodes."),
        rack_size=integer("Nodes in a rack; 16 by default."),
        pooled=flag("--pooled", "Pool the nodes' memory and GPUs by rack."),
    ),
    **_SHARED | {"datacenter": _OPTIONAL_DATACENTER},
)
def alibaba(file: Path = argument("PODS.csv", "The trace's list of pods."), **options: Any) -> None:
    """The pods of Alibaba's GPU cluster trace of 2023.

    Example:
    ddcopt import alibaba pods.csv --nodes nodes.csv --jobs 100 --out jobs.json
    """
    _import(ddcopt.import_alibaba, file, **options)


@app.command()
@passes_on(**_SHARED)
def azure(file: Path = argument("vmtable.csv", "The table, which may be gzipped."), **options: Any) -> None:
    """The VMs of the Azure Public Dataset, V1 or V2.

    Example:
    ddcopt import azure vmtable.csv --datacenter risa --jobs 500 --out jobs.json
    """
    _import(ddcopt.import_azure, file, **options)


def _import(read: Callable[..., Any], file: Path, datacenter: str | None, out: Path, **options: Any) -> None:
    """Call an importer, save its instance, and print its account of what it dropped or assumed."""
    from ddcopt.importers.account import headline, report_lines
    from ddcopt.importers.assembly import RowsDropped

    require_writable(out, inputs=[file, datacenter, options.get("nodes")])
    bandwidth = pairs("--bandwidth", options.pop("bandwidth"))
    with warnings.catch_warnings(action="ignore", category=RowsDropped):  # the whole account follows
        instance = read(file, datacenter, bandwidth=bandwidth, **options)
    instance.write(out)
    record = instance.meta["import"]
    say(headline(record), *(f"  {line}" for line in report_lines(record)), f"wrote {out}")


@app.command()
def psplib(file: Path = argument("FILE.sm|.rcp", "The project."), out: Path = _OUT) -> None:
    """A single-mode project scheduling instance, in the format of PSPLIB or Patterson.

    Example:
    ddcopt import psplib j301_1.sm --out project.json
    """
    require_writable(out, inputs=[file])
    instance = ddcopt.formats.read_psplib(file)
    instance.write(out)
    say(f"wrote {out}: {len(instance.jobs)} jobs on {len(instance.datacenter.pools)} pools")


@app.command()
def solution(
    instance: str = INSTANCE,
    model: Path = argument("MODEL.mps|.lp", "The file from `ddcopt export`."),
    file: Path = argument("SOLUTION", "What the solver wrote."),
    out: Path | None = option("RESULT.json", "Where to save the result."),
) -> None:
    """Another solver's solution of an exported model, as a checked result.

    Example:
    ddcopt import solution cxl-small model.mps model.sol --out result.json
    """
    from ddcopt.formats.json_document import ResultWriter

    require_writable(out, inputs=[instance, model, file])
    result = ddcopt.import_solution(instance, model, file)
    show_result(result, saved=bool(out))
    if out:
        save(ResultWriter().write, result, out)
