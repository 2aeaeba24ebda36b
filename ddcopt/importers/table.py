"""A table of jobs: CSV, TSV, a workbook or a DataFrame."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from frozendict import frozendict

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import within_memory
from ddcopt.importers.account import Account, Action
from ddcopt.importers.assembly import Assembly, Needs, Row
from ddcopt.importers.cells import Cells, words_in
from ddcopt.importers.columns import Column, JobColumns, listed, short
from ddcopt.importers.grid import Grid, read_grid
from ddcopt.importers.options import ImportOptions, Settings
from ddcopt.problem.instance import Instance
from ddcopt.problem.topology import in_kind_order

if TYPE_CHECKING:
    import pandas as pd


def import_table(
    table: "PathLike | pd.DataFrame",
    datacenter: DatacenterSource,
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    **options: Unpack[ImportOptions],
) -> Instance:
    """An instance with one job for each row. `meta["import"]` says what was dropped, assumed or rounded.

    Args:
        table: a .csv, .tsv or .xlsx file, or a DataFrame.
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`.
        columns: by job field, the title of its column, as in {"work": "duration_s"}.
        units: by job field, the unit of bare numbers, as in {"memory": "MiB"}.
        sheet, delimiter, decimal, date_order, header_row, encoding: settle what a file leaves open.
        options: those of every importer, such as `jobs`, `window` and `tick`.
    """
    if not isinstance(table, str | os.PathLike) and not hasattr(table, "itertuples"):
        raise InputError(f"the table must be a file's path or a DataFrame, not a {type(table).__name__}")
    settings, site = Settings(options), load_datacenter(datacenter)
    account = Account("DataFrame" if hasattr(table, "itertuples") else str(table), settings.skip_bad_rows)
    kinds = {pool.kind for pool in site.pools}
    finder = JobColumns(kinds, columns or {}, units or {})
    with within_memory(account.source):
        grid = read_grid(
            table,
            finder.recognise,
            account,
            sheet=sheet,
            delimiter=delimiter,
            header_row=header_row,
            encoding=encoding,
        )
        found = _usable(finder.find(grid.header, account), grid, account)
        _list_unused(grid, found, finder, account)
        assembly = Assembly("table", account, settings, site)
        assembly.is_trace = "start" in found
        assembly.record["columns"] = {short(field): column.title for field, column in found.items()}
        reader = _Reader(Cells(grid, found, account, decimal, date_order), assembly)
        kept = reader.with_predecessors(assembly.select(reader.rows()))
        assembly.clock = reader.cells.clock or "numbers"
        for kind in _kinds_in(found, "demand"):
            if account.unfit and kind not in (*kinds, "memory"):
                account.state(
                    "assumed", f"the data centre has no {kind} pool; --column {kind}= ignores {kind}"
                )
        return assembly.instance(kept)


def _usable(found: dict[str, Column], grid: Grid, account: Account) -> dict[str, Column]:
    if "work" in found:
        found.pop("end", None)
        if "release" in found:
            found.pop("start", None)
    elif not {"start", "end"} <= found.keys():
        raise InputError(
            f"{account.source}: no column holds the work; name one with --column work=TITLE, or two with "
            f"--column start=TITLE --column end=TITLE\n{listed(grid.header)}"
        )
    if "start" in found and "release" not in found:
        account.state("assumed", "a job is released when it started")
    if "name" not in found:
        account.state("assumed", "no column holds names, so the jobs are j1, j2, ... in the table's order")
    if not any(field.startswith("demand.") for field in found):
        account.state("assumed", "NO COLUMN HOLDS A DEMAND, so no job ever waits; see --column cpu=TITLE")
    return found


def _kinds_in(columns: Mapping[str, Column], group: str) -> list[str]:
    return [field.partition(".")[2] for field in columns if field.startswith(group + ".")]


def _list_unused(grid: Grid, found: dict[str, Column], finder: JobColumns, account: Account) -> None:
    used = {column.position for column in found.values()}
    unused = [
        repr(title[:60]) + finder.hint_for(title, found)
        for position, title in enumerate(grid.header)
        if title and position not in used
    ]
    untitled = {at for at, title in enumerate(grid.header) if not title} - used
    if untitled or not grid.delimiter:
        filled = {
            at
            for _, cells in grid.rows()
            for at in (*untitled, *range(len(grid.header), len(cells)))
            if at < len(cells) and cells[at] != ""
        }
        unused += [f"#{position + 1} (no title)" for position in sorted(filled)]
    if unused:
        account.state("unused", f"the column{'s' * (len(unused) > 1)} {', '.join(unused)}")


class _Reader:
    def __init__(self, cells: Cells, assembly: Assembly) -> None:
        self.cells, self.assembly, self.account = cells, assembly, assembly.account
        self.row_of_name: dict[str, int] = {}
        self.waiting: dict[int, Any] = {}  # by row, the cell that names its predecessors
        self.labels = {label for pool in assembly.datacenter.pools for label in pool.labels}
        self.by_kind = {
            group: [(f"{group}.{kind}", kind) for kind in in_kind_order(_kinds_in(cells.columns, group))]
            for group in ("demand", "bandwidth", "requires")
        }
        self.empty: dict[str, tuple[Action, str]] = {
            field: ("assumed", f"jobs whose empty {short(field)} cell means {meaning}")
            for field in cells.columns
            for meaning in ["time 0" if field == "release" else "none"]
            if field.startswith("demand.") or field == "release"
        }

    def rows(self) -> Iterator[Row]:
        account = self.account
        for number, values in self.cells.rows(required=("name", "work")):
            name = str(values.get("name", f"j{account.rows}"))
            if fault := self._name_fault(name, number):
                account.reject([f"row {number}, column {self.cells.columns['name'].title!r}: {fault}"])
                continue
            release = values.get("release", values.get("start"))
            if not self.assembly.in_window(release):
                continue
            work = values["work"] if "work" in values else run_time(values, name, account)
            if work is None:
                continue
            if "after" in values:
                self.waiting[number] = values["after"]
            changes = tuple(change for field, change in self.empty.items() if field not in values)
            if not work and "work" not in values:
                changes = (*changes, NO_RUN_TIME)
            if "release" not in values and "start" in values and "release" in self.empty:
                changes = (*(c for c in changes if c != self.empty["release"]), _RELEASED_AT_START)
            sensitivity, due = values.get("sensitivity"), values.get("due")
            needs, estimate = self._needs(values), values.get("estimate")
            yield Row(number, name, release, work, needs, sensitivity, due, (), changes, estimate)

    def _name_fault(self, name: str, number: int) -> str | None:
        if (first := self.row_of_name.setdefault(name, number)) != number:
            return f"{name!r} is also the name in row {first}; --column name= numbers the jobs instead"
        return None

    def _needs(self, values: dict[str, Any]) -> Needs:
        demand, bandwidth, requires = (
            {kind: values[field] for field, kind in fields if field in values}
            for fields in self.by_kind.values()
        )
        labels = {kind: words for kind, cell in requires.items() if (words := words_in(cell, self.labels))}
        return Needs(
            frozendict(demand),
            frozendict(bandwidth),
            frozendict(labels),
            values.get("max_latency"),
            values.get("hot_share"),
            values.get("hot_access"),
        )

    def with_predecessors(self, kept: list[Row]) -> list[Row]:
        """Only now are all names known, which tells the list `a b` from the name `a b`."""
        faults: list[str] = []
        for position, row in enumerate(kept):
            if row.number not in self.waiting:
                continue
            after = words_in(self.waiting[row.number], self.row_of_name)
            kept[position] = row._replace(after=after)
            for name in after:
                if name not in self.row_of_name and not self.account.skip_bad_rows:
                    hint = did_you_mean(name, self.row_of_name) if len(faults) < 3 else ""
                    title = self.cells.columns["after"].title
                    faults.append(f"row {row.number}, column {title!r}: no job is named {name!r}{hint}")
        if faults:
            self.account.reject(faults)
            self.account.raise_faults()
        return kept


NO_RUN_TIME: tuple[Action, str] = ("assumed", "jobs that end when they start, kept with no work")
_RELEASED_AT_START: tuple[Action, str] = ("assumed", "jobs without a release, released when they started")


def run_time(values: Mapping[str, Any], name: str, account: Account) -> Any:
    """The end less the start; None for a row that has no such time, which is counted as dropped."""
    start, end = values.get("start"), values.get("end")
    if start is None:
        account.count("dropped", "rows with no start", name)
    elif end is None:
        account.count("dropped", "rows with no end", name)
    elif end < start:
        account.count("dropped", "rows that end before they start", name)
    else:
        return end - start
    return None
