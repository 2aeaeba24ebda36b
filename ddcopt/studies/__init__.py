"""The public names of `comparing`, `planning` and `papers`, in one place. Each loads on first use."""

import lazy_loader

_NAMES_BY_MODULE = {
    "comparing.admission": ["AdmissionResult", "best_admission"],
    "comparing.benchmark.results": ["read_study"],
    "comparing.study": ["bench", "compare"],
    "comparing.benchmark.verifying": ["check_study"],
    "comparing.library": ["improve_records", "list_instances"],
    "comparing.records": ["best_known"],
    "comparing.statistics": ["gap_summary", "paired"],
    "comparing.worst_cases": ["WorstCase", "worst_case"],
    "papers": ["reproduce"],
    "planning.description": ["Description", "describe"],
    "planning.explanation": ["Explanation", "explain"],
    "planning.sizing.study": ["size"],
    "planning.frontier": ["frontier"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach("ddcopt", submod_attrs=_NAMES_BY_MODULE)
