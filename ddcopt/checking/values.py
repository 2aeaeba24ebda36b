"""Names of the checker, which is in `ddcopt.checking.schedules`."""

from ddcopt.checking.schedules import energy_of as energy_of
