"""The public names of `comparing`, `planning` and `papers`, in one place. Each loads on first use."""

from importlib import import_module

_MODULE_OF = {
    "AdmissionResult": "ddcopt.comparing.admission",
    "best_admission": "ddcopt.comparing.admission",
    "read_study": "ddcopt.comparing.results",
    "bench": "ddcopt.comparing.study",
    "compare": "ddcopt.comparing.study",
    "check_study": "ddcopt.comparing.results",
    "improve_records": "ddcopt.comparing.library",
    "list_instances": "ddcopt.comparing.library",
    "best_known": "ddcopt.comparing.records",
    "gap_summary": "ddcopt.comparing.statistics",
    "paired": "ddcopt.comparing.statistics",
    "sweep_means": "ddcopt.comparing.sweep_means",
    "WorstCase": "ddcopt.comparing.worst_case",
    "worst_case": "ddcopt.comparing.worst_case",
    "reproduce": "ddcopt.papers",
    "Description": "ddcopt.planning.description",
    "describe": "ddcopt.planning.description",
    "Explanation": "ddcopt.planning.explanation",
    "explain": "ddcopt.planning.explanation",
    "size": "ddcopt.planning.size",
    "frontier": "ddcopt.planning.frontier",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
