"""Arguments that several commands take."""

from typing import Annotated

import typer

InstanceArgument = Annotated[
    str, typer.Argument(metavar="INSTANCE", help="An instance file, or the name of a bundled instance.")
]
TimeLimit = Annotated[float, typer.Option(metavar="S", help="Wall seconds, model building included.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Threads; by default one for each core.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of all random choices.")]
