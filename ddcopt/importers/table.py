"""A table of jobs: CSV, TSV, a workbook or a DataFrame."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from frozendict import frozendict

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import Account, Note
from ddcopt.importers.assembly import InstanceBuilder
from ddcopt.importers.cells import CellReader, split_list
from ddcopt.importers.columns import Column, ColumnFinder, list_titles, short_name
from ddcopt.importers.options import ImportOptions
from ddcopt.importers.raw_table import RawTable, read_table
from ddcopt.importers.records import NO_RUN_TIME, JobRecord, Requirements, Seconds, run_time
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance
from ddcopt.problem.topology import in_kind_order

if TYPE_CHECKING:
    import pandas as pd

_KIND_GROUPS = ("demand", "bandwidth", "requires")  # the job fields that have a value for each kind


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
    builder = InstanceBuilder("table", "DataFrame" if hasattr(table, "itertuples") else table, options)
    account, site = builder.account, load_datacenter(datacenter)
    kinds = {pool.kind for pool in site.pools}
    finder = ColumnFinder(kinds, columns or {}, units or {})
    with input_errors(account.source):
        raw = read_table(table, finder.count_titles, account, sheet, delimiter, header_row, encoding)
        found = _usable(finder.find(raw.header, account), raw, account)
        _list_unused(raw, found, finder, account)
        builder.is_trace = "start" in found
        builder.meta["columns"] = {short_name(field): column.title for field, column in found.items()}
        reader = _JobReader(CellReader(raw, found, account, decimal, date_order), builder, site)
        kept = reader.with_predecessors(builder.select(reader.records(), site))
        builder.clock = reader.cells.clock or "numbers"
        for kind in _kinds_in(found, "demand"):
            if account.unfit and kind not in (*kinds, "memory"):
                account.state("assumed", f"the data centre has no {kind} pool; --column {kind}= ignores them")
        return builder.build(kept, site)


def _usable(found: dict[str, Column], raw: RawTable, account: Account) -> dict[str, Column]:
    if "work" in found:
        found.pop("end", None)
        if "release" in found:
            found.pop("start", None)
    elif not {"start", "end"} <= found.keys():
        raise InputError(
            f"{account.source}: no column holds the work; name one with --column work=TITLE, or two with "
            f"--column start=TITLE --column end=TITLE\n{list_titles(raw.header)}"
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


def _list_unused(raw: RawTable, found: dict[str, Column], finder: ColumnFinder, account: Account) -> None:
    used = {column.position for column in found.values()}
    unused = [
        repr(title[:60]) + finder.hint_for(title, found)
        for position, title in enumerate(raw.header)
        if title and position not in used
    ]
    titled = {position for position, title in enumerate(raw.header) if title}
    if len(titled | used) < len(raw.header) or not raw.delimiter:
        filled: set[int] = set()
        for _, cells in raw.rows():
            filled.update(position for position, cell in enumerate(cells) if cell != "")
        unused += [f"#{position + 1} (no title)" for position in sorted(filled - titled - used)]
    account.state_unused_columns(unused)


class _JobReader:
    """Makes a job record of each row's values."""

    def __init__(self, cells: CellReader, builder: InstanceBuilder, site: Datacenter) -> None:
        self.cells, self.builder, self.account = cells, builder, builder.account
        self.row_of_name: dict[str, int] = {}
        self.after_cells: dict[str, Any] = {}  # by job name
        self.labels = {label for pool in site.pools for label in pool.labels}
        self.kinds = {group: in_kind_order(_kinds_in(cells.columns, group)) for group in _KIND_GROUPS}

    def records(self) -> Iterator[JobRecord]:
        account = self.account
        for row, values in self.cells.rows(required=("name", "work")):
            name = str(values.get("name", f"j{account.rows}"))
            if self.row_of_name.setdefault(name, row) != row:
                account.reject(
                    f"row {row}, column {self.cells.columns['name'].title!r}: {name!r} is also the name in "
                    f"row {self.row_of_name[name]}; --column name= numbers the jobs instead"
                )
                continue
            release, work = values.get("release", values.get("start")), values.get("work")
            if not self.builder.in_window(release):
                continue
            if work is None:
                work = run_time(values.get("start"), values.get("end"), name, account)
            if work is None:
                continue
            if "after" in values:
                self.after_cells[name] = values["after"]
            times: Any = {field: values.get(field) for field in ("sensitivity", "due", "estimate")}
            requirements, notes = self._requirements(values), self._notes(values, work)
            yield JobRecord(row, name, release, work, requirements, notes, **times)

    def _notes(self, values: dict[str, Any], work: Seconds) -> tuple[Note, ...]:
        notes: list[Note] = []
        for kind in self.kinds["demand"]:
            if f"demand.{kind}" not in values:
                notes.append(("assumed", f"jobs whose empty {kind} cell means none"))
        if "release" in self.cells.columns and "release" not in values:
            if "start" in values:
                notes.append(("assumed", "jobs without a release, released when they started"))
            else:
                notes.append(("assumed", "jobs whose empty release cell means time 0"))
        if not work and "work" not in values:
            notes.append(NO_RUN_TIME)
        return tuple(notes)

    def _requirements(self, values: dict[str, Any]) -> Requirements:
        def by_kind(group: str) -> dict[str, Any]:
            return {
                kind: values[f"{group}.{kind}"] for kind in self.kinds[group] if f"{group}.{kind}" in values
            }

        labels = {kind: split_list(cell, self.labels) for kind, cell in by_kind("requires").items()}
        requires = {kind: words for kind, words in labels.items() if words}
        mappings = frozendict(by_kind("demand")), frozendict(by_kind("bandwidth")), frozendict(requires)
        return Requirements(*mappings, *map(values.get, ("max_latency", "hot_share", "hot_access")))

    def with_predecessors(self, kept: list[JobRecord]) -> list[JobRecord]:
        """Only now are all names known, which tells the list `a b` from the name `a b`."""
        faults: list[str] = []
        for position, record in enumerate(kept):
            if record.name not in self.after_cells:
                continue
            after = split_list(self.after_cells[record.name], self.row_of_name)
            kept[position] = record._replace(after=after)
            for name in after:
                if name not in self.row_of_name and not self.account.skip_bad_rows:
                    hint = did_you_mean(name, self.row_of_name) if len(faults) < 3 else ""
                    title = self.cells.columns["after"].title
                    faults.append(f"row {record.row}, column {title!r}: no job is named {name!r}{hint}")
        if faults:
            self.account.reject(*faults)
            self.account.raise_faults()
        return kept
