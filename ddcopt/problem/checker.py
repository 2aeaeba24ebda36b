"""Names of the checker, which is in `ddcopt.checking.schedules`."""

from ddcopt.checking.schedules import check_result, check_schedule  # noqa: F401
