"""These names live in `ddcopt.search.makespan_search`."""

from ddcopt.search.makespan_search import CapacitySearch as CapacitySearch
