"""Tables of text as Markdown and LaTeX, in which users' text stays text."""

import re

import pandas as pd

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {letter: "{" + letter + "}" for letter in "[]*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def as_markdown(cells: pd.DataFrame, text_columns: int = 1) -> str:
    """A Markdown table, whose first `text_columns` are aligned left."""
    header, *rows = [
        [_MARKDOWN.sub(r"\\\g<0>", cell).translate(_ENTITIES) for cell in row] for row in _lines(cells)
    ]
    rule = ["---" if position < text_columns else "---:" for position in range(len(header))]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(cells: pd.DataFrame, text_columns: int = 1) -> str:
    """A table for LaTeX's booktabs, whose first `text_columns` are aligned left."""
    header, *rows = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in _lines(cells)]
    columns = "l" * text_columns + "r" * (len(cells.columns) - text_columns)
    top = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join([*top, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _lines(cells: pd.DataFrame) -> list[list[str]]:
    rows = (cells.columns, *cells.itertuples(index=False, name=None))
    return [[_CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]
