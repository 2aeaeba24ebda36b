"""The raw vmtable.csv of the Azure Public Dataset, V1 and V2, streamed row by row."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import FileFault
from ddcopt.files import PathLike
from ddcopt.formats.quantities import Seconds, split_quantity
from ddcopt.formats.reading import read_lines
from ddcopt.importers.account import Account, JobRecord, Note, Requirements
from ddcopt.importers.assembly import InstanceBuilder, importing
from ddcopt.importers.cells import totals_fault
from ddcopt.importers.raw_table import NumberedRows, find_delimiter, split_lines
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_TIME

_WIDTH = 11  # the cells in a row; the positions of those that are read follow
_ID = 0
_CREATED = 3
_DELETED = 4
_CORES = 9
_MEMORY = 10
_TITLES = {_CREATED: "created", _DELETED: "deleted", _CORES: "cores", _MEMORY: "memory"}
_TITLE_PATTERNS = {_CREATED: "creat|start", _DELETED: "delet|end", _CORES: "core|cpu", _MEMORY: "mem"}
_TITLE_LINES = 20  # the most rows that may stand above the first VM
# Both readings are those of the notebook that Azure publishes with the trace.
_OPEN_BUCKETS = {(_CORES, ">24"): 30, (_MEMORY, ">64"): 70}
_SHORTEST_LIFE = 300


def import_azure(vmtable: PathLike, datacenter: DatacenterSource, **options: Any) -> Instance:
    """An instance with one job for each VM. `meta["import"]` says what was dropped or assumed.

    The file may be gzipped. Only the VMs that `window`, `jobs` or `sample` select are held in memory.
    """
    with importing("azure", vmtable, datacenter, options) as builder:
        builder.account.assume("a VM is released when created, and works until it is deleted")
        builder.account.state("unused", "the columns for subscription, deployment, CPU use and category")
        builder.refuse_too_many_lines(vmtable)  # both published files are past the limit on jobs
        return builder.build(builder.select(_records(vmtable, builder)))


def _records(path: PathLike, builder: InstanceBuilder) -> Iterator[JobRecord]:
    account = builder.account
    for row, cells in _vm_rows(path, account):
        account.rows += 1
        if len(cells) < _WIDTH or any(cell.strip() for cell in cells[_WIDTH:]):
            account.reject(f"row {row}: has {len(cells)} cells, and a row of vmtable.csv has {_WIDTH}")
            continue
        try:
            created = _time(cells, _CREATED)
            if created is not None and not builder.in_window(created):
                continue
            deleted = _time(cells, _DELETED)
            name = cells[_ID].strip()
            requirements, notes = _requirements(cells[_CORES].strip(), cells[_MEMORY].strip())
        except ValueError as error:
            account.reject(f"row {row}, {error}")
            continue
        fault = totals_fault(row, name) if name else f"row {row}, column 1 (id): is empty"
        if fault:
            account.reject(fault)
        elif (life := account.run_time(created, deleted, f"row {row}")) is not None:
            if life < _SHORTEST_LIFE:
                notes += (("adjusted", "VMs that live under 300 s, the trace's resolution, given 300 s"),)
            yield JobRecord(row, name, created, max(life, _SHORTEST_LIFE), requirements, notes)


def _vm_rows(path: PathLike, account: Account) -> NumberedRows:
    """The rows from the first VM on. The raw file has no header, but a copy with one is read too."""
    lines = read_lines(path)
    top = list(islice(lines, _TITLE_LINES))
    delimiter = find_delimiter(top, lambda cells: (_is_vm(cells), len(cells)))
    rows = split_lines(chain(top, lines), delimiter)
    problem = f"its rows have {_WIDTH} cells, with times in the fourth and fifth"
    for row, cells in islice(rows, _TITLE_LINES + 1):
        if _is_vm(cells):
            return chain([(row, cells)], rows)
        # Columns are taken by position, so a header must not say otherwise.
        if sum(bool(cell.strip()) for cell in cells) >= _WIDTH:
            wrong = [at for at in _TITLES if not re.search(_TITLE_PATTERNS[at], cells[at].lower())]
            if wrong:
                problem = f"column {wrong[0] + 1} should be {_TITLES[wrong[0]]}, not {cells[wrong[0]][:30]!r}"
                break
        account.count("unused", "rows above the first VM", delimiter.join(cells)[:60])
    raise FileFault(
        f"is not Azure's vmtable.csv: {problem}; `ddcopt import table` reads other tables of jobs"
    )


def _is_vm(cells: list[str]) -> bool:
    return len(cells) >= _WIDTH and any(cells[at].strip()[-1:].isdigit() for at in _TITLES)


def _time(cells: list[str], position: int) -> Seconds | None:
    text = cells[position].strip()
    if text.isdecimal() and len(text) < 12:
        return int(text)
    # Times are whole seconds, so a mark before three digits groups thousands.
    return _number(text, position, "." if "," in text else ",") if text else None


@lru_cache(maxsize=1024)
def _requirements(cores: str, memory: str) -> tuple[Requirements, tuple[Note, ...]]:
    demand = {}
    notes = list[Note]()
    for kind, position, text in (("cpu", _CORES, cores), ("memory", _MEMORY, memory)):
        size = _OPEN_BUCKETS.get((position, text.replace(" ", "")))
        if size:
            notes.append(("assumed", f"VMs whose {_TITLES[position]} {text} is read as {size}"))
        demand[kind] = Decimal(size) if size else _number(text, position, "," if "," in text else ".")
    return Requirements(tuple(demand.items())), tuple(notes)


def _number(text: str, position: int, decimal_mark: str) -> Decimal:
    with suppress(ValueError):
        number, unit = split_quantity(text, lambda: decimal_mark)
        if not unit and abs(number) <= MAX_TIME:
            return number
    cause = f"{reprlib.repr(text)} is not a number up to {MAX_TIME:,}" if text else "is empty"
    raise ValueError(f"column {position + 1} ({_TITLES[position]}): {cause}")
