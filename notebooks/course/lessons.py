"""One notebook's definitions, for use in another."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def lesson(number: int) -> SimpleNamespace:
    """The names defined by the cells of a notebook that carry the tag "definitions", as last saved."""
    path = min(Path(__file__).parents[1].glob(f"{number}-*.ipynb"), key=lambda path: len(path.name))
    names: dict[str, Any] = {"__name__": f"lesson{number}"}
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if "definitions" in cell["metadata"].get("tags", ()):
            exec(compile("".join(cell["source"]), path.name, "exec"), names)
    return SimpleNamespace(**names)
