"""What the search for a worst case returns, or raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ddcopt.errors import PolicyError
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result


@dataclass(frozen=True)
class WorstCase:
    """An instance with the policy's schedule, and the optimum's or the other policy's as `reference`."""

    instance: Instance
    result: Result
    reference: Result
    against: str | None = None
    tried: int = 0  # instances
    notes: tuple[str, ...] = ()

    @property
    def ratio(self) -> float:
        """The policy's makespan over the reference's, both counted from the first release."""
        assert self.result.makespan is not None and self.reference.makespan
        first_release = min(job.release for job in self.instance.jobs)
        return (self.result.makespan - first_release) / (self.reference.makespan - first_release)

    @property
    def proven(self) -> bool:
        """False only if time ran out before the optimum was proven. The true ratio may then be higher."""
        return self.against is not None or self.reference.status == "optimal"

    @property
    def reference_name(self) -> str:
        return self.against or ("the optimum" if self.proven else "the best schedule found")

    def __repr__(self) -> str:
        return (
            f"<WorstCase of {self.result.method!r}: {len(self.instance.jobs)} jobs, makespan "
            f"{self.result.makespan} against {self.reference.makespan} for {self.reference_name}, "
            f"ratio {self.ratio:.2f}>"
        )


class PolicyFailed(PolicyError):
    """A policy's fault, with the generated `instance` that the user needs in order to mend it."""

    instance: Instance


@contextmanager
def naming_the_instance(instance: Instance) -> Iterator[None]:
    """Turn a `PolicyError` within the block into a `PolicyFailed` that carries the instance."""
    try:
        yield
    except PolicyError as error:
        failed = PolicyFailed(str(error))
        failed.instance = instance
        raise failed from error.__cause__
