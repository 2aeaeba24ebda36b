"""These names live in `ddcopt.exact.cpsat.proving`."""

from ddcopt.exact.cpsat.proving import pack_long_jobs as pack_long_jobs
