"""Single-mode project scheduling instances in the formats of PSPLIB (.sm) and Patterson (.rcp)."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psplib

from ddcopt.errors import FileFault
from ddcopt.files import PathLike
from ddcopt.formats.json_document import validate
from ddcopt.formats.reading import input_errors, name_after, read_text
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_SMALL_FILE_BYTES


def read_psplib(path: PathLike) -> Instance:
    """A `.sm` or `.rcp` file as an instance.

    Resources become the root pools R1, R2, ..., and activities the jobs j1, j2, ...
    """
    with input_errors(path):
        document = _instance_fields(_parse(read_text(path, MAX_SMALL_FILE_BYTES)))
    meta = {"import": {"reader": "psplib", "source": Path(path).name}}
    return validate(Instance, document | {"name": name_after(path), "meta": meta}, path)


def _instance_fields(project: psplib.ProjectInstance) -> dict[str, Any]:
    if not all(resource.renewable for resource in project.resources):
        raise FileFault("has a non-renewable resource; a job gives back all that it holds")
    kinds = [f"R{number + 1}" for number in range(project.num_resources)]
    jobs: list[dict[str, Any]] = []
    for number, activity in enumerate(project.activities, 1):
        demand = dict(zip(kinds, activity.modes[0].demands, strict=True))
        jobs.append({"name": f"j{number}", "work": activity.modes[0].duration, "demand": demand})
    for job, activity in zip(jobs, project.activities, strict=True):
        for successor in activity.successors:
            if not 0 <= successor < len(jobs):
                raise FileFault(f"{job['name']} has the successor {successor + 1}, which is no job")
            jobs[successor].setdefault("after", []).append(job["name"])
    pools = [
        {"name": kind, "kind": kind, "capacity": resource.capacity}
        for kind, resource in zip(kinds, project.resources, strict=True)
    ]
    return {"datacenter": {"pools": pools}, "jobs": jobs}


def _parse(text: str) -> psplib.ProjectInstance:
    if not text.strip():
        raise FileFault("is empty")
    is_patterson = "PRECEDENCE" not in text and text.lstrip()[:1].isdigit()  # it has nothing but numbers
    try:
        with TemporaryDirectory() as folder:  # the library takes only the path of a plain file
            copy = Path(folder, "project")
            copy.write_text(text, "ascii", errors="replace", newline="")
            project = psplib.parse(copy, "patterson" if is_patterson else "psplib")
        if all(activity.num_modes == 1 for activity in project.activities):
            (_check_count_of_numbers if is_patterson else _check_rows)(text, project)
            return project
    except (IndexError, StopIteration, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "a section is cut short"
        kind = "Patterson .rcp" if is_patterson else "PSPLIB .sm"
        raise FileFault(f"not a {kind} file: {cause}") from None
    raise FileFault("an activity has several modes; only single-mode (.sm) files can be read")


def _check_count_of_numbers(text: str, project: psplib.ProjectInstance) -> None:
    """The library stops after the last activity, so a number too many would shift the others unseen."""
    resources = int(text.split(maxsplit=2)[1])
    if resources != project.num_resources:
        raise ValueError(f"it has {project.num_resources} capacities for {resources} resources")
    expected = (
        2 + resources + sum(2 + resources + len(activity.successors) for activity in project.activities)
    )
    found = len(re.findall(r"\d+", text))
    if found != expected:
        raise ValueError(
            f"it has {found} numbers, and its {project.num_activities} activities take {expected}"
        )


def _check_rows(text: str, project: psplib.ProjectInstance) -> None:
    """The library reads rows by position, so a lost number or row would shift the others unseen."""
    count = project.num_activities
    lines = text.splitlines()
    first = next(number for number, line in enumerate(lines) if "PRECEDENCE RELATIONS" in line)
    rows = [
        (number + 1, list(map(int, line.split())))
        for number, line in enumerate(lines)
        if number > first and re.fullmatch(r"\s*-?\d[-\d\s]*", line)
    ]
    for position, (number, row) in enumerate(rows[: 2 * count]):
        length = 3 + (row[2] if position < count else project.num_resources)
        if row[0] != position % count + 1 or len(row) != length:
            raise ValueError(f"line {number} should hold job {position % count + 1} in {length} numbers")
    if len(rows) != 2 * count + 1:
        raise ValueError(f"it has {count} rows of precedences, but {len(rows) - count - 1} of durations")
