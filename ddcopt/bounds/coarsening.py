"""These names live in `ddcopt.bounds.sequence`."""

from ddcopt.bounds.sequence import choose_rounding as choose_rounding
