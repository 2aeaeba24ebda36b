from .schedule_plot import plot as plot
