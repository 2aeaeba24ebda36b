"""The raw vmtable.csv of the Azure Public Dataset, V1 and V2, streamed row by row."""

import csv
import io
import os
import reprlib
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import Unpack

from frozendict import frozendict

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.quantities import split_quantity
from ddcopt.formats.reading import opened, within_memory
from ddcopt.importers.account import Account, Action
from ddcopt.importers.assembly import Assembly, Needs, Row, Seconds, too_many_jobs
from ddcopt.importers.cells import totals_fault
from ddcopt.importers.options import ImportOptions, Settings
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_TABLE_ROWS, MAX_TIME, MAX_TRACE_BYTES

_WIDTH = 11
_ID, _CREATED, _DELETED, _CORES, _MEMORY = 0, 3, 4, 9, 10
_TITLES = {_CREATED: "created", _DELETED: "deleted", _CORES: "cores", _MEMORY: "memory"}
_LONGEST_LINE = 2**16
_TITLE_LINES = 20
# Both readings are those of the notebook that Azure publishes with the trace.
_OPEN_BUCKETS = {(_CORES, ">24"): 30, (_MEMORY, ">64"): 70}
_SHORTEST_LIFE = 300
_LENGTHENED: tuple[Action, str] = (
    "adjusted",
    "VMs that live under 300 s, the trace's resolution, given 300 s",
)


def import_azure(
    vmtable: PathLike, datacenter: DatacenterSource, **options: Unpack[ImportOptions]
) -> Instance:
    """An instance with one job for each VM. `meta["import"]` says what was dropped or assumed.

    The file may be gzipped. Only the VMs that `window`, `jobs` or `sample` select are held in memory.
    """
    settings = Settings(options)
    account = Account(str(vmtable), settings.skip_bad_rows)
    assembly = Assembly("azure", account, settings, load_datacenter(datacenter))
    account.state("assumed", "a VM is released when created, and works until deleted or the trace ends")
    account.state("unused", "the columns for subscription, deployment, CPU use and category")
    if not (settings.window or settings.jobs or settings.sample or settings.max_duration is not None):
        _refuse_too_many_rows(vmtable)
    with within_memory(vmtable):
        return assembly.instance(assembly.select(_rows(vmtable, assembly)))


def _refuse_too_many_rows(path: PathLike) -> None:
    """Both published files are past the limit. Counting lines says so without holding two million VMs."""
    if not os.path.isfile(path):
        return  # a pipe can be read only once
    lines = 0
    with opened(path) as file:
        while (chunk := file.read(2**20)) and (breaks := chunk.count(b"\n")):
            if (lines := lines + breaks) > MAX_TABLE_ROWS:
                raise too_many_jobs(path)


def _rows(path: PathLike, assembly: Assembly) -> Iterator[Row]:
    account = assembly.account
    for number, cells in _records(path, account):
        account.rows += 1
        if len(cells) < _WIDTH or any(cell.strip() for cell in cells[_WIDTH:]):
            account.reject([f"row {number}: has {len(cells)} cells, and a row of vmtable.csv has {_WIDTH}"])
            continue
        try:
            created = _time(cells, _CREATED)
            if created is not None and not assembly.in_window(created):
                continue
            deleted = _time(cells, _DELETED)
            needs, changes = _needs(cells[_CORES].strip(), cells[_MEMORY].strip())
        except ValueError as error:
            account.reject([f"row {number}, {error}"])
            continue
        if not (name := cells[_ID].strip()):
            account.reject([f"row {number}, column 1 (id): is empty"])
        elif fault := totals_fault(number, name):
            account.reject([fault])
        elif created is None or deleted is None:
            account.count("dropped", f"rows with no {'start' if created is None else 'end'}", f"row {number}")
        elif deleted < created:
            account.count("dropped", "rows that end before they start", f"row {number}")
        elif deleted - created < _SHORTEST_LIFE:
            yield Row(number, name, created, _SHORTEST_LIFE, needs, changes=(*changes, _LENGTHENED))
        else:
            yield Row(number, name, created, deleted - created, needs, changes=changes)


