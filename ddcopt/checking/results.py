"""Names of the checker, which is in `ddcopt.checking.schedules`."""

from ddcopt.checking.schedules import check_result as broken_rules  # noqa: F401
