"""What a policy answers, and the options that it may choose its answer from."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ddcopt.heuristics.resources import Resource

Choice = Mapping[str, str]  # the name of a pool for each kind, or for some of them so far


@dataclass(frozen=True, slots=True)
class Placement:
    """Start the job now on `pools` (names by kind), with this fraction of its memory remote."""

    pools: Choice
    remote_share: Decimal | float = 0


@dataclass(frozen=True, slots=True)
class Blocked:
    """Do not start the job now. The cause is a kind, "latency", "network" or a word of your own."""

    cause: str

    def __bool__(self) -> bool:
        return False


Answer = Placement | Blocked


class Option(NamedTuple):
    """A usable placement, with the job's duration on it and the amount that it takes of each resource."""

    placement: Placement
    duration: int
    needs: tuple[tuple[Resource, float], ...]
