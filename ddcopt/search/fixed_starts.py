"""These names live in `ddcopt.search.guided_search`."""

from ddcopt.search.guided_search import admitted_schedules as admitted_schedules
