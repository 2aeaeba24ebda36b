"""What `solve` needs to know of a method."""

from collections.abc import Callable
from dataclasses import dataclass

from ddcopt.backends.run import Run


@dataclass(frozen=True)
class Method:
    """`run` gets a feasible problem, and offers schedules and bounds until the run says stop."""

    name: str
    run: Callable[[Run], None]
    packages: tuple[str, ...] = ()  # whose versions the result records
    is_policy: bool = False
