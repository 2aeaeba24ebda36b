"""What the notebooks share: prose with computed numbers, drawings, and the checks of the exercises."""

from course.checking import check, require
from course.cluster_log import write_synthetic_log
from course.lessons import lesson
from course.modes import Mode, Project
from course.presenting import COLOURS, say, use_style, with_dashes
from course.racks import draw_decision, nth_decision

__all__ = [
    "COLOURS",
    "Mode",
    "Project",
    "check",
    "draw_decision",
    "lesson",
    "nth_decision",
    "require",
    "say",
    "use_style",
    "with_dashes",
    "write_synthetic_log",
]
