"""Names of the checker, which is in `ddcopt.checking.schedules`."""

from ddcopt.checking.schedules import check_claims as check_admission  # noqa: F401
