"""`ddcopt import`."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import ddcopt
from ddcopt.cli.commands.solve import show_result
from ddcopt.cli.import_options import pairs, panel_option, with_import_options
from ddcopt.cli.options import InstanceArgument
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say

Out = Annotated[Path, typer.Option(metavar="INSTANCE.json", help="Where to save the instance.")]
_DATACENTER = typer.Option(
    metavar="PRESET|FILE", help="A preset such as cxl or cxl:racks=1, a TOML file, or an instance."
)


def register(app: typer.Typer) -> None:
    """Add the `import` commands to the program."""
    group = typer.Typer(
        no_args_is_help=True,
        help="Make an instance from a table, a log or a trace, or a result from a solution.",
    )
    for command in (table, slurm, swf, alibaba, azure):
        group.command()(with_import_options(command))
    group.command()(psplib)
    group.command()(solution)
    app.add_typer(group, name="import")


_reading = partial(panel_option, "Reading the file")


def table(
    file: Annotated[Path, typer.Argument(metavar="JOBS.csv|.tsv|.xlsx")],
    datacenter: Annotated[str, _DATACENTER],
    out: Out,
    column: Annotated[list[str] | None, _reading("FIELD=TITLE", "The column that holds a field.")] = None,
    unit: Annotated[list[str] | None, _reading("FIELD=UNIT", "A bare number's unit, or a factor.")] = None,
    sheet: Annotated[str | None, _reading("NAME", "The workbook's sheet.")] = None,
    header_row: Annotated[int | None, _reading("N", "The row with the titles; 0 for none.")] = None,
    delimiter: Annotated[str | None, _reading("CHAR", "What separates cells; tab for a tab.")] = None,
    decimal: Annotated[str | None, _reading("comma|point", "The decimal mark.")] = None,
    date_order: Annotated[str | None, _reading("dmy|mdy|ymd", "How to read 01/02/2024.")] = None,
    encoding: Annotated[str | None, _reading("NAME", "The text encoding, such as shift_jis.")] = None,
    **options: Any,
) -> None:
    """A table with one job a row: name, work, cpu, memory, release and so on."""
    require_writable(out, inputs=[file, datacenter])
    options |= {"columns": pairs("--column", column), "units": pairs("--unit", unit), "sheet": sheet}
    options |= {
        "header_row": header_row,
        "delimiter": delimiter,
        "decimal": decimal,
        "date_order": date_order,
    }
    _save(lambda: ddcopt.import_table(file, datacenter, encoding=encoding, **options), out)


def slurm(
    file: Annotated[Path, typer.Argument(metavar="SACCT.txt[.gz]")],
    datacenter: Annotated[str, _DATACENTER],
    out: Out,
    fields: Annotated[str | None, _reading("NAME,...", "The columns of a dump without a header.")] = None,
    keep_fields: Annotated[str | None, _reading("NAME,...", "Columns to keep, such as User.")] = None,
    date_order: Annotated[str | None, _reading("dmy|mdy|ymd", "How to read 01/02/2024.")] = None,
    **options: Any,
) -> None:
    """A Slurm cluster's jobs, from `sacct -P`.

    Make the dump as follows, and import it with --window FROM..UNTIL, since sacct adds older jobs.

    TZ=UTC SLURM_TIME_FORMAT=%s sacct -aXDP --noconvert -S FROM -E UNTIL
    -o JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES
    """
    require_writable(out, inputs=[file, datacenter])
    options |= {"fields": fields, "keep_fields": keep_fields, "date_order": date_order}
    _save(lambda: ddcopt.import_slurm(file, datacenter, **options), out)


def swf(
    file: Annotated[Path, typer.Argument(metavar="LOG.swf[.gz]")],
    out: Out,
    datacenter: Annotated[str | None, _DATACENTER] = None,
    keep_fields: Annotated[str | None, _reading("NAME,...", "Fields to keep, such as user.")] = None,
    **options: Any,
) -> None:
    """A log in the Standard Workload Format, by default on the machine that its header describes."""
    require_writable(out, inputs=filter(None, [file, datacenter]))
    _save(lambda: ddcopt.import_swf(file, datacenter, keep_fields=keep_fields, **options), out)


def alibaba(
    file: Annotated[Path, typer.Argument(metavar="PODS.csv")],
    out: Out,
    datacenter: Annotated[str | None, _DATACENTER] = None,
    nodes: Annotated[Path | None, _reading("NODES.csv", "Build the trace's own servers instead.")] = None,
    servers: Annotated[int | None, _reading("N", "Use only N of the nodes.")] = None,
    rack_size: Annotated[int | None, _reading("N", "Nodes in a rack; 16 by default.")] = None,
    pooled: Annotated[bool, _reading(None, "Pool the nodes' memory and GPUs by rack.", "--pooled")] = False,
    **options: Any,
) -> None:
    """The pods of Alibaba's GPU cluster trace of 2023."""
    require_writable(out, inputs=filter(None, [file, datacenter, nodes]))
    options |= {"nodes": nodes, "servers": servers, "rack_size": rack_size, "pooled": pooled}
    _save(lambda: ddcopt.import_alibaba(file, datacenter, **options), out)


def azure(
    file: Annotated[Path, typer.Argument(metavar="vmtable.csv[.gz]")],
    datacenter: Annotated[str, _DATACENTER],
    out: Out,
    **options: Any,
) -> None:
    """The VMs of the Azure Public Dataset, V1 or V2."""
    require_writable(out, inputs=[file, datacenter])
    _save(lambda: ddcopt.import_azure(file, datacenter, **options), out)


def psplib(file: Annotated[Path, typer.Argument(metavar="FILE.sm|.rcp")], out: Out) -> None:
    """A single-mode project scheduling instance, in the format of PSPLIB or Patterson."""
    require_writable(out, inputs=[file])
    instance = ddcopt.formats.read_psplib(file)
    instance.write(out)
    say(f"wrote {out}: {len(instance.jobs)} jobs on {len(instance.datacenter.pools)} pools")


def solution(
    instance: InstanceArgument,
    model: Annotated[Path, typer.Argument(metavar="MODEL.mps|.lp", help="The file from `ddcopt export`.")],
    file: Annotated[Path, typer.Argument(metavar="SOLUTION", help="What the solver wrote.")],
    out: Annotated[Path | None, typer.Option(metavar="RESULT.json", help="Where to save the result.")] = None,
) -> None:
    """Another solver's solution of an exported model, as a checked result."""
    from ddcopt.formats.result_json import ResultWriter

    require_writable(out, inputs=[instance, model, file])
    result = ddcopt.import_solution(instance, model, file)
    show_result(result, saved=out is not None)
    if out is not None:
        ResultWriter().write(result, out)
        say(f"wrote {out}")


def _save(read: Callable[[], "ddcopt.Instance"], out: Path) -> None:
    from ddcopt.importers.account import headline, report_lines
    from ddcopt.importers.assembly import RowsDropped

    with warnings.catch_warnings(action="ignore", category=RowsDropped):  # the whole account follows
        instance = read()
    instance.write(out)
    record = instance.meta["import"]
    say(headline(record))
    for line in report_lines(record):
        say(f"  {line}")
    say(f"wrote {out}")
