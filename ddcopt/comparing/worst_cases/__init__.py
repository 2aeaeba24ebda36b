"""The small instance on which a policy does worst."""

from ddcopt.comparing.worst_cases.finding import worst_case as worst_case
from ddcopt.comparing.worst_cases.outcome import WorstCase as WorstCase
