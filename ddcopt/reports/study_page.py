"""`report`: a study as one self-contained page, with its tables and figures as files for a paper."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddcopt.comparing import statistics
from ddcopt.comparing.choices import is_optimiser, labelled, split_methods
from ddcopt.comparing.folder import StudyFolder
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, gap_text
from ddcopt.comparing.results import read_folder, study_table
from ddcopt.comparing.sweep_means import find_parameter, rows_where, sweep_means, varied_parameters
from ddcopt.errors import InputError
from ddcopt.files import PathLike, unused_path, write_csv, write_text
from ddcopt.formats.json_document import read_instance, read_json, read_result
from ddcopt.objectives import find_objective
from ddcopt.problem.result import Result
from ddcopt.reports import study_figures, study_tables
from ddcopt.reports.pages import as_html
from ddcopt.reports.schedule_plot import objective_text, plot_side_by_side
from ddcopt.reports.series import Labels, Order, method_series
from ddcopt.reports.study_run_plots import (
    by_deadline,
    by_longest_waits,
    plot_histories,
    plot_waits,
    slowest_histories,
)
from ddcopt.reports.study_sweep_plot import column_name, plot_sweep
from ddcopt.reports.study_tables import as_latex, as_markdown
from ddcopt.reports.style import Size, figure_bytes, figure_size, save_figure

_MOST_WORST_CASES = 8
_MOST_WAIT_FIGURES = 4


def report(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    figures: str = "pdf",
    all_runs: bool = False,
    objective: str | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
    columns: str | Sequence[str] = "gap",
    against: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    by: str | None = None,
) -> Path:
    """Write the page `out` on the study in `folder`, and return the folder of its tables and figures.

    For report.html that is report-files, with each table as CSV, Markdown and LaTeX, and each figure
    in the format `figures`: "pdf", "svg" or "png". `all_runs` and `objective` are as for `read_study`.
    Without `out`, the page is report.html, or report-2.html and so on if that name is taken.

    Args:
        size: of every figure, as for a plot.
        labels: what the figures and the tables call each method.
        order: the methods that come first in the figures and the tables.
        columns: what the sweeps show, each as for `plot_sweep`.
        against: the parameters of the sweeps; by default each that varies.
        where: as for `plot_sweep`, and so is `by`. They hold for the sweeps alone.
    """
    page = unused_path("report.html", "-files") if out is None else Path(out)
    figures = figures.lower()
    if figures not in ("pdf", "svg", "png"):
        raise InputError(f"figures must be pdf, svg or png, not {figures!r}")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the report is a web page, so its name must end in .html")
    figure_size(size)
    sweeps = SweepChoices(_listed(columns), _listed(against), where, by)
    study = StudyReport(StudyFolder(Path(folder)), all_runs, objective, sweeps, size, labels, order)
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


def _listed(names: str | Sequence[str]) -> list[str]:
    return split_methods(names) if isinstance(names, str) else list(names)


class SweepChoices(NamedTuple):
    """The arguments of `report` that say which sweeps it draws."""

    columns: Sequence[str]
    against: Sequence[str]
    where: Mapping[str, object] | None
    by: str | None


class StudyReport:
    """A study's results, for templates/sections.html, and the tables and figures that the page has shown.

    `runs` is the table of `read_study`, and `runs_by_name` has the rules of each queue in the method's name.
    `table` is the same with the user's labels and order, and `solved` has its means over seeds.
    """

    def __init__(
        self,
        folder: StudyFolder,
        all_runs: bool,
        objective: str | None,
        sweeps: SweepChoices,
        size: Size,
        labels: Labels,
        order: Order,
    ) -> None:
        self.folder = folder
        self.plan, self.outcomes = read_folder(folder, all_runs, objective)
        self.objective = find_objective(self.plan.objective)
        self.runs = study_table(folder, self.plan, self.outcomes)
        if self.runs.empty:
            raise InputError(
                f"{folder.path}: no run has finished yet; repeat the `ddcopt bench` command to resume"
            )
        self.runs_by_name = labelled(self.runs)
        self.is_optimiser = self.runs["method"].map(is_optimiser)
        self.sweeps = sweeps
        self.parameters = self._swept_parameters()
        methods = list(self.runs_by_name["method"].unique())
        self._sweep_means = {
            (parameter, column): sweep_means(self.runs, parameter, column, where=sweeps.where, by=sweeps.by)
            for parameter, column in product(self.parameters, sweeps.columns)
        }
        for means in self._sweep_means.values():
            methods += list(means["method"])
        known = method_series(methods, labels, order)  # refuses wrong names before anything is drawn
        self.size = size
        self.labels = dict(labels or {})
        self.order = list(order or ())
        if len({self.labels.get(method, method) for method in known}) < len(known):
            raise InputError("two methods would have the same label, so that the tables would mix them")
        self.table = self._named(self.runs_by_name)
        self.solved = statistics.by_instance(self.table)
        self.tables: list[study_tables.Table] = []
        self.figures: dict[str, Figure] = {}

    def keep_figure(self, name: str, drawn: Axes | Figure) -> str:
        """Keep a figure for the file of this name, and return it as an address that the page embeds."""
        figure: Any = drawn.figure
        self.figures[name] = figure
        return "data:image/svg+xml;base64," + base64.b64encode(figure_bytes(figure, "svg")).decode()

    def plot(self, function: Callable[..., Axes], **options: Any) -> Axes:
        """One of the plots of a whole table, at the user's size and with the user's labels and order."""
        return function(self.runs, **options, **self._looks(self.runs_by_name["method"]))

    def sweep_figures(self, parameter: str, name: str) -> Iterator[tuple[str, Axes, study_tables.Table]]:
        """For each chosen column: a name for its files, its plot against a parameter, and the points."""
        for column in self.sweeps.columns:
            means = self._sweep_means[parameter, column]
            looks = self._looks(means["method"])
            axes = plot_sweep(
                self.runs, parameter, column, where=self.sweeps.where, by=self.sweeps.by, **looks
            )
            own_name = name if column == "gap" else f"{name}-{column}"
            named = self._named(means).sort_values(means.attrs["keys"], kind="stable")
            yield own_name, axes, study_tables.sweep_table(own_name, named, column_name(means))

    def histories(self) -> Axes | None:
        """The optimisers' progress on the instances that took them longest, if any run recorded it."""
        return self.plot(plot_histories) if slowest_histories(self.runs) else None

    def waits(self) -> Iterator[tuple[str, Axes]]:
        """The instances with the longest waits, each with a figure of them."""
        for name in by_longest_waits(self.runs)[:_MOST_WAIT_FIGURES]:
            yield name, self.plot(plot_waits, instance=name)

    def worst_cases(self) -> Iterator[tuple[Figure, str]]:
        """Each policy's schedule of the largest gap beside the best one, with a caption."""
        policies = self.runs_by_name[~self.is_optimiser & (self.runs["gap_min"] > 0)]
        worst = policies.sort_values("gap_min", ascending=False, kind="stable").drop_duplicates("method")
        for run in worst.head(_MOST_WORST_CASES).itertuples():
            instance = read_instance(self.folder.instance_file(self.plan.instances[run.instance]))
            by = by_deadline(run)
            method = self.labels.get(run.method, run.method)
            best = f"optimum{by}" if run.gap_min == run.gap_max else f"best known{by}, not proven optimal"
            schedules = read_result(self.folder.path / run.file), self._best(run)
            own_value, best_value = (objective_text(instance, result) for result in schedules)
            titles = f"{method}: {own_value}", f"{best}: {best_value}"
            caption = f"{method} on {run.instance}: gap {gap_text(run.gap_min, run.gap_max)}."
            yield plot_side_by_side(instance, *schedules, titles, self.size), caption

    def _best(self, row: Any) -> Result:
        """The best known schedule for a row. Of equally good ones, the shortest meets the deadline."""
        made = [run for run in (*self.plan.runs, *self.plan.record_runs()) if run.key in self.outcomes]
        own = [run for run in made if run.instance == row.instance and run.method != MAKESPAN_SOLVE]
        equal = [run for run in own if self.outcomes[run.key].best == row.optimum_max]
        best = min(equal, key=lambda run: self.outcomes[run.key].makespan or 0)
        document = read_json(self.folder.run_file(best))
        return Result.model_validate(document.get("best_order", document))

    def _swept_parameters(self) -> list[str]:
        """Those that the user names, or else all that vary and are neither fixed nor split by."""
        columns, against, where, by = self.sweeps
        if against:
            return [find_parameter(self.runs, name) for name in against]
        split = by and find_parameter(self.runs, by)
        varied = varied_parameters(rows_where(self.runs, where))
        found = [name for name in varied if name not in (split, "generate.family")]
        if not found and (where or by or list(columns) != ["gap"]):
            raise InputError("no swept parameter is left to plot against; name one, such as --against jobs")
        return found if self.runs["value"].notna().any() else []

    def _looks(self, methods: Iterable[str]) -> dict[str, Any]:
        """The keywords of a plot that draws only these of the study's methods."""
        drawn = set(methods)
        labels = {method: label for method, label in self.labels.items() if method in drawn}
        return {"size": self.size, "labels": labels, "order": [name for name in self.order if name in drawn]}

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in the user's order of the methods, and with the user's labels for them."""
        places = {method: place for place, method in enumerate(dict.fromkeys([*self.order, *rows["method"]]))}
        rows = rows.sort_values("method", key=lambda methods: methods.map(places), kind="stable")
        return rows.replace(dict.fromkeys(["method", "best_from", "bound_from"], self.labels))
