"""A table of jobs: CSV, TSV, a workbook or a DataFrame."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import Account, Note
from ddcopt.importers.assembly import InstanceBuilder
from ddcopt.importers.cells import CellReader, split_list
from ddcopt.importers.columns import Column, ColumnFinder, list_titles, short_name
from ddcopt.importers.log_detection import naming_log_importers, refuse_misread_sacct
from ddcopt.importers.options import ImportOptions
from ddcopt.importers.raw_table import RawTable, read_table
from ddcopt.importers.records import (
    NO_RUN_TIME,
    JobRecord,
    Requirements,
    Seconds,
    estimate_unlimited_jobs,
    run_time,
)
from ddcopt.importers.row_times import RowTimes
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
    units: Mapping[str, str | float] | None = None,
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
        units: by job field, the unit of bare numbers or their factor, as in {"memory": "MiB", "cpu": 0.01}.
        sheet, delimiter, decimal, date_order, header_row, encoding: settle what a file leaves open.
        options: those of every importer, such as `jobs`, `window` and `tick`.
    """
    if not isinstance(table, str | os.PathLike) and not hasattr(table, "itertuples"):
        raise InputError(f"the table must be a file's path or a DataFrame, not a {type(table).__name__}")
    builder = InstanceBuilder("table", "DataFrame" if hasattr(table, "itertuples") else table, options)
    builder.ignore_option = "--column {}="
    account = builder.account
    site = builder.load_datacenter(datacenter)
    finder = ColumnFinder({pool.kind for pool in site.pools}, columns or {}, units or {})
    with input_errors(account.source):
        raw = read_table(table, finder.count_titles, account, sheet, delimiter, header_row, encoding)
        with naming_log_importers(raw, account.source):
            found = _usable(finder.find(raw.header, account), raw, account)
            refuse_misread_sacct(raw, found, bool(columns), account.source)
            _list_unused(raw, found, finder, account)
            builder.is_trace = "start" in found and not {"work", "release"} <= found.keys()
            builder.meta["columns"] = {short_name(field): column.title for field, column in found.items()}
            cells = CellReader(raw, found, account, decimal, date_order, builder.settings.time_zone)
            builder.has_names = "name" in found
            without_cores = finder.mapped.get("demand.cpu") == ""
            reader = _JobReader(cells, builder, site, without_cores)
            kept = builder.select(reader.records(), site)
            if kept and not reader.has_demand and not without_cores:
                raise InputError(
                    f"{account.source}: no column holds a demand, so no job would ever wait; name one, as in "
                    f"--column cpu=TITLE, or allow that with --column cpu=\n{list_titles(raw.header)}"
                )
        if reader.estimates:
            estimate_unlimited_jobs(kept, reader.estimates, account)
        builder.predecessors = reader.predecessors(kept)
        builder.clock = reader.cells.clock or "numbers"
        if builder.clock == "timestamps":
            account.state("assumed", "the clocks never change; --time-zone allows for daylight saving time")
        return builder.build(kept, site)


