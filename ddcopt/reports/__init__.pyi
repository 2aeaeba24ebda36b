from .schedule_plot import plot as plot
from .study_page import report as report
