"""Result files, format `ddcopt-result/1`."""

from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.problem.result import Result


def read_result(path: PathLike) -> Result:
    """Load a result file, without judging its schedule: `ddcopt.check` does that."""
    document = read_json(path)
    require_format(document, Result.model_fields["format"].default, path)
    return validate(Result, document, path)