def _usable(found: dict[str, Column], raw: RawTable, account: Account) -> dict[str, Column]:
    if "start" not in found:
        found.pop("end", None)
    if "work" not in found and "end" not in found:
        raise InputError(
            f"{account.source}: no column holds the work; name one with --column work=TITLE, or two with "
            f"--column start=TITLE --column end=TITLE\n{list_titles(raw.header)}"
        )
    if "start" in found and "release" not in found:
        account.state("assumed", "a job is released when it started")
    if raw.has_header and raw.header_row and not raw.known_titles:
        account.state(
            "assumed", f"row {raw.header_row} is the header; --header-row 0 says that there is none"
        )
    if "name" not in found:
        account.state("assumed", "no column holds names, so the jobs are j1, j2, ... in the table's order")
    # The first time that is read sets the table's clock, so the release goes first.
    return dict(sorted(found.items(), key=lambda item: item[0] in ("start", "end")))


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

    def __init__(
        self, cells: CellReader, builder: InstanceBuilder, site: Datacenter, without_cores: bool
    ) -> None:
        self.cells = cells
        self.builder = builder
        self.account = builder.account
        self.times = RowTimes(cells)
        self.has_demand = False  # in any row so far
        self.estimates: set[Seconds] = set()
        self.row_of_name: dict[str, int] = {}
        self.names: set[str] = set()  # those of bad rows too
        self.after_cells: dict[str, Any] = {}  # by job name
        self.labels = {label for pool in site.pools for label in pool.labels}
        self.kinds = {group: in_kind_order(_kinds_in(cells.columns, group)) for group in _KIND_GROUPS}
        # A server's own GPUs serve only the jobs on its cores, so a job with GPUs needs some.
        has_hosts = any(pool.kind == "cpu" for pool in site.pools)
        self.assumes_cores = has_hosts and not without_cores and "accelerator" in self.kinds["demand"]
        if self.assumes_cores:
            self.kinds["demand"] = in_kind_order({"cpu", *self.kinds["demand"]})

    def records(self) -> Iterator[JobRecord]:
        ranks = {} if self.builder.has_names else self.cells.ranks()
        for row, name, values in self._uniquely_named_rows():
            never_started = "start" in self.times.remove_placeholders(values)
            self.times.settle_repeated_hour(values)
            release = values.get("release", values.get("start"))
            if not self.builder.in_window(release):
                continue
            if never_started:
                self.account.count("dropped", "jobs that never started, with a start of 0 among dates", name)
            elif fault := self.times.disagreement(values):
                self.account.reject(f"row {row}: {fault}")
            elif (work := self._work(name, values)) is not None:
                times: Any = {field: values.get(field) for field in ("sensitivity", "due", "estimate")}
                notes = self._assume_cores(values) + self._notes(values, work)
                requirements = self._requirements(values)
                yield JobRecord(
                    row, name, release, work, requirements, notes, rank=ranks.get(row, 0), **times
                )

    def _uniquely_named_rows(self) -> Iterator[tuple[int, str, dict[str, Any]]]:
        columns = self.cells.columns
        # Beside the work and the release, the start and the end serve only as a check.
        checks = ("end", "start") if "release" in columns else ("end",)
        rows = self.cells.rows(("name", "work"), self._note_job, checks if "work" in columns else ())
        if self.account.skip_bad_rows and "name" in columns:
            # Which row keeps a repeated name must not depend on the order of rows.
            rows = iter(sorted(rows, key=lambda item: (item[1].get("release", 0), repr(item[1]))))
        for row, values in rows:
            name = self._note_job(values)
            if any(values.get(f"demand.{kind}") for kind in self.kinds["demand"]):
                self.has_demand = True
            if "estimate" in values:
                self.estimates.add(values["estimate"])
            if self.row_of_name.setdefault(name, row) == row:
                yield row, name, values
            else:
                self.account.reject(
                    f"row {row}, column {columns['name'].title!r}: {name!r} is also the name in "
                    f"row {self.row_of_name[name]}; --column name= numbers the jobs instead"
                )

    def _work(self, name: str, values: dict[str, Any]) -> Seconds | None:
        work: Seconds | None = values.get("work")
        return run_time(values.get("start"), values.get("end"), name, self.account) if work is None else work

    def _assume_cores(self, values: dict[str, Any]) -> tuple[Note, ...]:
        """Give a row that states accelerators and no cores one core for each, and at least one."""
        if not self.assumes_cores or "demand.cpu" in values or "demand.accelerator" not in values:
            return ()
        values["demand.cpu"] = max(1, math.ceil(values["demand.accelerator"]))
        return (("assumed", "jobs that state no cores, given one for each accelerator and at least one"),)

    def _note_job(self, values: dict[str, Any]) -> str:
        """The job's name. Its predecessors are noted too, as others inherit them if it is dropped."""
        name = str(values.get("name", f"j{self.account.rows}"))
        self.names.add(name)
        if "after" in values:
            self.after_cells.setdefault(name, values["after"])
        return name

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
        def by_kind(group: str) -> tuple[tuple[str, Any], ...]:
            kinds = [kind for kind in self.kinds[group] if f"{group}.{kind}" in values]
            return tuple((kind, values[f"{group}.{kind}"]) for kind in kinds)

        labels = {kind: split_list(cell, self.labels) for kind, cell in by_kind("requires")}
        requires = tuple((kind, words) for kind, words in labels.items() if words)
        others = map(values.get, ("max_latency", "hot_share", "hot_access"))
        return Requirements(by_kind("demand"), by_kind("bandwidth"), requires, *others)

    def predecessors(self, kept: list[JobRecord]) -> dict[str, tuple[str, ...]]:
        """By job name, those in its `after` cell. Only all names tell the list `a b` from the name `a b`."""
        predecessors = {name: split_list(cell, self.names) for name, cell in self.after_cells.items()}
        faults: list[str] = []
        for record in kept:
            for name in predecessors.get(record.name, ()):
                if name not in self.names and not self.account.skip_bad_rows:
                    hint = did_you_mean(name, self.row_of_name) if len(faults) < 3 else ""
                    title = self.cells.columns["after"].title
                    faults.append(f"row {record.row}, column {title!r}: no job is named {name!r}{hint}")
        if faults:
            self.account.reject(*faults)
            self.account.raise_faults()
        return predecessors
