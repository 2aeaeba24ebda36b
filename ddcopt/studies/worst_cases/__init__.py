"""The small instance on which a policy does worst."""

from ddcopt.studies.worst_cases.finding import worst_case
from ddcopt.studies.worst_cases.outcome import WorstCase

__all__ = ["WorstCase", "worst_case"]
