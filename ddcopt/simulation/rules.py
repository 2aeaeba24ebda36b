"""The rules of a policy's queue: its order, its discipline, and what is known of durations."""

from dataclasses import dataclass
from decimal import Decimal
from random import Random

from ddcopt.errors import InputError, did_you_mean
from ddcopt.heuristics.interface import declares, ignores_durations
from ddcopt.heuristics.lookup import Policy
from ddcopt.heuristics.orders import ORDERS_WITHOUT_DURATIONS, OrderChoice, find_order
from ddcopt.problem.fields import THOUSANDTH, exact_number
from ddcopt.problem.instance import Job
from ddcopt.problem.limits import MAX_TIME

_BACKFILLING = ("easy", "conservative")
QUEUES = ("greedy", "fcfs", *_BACKFILLING)
_UNKNOWN_WORK = Decimal(1000)  # what every job's work appears to be when durations are unknown
_LARGEST_FACTOR = 1000  # by which an estimate may exceed the work


@dataclass(frozen=True)
class QueueRules:
    """How waiting jobs are offered to a policy. The defaults are those of the published policies.

    Args:
        order: one of `ORDERS`, "FILE.py:NAME", "MODULE:NAME", a sort key or a function of (jobs, free).
        queue: "greedy" lets any job pass a blocked one, "fcfs" none, "easy" those that do not delay the
            first, and "conservative" those that delay no waiting job.
        durations: what orders and policies see of a job's work: "exact", "unknown" or "estimated:F".
        seed: for the random order and the estimates.
    """

    order: OrderChoice = "own"
    queue: str = "greedy"
    durations: str = "exact"
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.order, str):
            text = self.order.strip()
            object.__setattr__(self, "order", text if ":" in text else text.lower().replace("_", "-"))
        find_order(self.order)
        object.__setattr__(self, "queue", str(self.queue).strip().lower())
        if self.queue not in QUEUES:
            raise InputError(
                f"unknown queue {self.queue!r}: choose from {', '.join(QUEUES)}"
                + did_you_mean(self.queue, QUEUES)
            )
        object.__setattr__(self, "durations", _checked_durations(str(self.durations)))

    def as_text(self) -> dict[str, str]:
        """The order, the discipline and the durations, by the names of their options."""
        order = self.order
        if not isinstance(order, str):
            order = getattr(order, "__name__", type(order).__name__)
        return {"order": order, "queue": self.queue, "durations": self.durations}

    def changed(self) -> dict[str, str]:
        """Those of `as_text` that are not at their default."""
        return {
            name: text
            for name, text in self.as_text().items()
            if getattr(self, name) != getattr(QueueRules, name)
        }

    def uses_durations(self, policy: Policy) -> bool:
        """Whether durations can steer a run. A user's code counts unless it has `ignores_durations`."""
        blind = declares(policy.source, ignores_durations) and self.order in ORDERS_WITHOUT_DURATIONS
        return self.durations != "unknown" and (self.queue in _BACKFILLING or not blind)

    def as_seen(self, job: Job) -> Job:
        """The job as orders and policies see it when durations are not exact.

        Its sensitivity is scaled with its work, so that it shows the slowdown and not the true duration.
        """
        if self.durations == "unknown":
            work = _UNKNOWN_WORK
            estimate = None
        else:
            most = Decimal(self.durations.partition(":")[2])
            draw = Decimal(Random(f"{self.seed} {job.name}").random()).quantize(THOUSANDTH)
            work = min(job.work * (1 + (most - 1) * draw), Decimal(MAX_TIME))
            estimate = job.estimate
        sensitivity = (
            min(job.sensitivity * work / job.work, Decimal(MAX_TIME)) if job.work else job.sensitivity
        )
        return job.replace(work=work, sensitivity=sensitivity, estimate=estimate)


def _checked_durations(text: str) -> str:
    word, colon, factor = (part.strip() for part in text.lower().partition(":"))
    if word in ("exact", "unknown") and not colon:
        return word
    try:
        most = exact_number(float(factor), _LARGEST_FACTOR)
    except ValueError:
        most = Decimal(0)
    if word != "estimated" or most < 1:
        raise InputError(
            f"durations must be exact, unknown or estimated:F with F from 1 to {_LARGEST_FACTOR}, "
            f"as in estimated:2; not {text!r}"
        )
    return f"estimated:{float(most):.12g}"
