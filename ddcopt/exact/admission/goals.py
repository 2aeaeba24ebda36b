"""The two counts that the admission models minimise, one after the other."""

from enum import Enum

from ddcopt.backends.run import Run


class AdmissionGoal(Enum):
    """The dropped jobs are the objective's value, and the inter-rack jobs are its second value."""

    DROPPED = "dropped"
    INTER_RACK = "inter-rack"

    def is_proven(self, run: Run) -> bool:
        """Whether the run's best schedule meets the bound on this count."""
        if self is AdmissionGoal.DROPPED:
            return run.value == run.lower_bound
        return run.second_value == run.second_bound

    def offer_bound(self, run: Run, count: int, source: str) -> None:
        """Hand the run a proven bound on this count."""
        if self is AdmissionGoal.DROPPED:
            run.offer_bound(count, source)
        else:
            run.offer_second_bound(count)
