"""The values of named variables, from the solution file of any MILP solver.

Every solver has its own layout, but nearly all put a variable's value right after its name.
"""

import re
from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.reading import read_lines

# Between a name and its value: separators, the column's kind or basis status, or a key of XML or JSON.
_BETWEEN = r"""(?:[\s,;:=|*"']|index="\d+"|status="\w+"|\b(?:value|x|c|bs|sb|ll|ul|eq|b|n[lufs])\b)*"""
_VALUE = re.compile(
    rf"(?P<between>{_BETWEEN})(?P<number>[-+]?[\d.][\d.,]*(?:e[-+]?\d+)?)(?![^\s,;|\"'/}}])", re.IGNORECASE
)
_END_OF_VALUES = re.compile(r"# (dual solution|basis)|</CPLEXSolution>", re.IGNORECASE)
_NO_SOLUTION = re.compile(
    r"^\W*(infeasible\b|unbounded\b)|no (integer )?solution|status\W+(integer )?(infeasible|empty|undefined)"
    r"|integer infeasible -",
    re.IGNORECASE,
)
_LINES_OF_STATUS = 8  # a solver states the outcome within this many lines of the top
INTEGRALITY = 1e-3  # how far from a whole number a solver's value of an integer variable may lie


class SolutionValue(NamedTuple):
    """A variable's value, and the file and line that give it."""

    name: str
    value: float
    path: PathLike
    line: int

    def as_binary(self) -> bool:
        """Whether a variable that must be 0 or 1 is 1."""
        if min(abs(self.value), abs(self.value - 1)) > INTEGRALITY:
            raise InputError(
                f"{self.path}: line {self.line}: {self.name} must be 0 or 1, not {self.value:g}; "
                "is it a relaxation's solution?"
            )
        return self.value > 0.5

    def unknown_variable(self) -> InputError:
        """The error for a variable that the model lacks."""
        return InputError(
            f"{self.path}: line {self.line}: the model has no variable {self.name}; "
            "is it another model's, or misspelt in a row of yours?"
        )


def read_solution(path: PathLike, names: str) -> dict[str, SolutionValue]:
    """The variables whose names match the regular expression `names`. Solvers may leave out those at 0."""
    found: dict[str, SolutionValue] = {}
    for name, text, line in _named_texts(path, re.compile(rf"(?<![\w(])(?:{names})(?![\w(])", re.IGNORECASE)):
        value = _value_in(text, f"{path}: line {line}: {name}")
        earlier = found.setdefault(name, SolutionValue(name, value, path, line))
        if earlier.value != value:
            raise InputError(
                f"{path}: line {line}: {name} has another value in line {earlier.line}; give one solution"
            )
    return found


def _named_texts(path: PathLike, name_pattern: re.Pattern[str]) -> Iterator[tuple[str, str, int]]:
    """Each name, the text that starts with its value, and its line."""
    lines = enumerate(read_lines(path), 1)
    has_names_last = False
    for number, line in lines:
        if _END_OF_VALUES.search(line):
            return
        if number <= _LINES_OF_STATUS and _NO_SOLUTION.search(line):
            raise InputError(f"{path}: line {number}: the solver found no solution: {line.strip()[:80]}")
        if line.split()[-4:] == ["Primal", "Dual", "Type", "Name"]:  # the "pretty" table of HiGHS
            has_names_last = True
        for match in () if line.startswith("#") else name_pattern.finditer(line):
            text = line[match.end() : match.end() + 200]
            if has_names_last:  # the value follows an index and two bounds
                text = " ".join(re.findall(r"(?<!\S)-?(?:inf|\d\S*)", line)[3:4])
            elif not text.strip(' \t\n",'):  # GLPK after a long name, and indented JSON
                text = next(lines, (0, ""))[1]
            yield match[0].lower(), text, number


def _value_in(text: str, place: str) -> float:
    if match := _VALUE.match(text):
        number = match["number"].rstrip(",")
        if "," in match["between"] and not match["between"].endswith('"'):
            number = number.partition(",")[0]  # commas separate the cells
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
            raise InputError(f"{place} has the value {number}, whose comma is ambiguous; write it with none")
        try:
            if isfinite(value := float(number.replace(",", "."))):
                return value
        except ValueError:
            pass
    raise InputError(f"{place} must be followed by its value, not by {text.strip()[:40]!r}")
