from .history_plot import plot_history as plot_history
from .reproduction import write_reproduction as write_reproduction
from .schedule_plot import plot as plot
from .simulation_plot import plot_simulation as plot_simulation
from .size_plot import plot_size as plot_size
from .study_page import report as report
from .tree_plot import plot_datacenter as plot_datacenter
from .worst_case_plot import plot_worst_case as plot_worst_case
