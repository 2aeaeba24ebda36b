"""These names live in `ddcopt.bounds.critical_path`."""

from ddcopt.bounds.critical_path import horizon_for as horizon_for
from ddcopt.bounds.critical_path import useful_horizon as useful_horizon
