"""`report`: a study as one self-contained page, with its tables and figures as files for a paper."""

import base64
from pathlib import Path

import jinja2

from ddcopt.comparing.benchmark.folder import StudyFolder
from ddcopt.errors import InputError
from ddcopt.files import PathLike, unused_path, write_text
from ddcopt.formats.safe_csv import write_csv
from ddcopt.reports.study_sections import Picture, Section, StudyReport
from ddcopt.reports.style import figure_bytes, save_figure
from ddcopt.reports.typeset import as_latex, as_markdown


def report(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    figures: str = "pdf",
    all_runs: bool = False,
    objective: str | None = None,
) -> Path:
    """Write the page `out` on the study in `folder`, and return the folder of its tables and figures.

    For report.html that is report-files, with each table as CSV, Markdown and LaTeX, and each figure
    in the format `figures`: "pdf", "svg" or "png". `all_runs` and `objective` are as for `read_study`.
    Without `out`, the page is report.html, or report-2.html and so on if that name is taken.
    """
    page = unused_path("report.html", "-files") if out is None else Path(out)
    figures = figures.lower()
    if figures not in ("pdf", "svg", "png"):
        raise InputError(f"figures must be pdf, svg or png, not {figures!r}")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a web page, so its name must end in .html")
    study = StudyReport(StudyFolder(Path(folder)), all_runs, objective)
    if study.table.empty:
        raise InputError(f"{folder}: no run has finished yet; repeat the `ddcopt bench` command to resume")
    sections = list(study.sections())
    files = page.with_name(f"{page.stem}-files")
    _write_files(sections, files, figures)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ddcopt.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    html = templates.get_template("report.html").render(
        name=Path(folder).resolve().name, study=study, sections=sections, files=files.name, embedded=_embedded
    )
    write_text(page, html)
    return files


def _write_files(sections: list[Section], folder: Path, figure_format: str) -> None:
    for section in sections:
        for table in section.tables:
            write_csv(table.figures, folder / f"{table.name}.csv")
            write_text(folder / f"{table.name}.md", as_markdown(table.cells, table.text_columns))
            write_text(folder / f"{table.name}.tex", as_latex(table.cells, table.text_columns))
        for picture in section.pictures:
            save_figure(picture.figure, folder / f"{picture.name}.{figure_format}")


def _embedded(picture: Picture) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figure_bytes(picture.figure, "svg")).decode()
