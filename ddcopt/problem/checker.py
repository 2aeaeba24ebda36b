"""The former home of the schedule checker, which is in `ddcopt.checking.schedules`."""

from ddcopt.checking.schedules import _part, _remote_accesses, _Site, check_result, check_schedule

__all__ = ["_Site", "_part", "_remote_accesses", "check_result", "check_schedule"]
