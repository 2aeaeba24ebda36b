"""Instance files, format `ddcopt/1`."""

from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.formats.reading import name_after
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import FORMAT, Instance, plain_json

_OTHER_FILES = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), "`ddcopt import table` makes one from a table of jobs"),
    **dict.fromkeys((".sm", ".rcp"), "`ddcopt import psplib` makes one from this file"),
    ".swf": "`ddcopt import swf` makes one from this log",
    ".toml": "`ddcopt import table JOBS.csv --datacenter FILE` puts jobs on a data centre",
}


def read_instance(path: PathLike) -> Instance:
    """Load an instance file. One without a `name` is named after the file."""
    try:
        document = read_json(path)
    except InputError:
        if advice := _OTHER_FILES.get(Path(str(path).lower().removesuffix(".gz")).suffix):
            raise InputError(f"{path}: is not an instance in JSON; {advice}") from None
        raise
    require_format(document, FORMAT, path)
    return validate(Instance, {"name": name_after(path)} | document, path)


def read_datacenter_json(path: PathLike) -> Datacenter:
    """The data centre of an instance file, or a file that holds only that object."""
    document = read_json(path)
    require_format(document, FORMAT, path)
    if "datacenter" not in document:
        return validate(Datacenter, document, path)
    return validate(Instance, {"datacenter": document["datacenter"]}, path).datacenter


def instance_schema() -> dict[str, Any]:
    """The JSON Schema of an instance file. Rules that join several fields are checked on loading only."""
    return {"$schema": _Schema.schema_dialect} | Instance.model_json_schema(schema_generator=_Schema)


class _Schema(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return plain_json(dft)  # pydantic would show a decimal as text
