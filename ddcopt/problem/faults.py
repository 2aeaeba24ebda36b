"""pydantic's findings as sentences that name the place and the cause."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ddcopt.errors import InputError, did_you_mean

_FAULTS_SHOWN = 10
_CAUSES = {
    "missing": "is required",
    "bool_type": "must be true or false",
    "tuple_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "string_unicode": "is not valid Unicode",
    "int_type": "must be a whole number, without a point or quotes",
}


def first_fault(error: ValidationError) -> str:
    """The place and the cause of a validation's first fault, as in "demand.cpu must be a number"."""
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))} {fault['msg'].removeprefix('Value error, ')}".strip()


def as_input_error(
    error: ValidationError, model: type[BaseModel], document: Any, source: object
) -> InputError:
    """One error for the faults that validating `document` as a `model` found. `source` names the file."""
    faults = error.errors(include_url=False)
    lines = [f"{source}: {_describe(model, document, fault)}" for fault in faults[:_FAULTS_SHOWN]]
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"and {len(faults) - _FAULTS_SHOWN:,} more")
    return InputError("\n".join(lines))


def _describe(model: type[BaseModel], document: Any, fault: ErrorDetails) -> str:
    place = ""
    value = document
    owner = model
    for step in fault["loc"]:
        if isinstance(step, int) and isinstance(value, list | tuple):
            value = value[step]
            name = value.get("name", value.get("job")) if isinstance(value, dict) else None
            place += f"[{step}]" + (f" ({name[:100]!r})" if isinstance(name, str) else "")
        else:
            value = value.get(step) if isinstance(value, dict) else None
            place += f".{str(step)[:100]}" if place else str(step)[:100]
            if step in owner.model_fields:
                owner = _class_in(owner.model_fields[str(step)].annotation) or owner
    cause = _CAUSES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "extra_forbidden":
        field = str(fault["loc"][-1])
        misplaced = getattr(owner, "misplaced", {}).get(field)
        cause = misplaced or "unknown field" + did_you_mean(field, owner.model_fields)
    return f"{place}: {cause}" if place else cause


def _class_in(annotation: Any) -> type[BaseModel] | None:
    options = (annotation, *get_args(annotation))
    return next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), None)
