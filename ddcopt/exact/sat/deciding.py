"""These names live in `ddcopt.exact.sat.refuting`."""

from ddcopt.exact.sat.refuting import SOURCE as SOURCE
from ddcopt.exact.sat.refuting import SatAnswer as SatAnswer
from ddcopt.exact.sat.refuting import decide_by_sat as decide_by_sat
