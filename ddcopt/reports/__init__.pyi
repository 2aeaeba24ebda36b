from .schedule_plot import plot as plot
from .study_page import report as report
from .tree_plot import plot_datacenter as plot_datacenter
