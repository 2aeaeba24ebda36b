"""These names live in `ddcopt.exact.cpsat.solving`."""

from ddcopt.exact.cpsat.solving import Relaxation as Relaxation
from ddcopt.exact.cpsat.solving import build_model as build_model
from ddcopt.exact.cpsat.solving import why_too_large as why_too_large
