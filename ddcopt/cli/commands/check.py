"""`ddcopt check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.options import InstanceArgument
from ddcopt.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    instance: InstanceArgument,
    result: Annotated[Path, typer.Argument(metavar="RESULT.json", help="A result file, from any tool.")],
) -> None:
    """Verify a result's schedule and certificate, without a solver."""
    loaded, claimed = ddcopt.load(instance), ddcopt.read_result(result)
    if violations := ddcopt.check(loaded, claimed):
        say(f"{result}: failed, with {len(violations)} violation{'s' * (len(violations) > 1)}")
        for violation in violations:
            say(f"  {violation}")
        raise typer.Exit(1)
    if claimed.status == "infeasible":
        say("verified: the instance is infeasible")
    elif claimed.status == "unknown":
        say("nothing to verify: the result has no schedule (status unknown)")
    if claimed.makespan is None:
        raise typer.Exit(1)
    say(f"verified: the schedule is valid, with makespan {claimed.makespan}")
    for line in _about_the_bound(claimed):
        say(line)


def _about_the_bound(result: "ddcopt.Result") -> Iterator[str]:
    certified = 0
    if result.certificate is not None:
        certified = result.certificate["bound"]
        kind = result.certificate["kind"]
        yield f"verified: the certificate ({kind}) proves that no schedule ends before {certified}"
    if certified == result.makespan:
        yield "verified: the schedule is optimal"
    elif result.lower_bound is None:
        yield "not verified: how far it is from optimal; the result claims no lower bound"
    elif result.lower_bound > certified:
        claim = (
            "that it is optimal" if result.status == "optimal" else f"the lower bound {result.lower_bound}"
        )
        source = result.bound_source or "the tool that wrote the file"
        yield f"not verified: {claim}; that rests on {source}, whose proof the file does not hold"
