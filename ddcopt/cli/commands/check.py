"""`ddcopt check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.options import DatacenterOption
from ddcopt.cli.terminal import say
from ddcopt.errors import InputError


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(check)


def check(
    instance: Annotated[
        str, typer.Argument(metavar="INSTANCE|STUDY", help="An instance, or the folder of a study.")
    ],
    result: Annotated[
        Path | None, typer.Argument(metavar="[RESULT.json]", help="A result for the instance, from any tool.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail unless every claim was verified.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")] = False,
    datacenter: DatacenterOption = None,
) -> None:
    """Verify a result's schedule and certificate, or every run of a study, without a solver."""
    from ddcopt.datacenters import load_on

    if result is None and datacenter is not None:
        raise InputError("--datacenter goes with INSTANCE RESULT.json; a study keeps its own data centres")
    if result is not None:
        passed = _check_result(load_on(instance, datacenter), result, strict, as_json)
    elif Path(instance).is_dir():
        passed = _check_study(instance, strict, as_json)
    else:
        raise InputError(
            f"{instance} is not the folder of a study; to check a result, give INSTANCE RESULT.json"
        )
    if not passed:
        raise typer.Exit(1)


def _check_result(instance: "ddcopt.Instance", path: Path, strict: bool, as_json: bool) -> bool:
    from ddcopt.methods.audit import audit

    result = ddcopt.read_result(path)
    found = audit(instance, result)
    passed = not found.violations and result.value is not None and not (strict and found.not_verified)
    if as_json:
        claimed = result.model_dump(include={"status", "makespan", "lower_bound", "objective", "value"})
        if result.constrained:
            claimed["constrained"] = True
        say(json.dumps({"ok": passed, **asdict(found), "claimed": claimed}))
    elif found.violations:
        say(f"failed, with {len(found.violations)} violation{'s' * (len(found.violations) > 1)}: {path}")
        for violation in found.violations:
            say(f"  - {violation}")
    else:
        if result.status == "unknown":
            say("nothing to verify: the result has no schedule (status unknown)")
        for claim in found.verified:
            say(f"verified: {claim}")
        for claim in found.not_verified:
            say(f"not verified: {claim}")
        if result.value is not None and result.value_bound is None and not found.optimal:
            say("not verified: how far it is from optimal; the result claims no lower bound")
    return passed


def _check_study(folder: str, strict: bool, as_json: bool) -> bool:
    from ddcopt.comparing.benchmark.verifying import check_study

    runs = check_study(folder, strict=strict)
    failed = {name: violations for name, violations in runs.items() if violations}
    if as_json:
        say(json.dumps({"ok": not failed, "runs": len(runs), "failed": failed}))
        return not failed
    for name, violations in failed.items():
        say(f"failed: {name}")
        for violation in violations:
            say(f"  - {violation}")
    if failed:
        say(f"failed: {len(failed)} of {len(runs)} runs")
    elif strict:
        say(f"verified: every claim of all {len(runs)} runs")
    else:
        say(
            f"verified: the schedules and certificates of all {len(runs)} runs; --strict asks for every bound"
        )
    return not failed
