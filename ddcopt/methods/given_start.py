"""These names live in `ddcopt.methods.audit`."""

from ddcopt.methods.audit import offer_certified_bound as offer_certified_bound
from ddcopt.methods.audit import starting_schedule as starting_schedule