def _records(path: PathLike, account: Account) -> Iterator[tuple[int, list[str]]]:
    """The rows from the first VM on. The raw file has no header, but a copy with one is read too."""
    lines = _lines(path)
    top = list(islice(lines, _TITLE_LINES))
    # The comma comes last, and loses a tie: decimal commas can make a row look split by it.
    delimiter = max(";\t|,", key=lambda mark: sum(line.count(mark) >= _WIDTH - 1 for line in top))
    begun, number = False, 0
    try:
        for number, cells in enumerate(csv.reader(chain(top, lines), delimiter=delimiter, strict=True), 1):
            if not (cells and (cells[0].strip() or "".join(cells).strip())):
                continue
            begun = begun or (
                len(cells) >= _WIDTH and any(cells[at].strip()[-1:].isdigit() for at in _TITLES)
            )
            if begun:
                yield number, cells
            elif number <= _TITLE_LINES:
                _check_header(path, cells)
                account.count("unused", "rows above the first VM", delimiter.join(cells)[:60])
            else:
                break
    except csv.Error as error:
        raise InputError(f"{path}: row {number + 1}: a quotation mark is out of place ({error})") from None
    if not begun:
        raise InputError(
            f"{path}: is not Azure's vmtable.csv, whose rows have {_WIDTH} cells with times in the "
            "fourth and fifth; `ddcopt import table` reads other tables of jobs"
        )


def _check_header(path: PathLike, cells: list[str]) -> None:
    """Columns are taken by position, so a header must not say otherwise."""
    stems = {
        _CREATED: ("creat", "start"),
        _DELETED: ("delet", "end"),
        _CORES: ("core", "cpu"),
        _MEMORY: ("mem",),
    }
    if sum(bool(cell.strip()) for cell in cells) < _WIDTH:
        return
    for at, words in stems.items():
        if not any(word in cells[at].lower() for word in words):
            raise InputError(
                f"{path}: is not Azure's vmtable.csv: column {at + 1} should be {_TITLES[at]}, not "
                f"{reprlib.repr(cells[at])}; `ddcopt import table` reads other tables of jobs"
            )


def _lines(path: PathLike) -> Iterator[str]:
    with opened(path) as file:
        text, size = io.TextIOWrapper(file, "utf-8-sig", newline=""), 0
        try:
            while line := text.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise InputError(
                        f"{path}: is not Azure's vmtable.csv: a line has over {len(line):,} bytes"
                    )
                if (size := size + len(line)) > MAX_TRACE_BYTES:
                    raise InputError(f"{path}: is larger than the limit of {MAX_TRACE_BYTES:,} bytes")
                yield line
        except UnicodeDecodeError:
            raise InputError(
                f"{path}: is not UTF-8 text, as Azure's vmtable.csv is; save it as UTF-8"
            ) from None


def _time(cells: list[str], position: int) -> Seconds | None:
    text = cells[position]
    if text.isdecimal() and len(text) < 12:
        return int(text)
    # Times are whole seconds, so a mark before three digits groups thousands.
    return _number(text.strip(), position, "." if "," in text else ",") if text.strip() else None


@lru_cache(maxsize=1024)
def _needs(cores: str, memory: str) -> tuple[Needs, tuple[tuple[Action, str], ...]]:
    demand, changes = {}, list[tuple[Action, str]]()
    for kind, position, text in (("cpu", _CORES, cores), ("memory", _MEMORY, memory)):
        if size := _OPEN_BUCKETS.get((position, text.replace(" ", ""))):
            changes.append(("assumed", f"VMs whose {_TITLES[position]} {text} is read as {size}"))
        demand[kind] = Decimal(size) if size else _number(text, position, "," if "," in text else ".")
    return Needs(frozendict(demand)), tuple(changes)


def _number(text: str, position: int, mark: str) -> Decimal:
    try:
        number, unit = split_quantity(text, lambda: mark)
        if unit or abs(number) > MAX_TIME:
            raise ValueError
    except ValueError:
        cause = f"{reprlib.repr(text)} is not a number up to {MAX_TIME:,}" if text else "is empty"
        raise ValueError(f"column {position + 1} ({_TITLES[position]}): {cause}") from None
    return number
