"""`report`: a study as one self-contained page, with its tables and figures as files for a paper."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ddcopt.comparing import statistics
from ddcopt.comparing.choices import is_optimiser, labelled
from ddcopt.comparing.folder import StudyFolder
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, gap_text
from ddcopt.comparing.results import read_folder, study_table
from ddcopt.errors import InputError
from ddcopt.files import PathLike, unused_path, write_csv, write_text
from ddcopt.formats.json_document import read_instance, read_json, read_result
from ddcopt.objectives import find_objective
from ddcopt.problem.result import Result
from ddcopt.reports import study_figures, study_tables
from ddcopt.reports.history_plot import history_figure
from ddcopt.reports.pages import as_html
from ddcopt.reports.schedule_plot import plot_side_by_side
from ddcopt.reports.study_tables import as_latex, as_markdown
from ddcopt.reports.style import figure_bytes, save_figure

_MOST_WORST_CASES = 8
_MOST_HISTORIES = 6
_MOST_WAIT_FIGURES = 4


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
    files = page.with_name(f"{page.stem}-files")
    html = as_html(
        "report.html",
        name=Path(folder).resolve().name,
        study=study,
        files=files.name,
        tables=study_tables,
        figures=study_figures,
        statistics=statistics,
    )
    for table in study.tables:
        write_csv(table.figures, files / f"{table.name}.csv")
        write_text(files / f"{table.name}.md", as_markdown(table.cells, table.text_columns))
        write_text(files / f"{table.name}.tex", as_latex(table.cells, table.text_columns))
    for name, figure in study.figures.items():
        save_figure(figure, files / f"{name}.{figures}")
    write_text(page, html)
    return files


class StudyReport:
    """A study's results, for templates/sections.html, and the tables and figures that the page has shown.

    `table` has a row for each run, and `solved` one for each instance and method.
    """

    def __init__(self, folder: StudyFolder, all_runs: bool, objective: str | None) -> None:
        self.folder = folder
        self.plan, self.outcomes = read_folder(folder, all_runs, objective)
        self.objective = find_objective(self.plan.objective)
        self.table = labelled(study_table(self.plan, self.outcomes))
        self.solved = statistics.by_instance(self.table)
        self.is_optimiser = self.table["method"].map(is_optimiser)
        self.optimisers = self.table[self.is_optimiser]
        self.tables: list[study_tables.Table] = []
        self.figures: dict[str, Figure] = {}

    def keep_figure(self, name: str, figure: Figure) -> str:
        """Keep a figure for the file of this name, and return it as an address that the page embeds."""
        self.figures[name] = figure
        return "data:image/svg+xml;base64," + base64.b64encode(figure_bytes(figure, "svg")).decode()

    def sweeps(self) -> Iterator[tuple[str, pd.DataFrame, bool]]:
        """Each parameter that the study varies, the rows that have it, and whether it is a number."""
        for parameter in self.solved.filter(regex=r"^(generate|datacenter|policy)\."):
            own = self.solved.dropna(subset=parameter)
            if own[parameter].nunique() > 1 and parameter not in ("generate.seed", "generate.family"):
                if parameter.startswith("policy."):
                    own = own.assign(method=own["method"].str.replace(r"\(.*\)", "", regex=True))
                yield parameter, own, pd.api.types.is_numeric_dtype(own[parameter])

    def histories(self) -> Figure | None:
        """The optimisers' progress on the instances that took them longest, if any run recorded it."""
        runs = self.optimisers.dropna(subset="value").drop_duplicates(["instance", "method"])
        slowest = runs.groupby("instance")["seconds"].sum().nlargest(_MOST_HISTORIES).index
        panels: dict[str, list[Result]] = {}
        for run in runs[runs["instance"].isin(slowest)].itertuples():
            result = read_result(self.folder.path / run.file)
            if result.history:
                panels.setdefault(run.instance + _by_deadline(run), []).append(result)
        return history_figure(panels) if panels else None

    def waits(self) -> Iterator[tuple[str, Figure]]:
        """The instances with the longest delays, each with a figure of its jobs' waits."""
        runs = self.table.dropna(subset="mean_delay").drop_duplicates(["instance", "method"])
        delays = (runs["mean_delay"] * runs["tick"]).groupby(runs["instance"]).mean()
        for name in delays.nlargest(_MOST_WAIT_FIGURES).index:
            instance = read_instance(self.folder.instance_file(self.plan.instances[name]))
            own = runs[runs["instance"] == name].itertuples()
            results = {
                statistics.marked(run.method, run.rescued): read_result(self.folder.path / run.file)
                for run in own
            }
            yield name, study_figures.waits_figure(instance, results)

    def worst_cases(self) -> Iterator[tuple[Figure, str]]:
        """Each policy's schedule of the largest gap beside the best one, with a caption."""
        policies = self.table[~self.is_optimiser & (self.table["gap_min"] > 0)]
        worst = policies.sort_values("gap_min", ascending=False, kind="stable").drop_duplicates("method")
        for run in worst.head(_MOST_WORST_CASES).itertuples():
            instance = read_instance(self.folder.instance_file(self.plan.instances[run.instance]))
            by = _by_deadline(run)
            best = f"optimum{by}" if run.gap_min == run.gap_max else f"best known{by}, not proven optimal"
            unit = self.objective.unit.format(jobs=run.jobs) or " ticks"
            titles = f"{run.method}: {run.value}{unit}", f"{best}: {run.optimum_max}{unit}"
            schedules = read_result(self.folder.path / run.file), self._best(run)
            caption = f"{run.method} on {run.instance}: gap {gap_text(run.gap_min, run.gap_max)}."
            yield plot_side_by_side(instance, *schedules, titles), caption

    def _best(self, row: Any) -> Result:
        """The best known schedule for a row. Of equally good ones, the shortest meets the deadline."""
        made = [run for run in (*self.plan.runs, *self.plan.record_runs()) if run.key in self.outcomes]
        own = [run for run in made if run.instance == row.instance and run.method != MAKESPAN_SOLVE]
        equal = [run for run in own if self.outcomes[run.key].best == row.optimum_max]
        best = min(equal, key=lambda run: self.outcomes[run.key].makespan or 0)
        document = read_json(self.folder.run_file(best))
        return Result.model_validate(document.get("best_order", document))


def _by_deadline(row: Any) -> str:
    return f" by {row.finish_by}" if pd.notna(getattr(row, "finish_by", None)) else ""
