"""What a study's report says, section by section."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from ddcopt.comparing.benchmark.folder import StudyFolder
from ddcopt.comparing.benchmark.results import read_folder, study_table
from ddcopt.comparing.caveats import GAP_IN_TWO_PARTS, LOGGED_IN_NO_GAP
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, gap_text
from ddcopt.comparing.method_list import is_optimiser
from ddcopt.comparing.rule_sets import labelled
from ddcopt.comparing.statistics import by_instance, gap_summary
from ddcopt.formats.instance_json import read_instance
from ddcopt.formats.json_document import read_json
from ddcopt.formats.result_json import read_result
from ddcopt.objectives import find_objective
from ddcopt.problem.result import Result
from ddcopt.reports import study_figures as figures
from ddcopt.reports import study_tables as tables
from ddcopt.reports.history_plot import history_figure
from ddcopt.reports.schedule_plot import plot_side_by_side
from ddcopt.reports.study_tables import Table

_MOST_WORST_CASES = 8
_MOST_HISTORIES = 6
_MOST_GROUPS = 12  # within which pairs are tested


class Picture(NamedTuple):
    """A figure of the report."""

    name: str  # of its file
    figure: Figure
    caption: str


class Section(NamedTuple):
    """A part of the page, with its heading and its introduction."""

    title: str
    text: str
    pictures: tuple[Picture, ...] = ()
    tables: tuple[Table, ...] = ()


class StudyReport:
    """A study's results, and the sections that report on them."""

    def __init__(self, folder: StudyFolder, all_runs: bool, objective: str | None) -> None:
        self.folder = folder
        self.plan, self.outcomes = read_folder(folder, all_runs, objective)
        self.objective = find_objective(self.plan.objective)
        self.table = labelled(study_table(self.plan, self.outcomes))
        self.solved = by_instance(self.table)

    def sections(self) -> Iterator[Section]:
        if self.table["value"].notna().any():
            yield from self._gaps()
            yield from self._sweeps()
            yield from self._rankings()
            yield self._proofs()
            yield from self._histories()
            yield self._worst_cases()
        if self.table["value"].isna().any():
            text = (
                "These runs have no schedule, miss the deadline or have a lost file. "
                "They are in no mean, but counted beside it."
            )
            yield Section("Failed runs", text, tables=(tables.failures_table(self.table),))
        text = "An optimum given as a range is not proven: it lies from the best bound to the best schedule."
        yield Section("Instances", text, tables=(tables.instances_table(self.table),))

    def _gaps(self) -> Iterator[Section]:
        summary = gap_summary(self.table)
        by_family = tables.grouped_table("gaps-by-family", self.solved, "family")
        by_size = tables.grouped_table("gaps-by-size", self.solved.sort_values("jobs", kind="stable"), "size")
        caption = "Mean gap of each method. A solid bar is certain; the true gap may reach into the hatching."
        yield Section(
            "Gaps",
            f"A gap is {self.objective.gap_definition}. One figure is a proven gap. A range runs from the "
            "gap to the best known schedule up to the gap to the best lower bound. "
            "Counts of instances are in brackets.",
            (Picture("gaps", figures.gaps_figure(self.solved, self.objective.name), caption),),
            (tables.gaps_table(summary), by_family, by_size),
        )
        if tables.is_of_a_sum(self.table):
            text = (
                f"Means over instances. Values are {self.objective.title}, and times are in ticks. A job's "
                "bounded slowdown is its flow time over its work, or over 10 s if that is more."
            )
            yield Section("Values", text, tables=(tables.values_table(summary),))
        if "best_order" in self.table:
            picture = Picture(
                "order-and-placement", figures.order_figure(summary), "Mean gap in its two parts."
            )
            yield Section("Order and placement", GAP_IN_TWO_PARTS, (picture,), (tables.order_table(summary),))
        if "logged_makespan" in self.table:
            yield Section("The real scheduler", LOGGED_IN_NO_GAP, tables=(tables.logged_table(self.table),))
        text = "Means over instances. A job is rescued when a blind policy refuses it on an idle data centre."
        yield Section("Placements", text, tables=(tables.placements_table(summary),))

    def _sweeps(self) -> Iterator[Section]:
        swept = (
            column for column in self.solved if column.startswith(("generate.", "datacenter.", "policy."))
        )
        varied = [column for column in swept if self.solved[column].nunique() > 1]
        shown = (column for column in varied if column not in ("generate.seed", "generate.family"))
        for number, parameter in enumerate(shown, 1):
            own = self.solved[self.solved[parameter].notna()]
            if parameter.startswith("policy."):
                own = own.assign(method=own["method"].str.replace(r"\(.*\)", "", regex=True))
            name = f"sweep-{number}"
            text = "Mean gap at each value, over the values of all other parameters."
            pictures = []
            if pd.api.types.is_numeric_dtype(own[parameter]):
                pictures.append(
                    Picture(name, figures.sweep_figure(own, parameter), f"Gap against {parameter}.")
                )
            table = tables.grouped_table(name, own, parameter)
            yield Section(f"Sweep of {parameter}", text, tuple(pictures), (table,))

    def _rankings(self) -> Iterator[Section]:
        pairs = tables.pairs_table(self.table)
        if len(pairs.figures):
            groupings = [by for by in ("family", "size") if 1 < self.solved[by].nunique() <= _MOST_GROUPS]
            within_groups = [tables.pairs_table(self.table, by) for by in groupings]
            yield Section(
                "Paired comparisons",
                "A difference is the first method's gap to the best known schedule less the second's, on an "
                "instance where both have a schedule, and a win is a difference below 0. p is that of "
                "Wilcoxon's two-sided signed-rank test, with Holm's correction for the pairs in the table, "
                "or in the family or size. A method is called better if p is below 0.05. With too few "
                "instances, even a win on each would not be enough. The typical difference is Hodges and "
                "Lehmann's estimate over the instances on which the two differ. Its interval comes from the "
                "same test and correction, so it lies on one side of 0 just when a method is called better.",
                tables=(pairs, *within_groups),
            )
        yield Section(
            "Performance profile",
            "Higher and further left is better. A failed run is within no gap.",
            (Picture("profile", figures.profile_figure(self.table), "Performance profile."),),
        )

    def _proofs(self) -> Section:
        title = "Instances proved over time"
        runs = self.table[self.table["method"].map(is_optimiser)]
        if runs.empty:
            return Section(
                title, "The study ran no exact method. Add cpsat, milp-time or milp-flow to compare them."
            )
        picture = Picture("proofs", figures.proofs_figure(runs, self.plan.time_limit), f"{title}, by method.")
        text = (
            "An instance counts once a method has proved its own schedule optimal, without any stored record."
        )
        return Section(title, text, (picture,), (tables.proofs_table(runs),))

    def _histories(self) -> Iterator[Section]:
        runs = self.table[self.table["method"].map(is_optimiser) & self.table["value"].notna()]
        runs = runs.drop_duplicates(["instance", "method"])
        slowest = runs.groupby("instance")["seconds"].sum().nlargest(_MOST_HISTORIES).index
        panels: dict[str, list[Result]] = {}
        for run in runs[runs["instance"].isin(slowest)].itertuples():
            result = read_result(self.folder.path / run.file)
            if result.history:
                panels.setdefault(run.instance + _by_deadline(run), []).append(result)
        if panels:
            text = "The instances on which the optimisers spent the most time, with each method's first seed."
            caption = "The best schedule and the lower bound during each solve."
            yield Section("Progress over time", text, (Picture("history", history_figure(panels), caption),))

    def _worst_cases(self) -> Section:
        policies = self.table[~self.table["method"].map(is_optimiser) & (self.table["gap_min"] > 0)]
        worst = policies.sort_values("gap_min", ascending=False, kind="stable").drop_duplicates("method")
        pictures = []
        for number, run in enumerate(worst.head(_MOST_WORST_CASES).itertuples(), 1):
            instance = read_instance(self.folder.instance_file(self.plan.instances[run.instance]))
            by = _by_deadline(run)
            best = f"optimum{by}" if run.gap_min == run.gap_max else f"best known{by}, not proven optimal"
            unit = self.objective.unit.format(jobs=run.jobs) or " ticks"
            titles = f"{run.method}: {run.value}{unit}", f"{best}: {run.optimum_max}{unit}"
            schedules = read_result(self.folder.path / run.file), self._best(run)
            caption = f"{run.method} on {run.instance}: gap {gap_text(run.gap_min, run.gap_max)}."
            pictures.append(
                Picture(f"worst-{number}", plot_side_by_side(instance, *schedules, titles), caption)
            )
        text = "Each policy where its gap is largest, beside the best schedule. A job keeps its colour."
        return Section("Worst cases", text if pictures else "No policy was beaten.", tuple(pictures))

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
