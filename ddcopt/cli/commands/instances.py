"""`ddcopt instances` and `ddcopt record`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, show_table


def register(app: typer.Typer) -> None:
    """Add this file's commands to the application."""
    app.command()(instances)
    app.command()(record)


def instances(
    suite: Annotated[str, typer.Argument(metavar="[SUITE]", help="List this suite alone.")] = "all",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the table.")] = None,
) -> None:
    """List the bundled instances and suites, with the best known makespans and bounds."""
    from ddcopt.catalog import suites
    from ddcopt.comparing.library import list_instances
    from ddcopt.formats.safe_csv import write_csv

    require_writable(csv)
    table = list_instances(suite)
    cells = table.astype(object).fillna("-").itertuples(index=False)
    header = [column.replace("_", " ") for column in table.columns]
    show_table(
        [*header, "optimum"],
        [(*row, "proven" if row.best_known == row.lower_bound != "-" else "open") for row in cells],
        text_columns=2,
    )
    say()
    for name, members in suites().items():
        if suite in (name, "all"):
            say(f"{name} ({len(members.instances)}): {members.description}")
    if csv is not None:
        write_csv(table, csv)
        say(f"wrote {csv}")


def record(
    sources: Annotated[
        list[Path], typer.Argument(metavar="RESULT.json|DIR...", help="Result files, or folders of studies.")
    ],
    trust_solver: Annotated[
        bool, typer.Option("--trust-solver", help="Also take a bound that only a solver vouches for.")
    ] = False,
) -> None:
    """Check results on bundled instances, and keep those that beat the library's records."""
    from ddcopt.comparing.library import improve_records

    verdicts = improve_records(sources, trust_solver=trust_solver)
    for verdict in verdicts:
        if verdict.remarks:
            say(f"{verdict.instance}: {verdict.outcome}: {'; '.join(verdict.remarks)}")
    counts = Counter(verdict.outcome for verdict in verdicts)
    say(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no results")
    if counts["rejected"] or counts["skipped"] == len(verdicts):
        raise typer.Exit(1)
