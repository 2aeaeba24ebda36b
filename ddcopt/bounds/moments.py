"""These names live in `ddcopt.bounds.prices`."""

from ddcopt.bounds.prices import Moments as Moments
