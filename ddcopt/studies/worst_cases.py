"""The released address of `ddcopt.comparing.worst_cases`."""

from ddcopt.comparing.worst_cases import WorstCase, worst_case

__all__ = ["WorstCase", "worst_case"]
