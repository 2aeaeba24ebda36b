"""How Slurm spells job ids, durations, counts, memory and lists of resources.

Each parser takes the text of one cell, and raises `ValueError` with a cause that does not repeat the text.
"""

import re
from collections import defaultdict
from decimal import Decimal
from functools import lru_cache

# An array task is 71_3, pending tasks are 71_[4-9%2], and a part of a heterogeneous job is 71+1.
JOB_ID = re.compile(r"\d+(?:_\d+|_\[[\d,:%.\]-]*|\+\d+)?")
STEP_ID = re.compile(r"\d+(?:[_+]\d+)?\.[\w+]+")
_DURATION = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d\d?))?(?::(\d\d?))?(\.\d{1,6})?")
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)(?:([KMGTP])i?B?)?", re.IGNORECASE)
_ENERGY = re.compile(r",energy=\d+")  # differs for every job, and so would spoil the cache
_PREFIXES = "KMGTP"  # each is 1024 times the one before
_FEWEST_BYTES = 2**20  # sacct gives a gres no unit, and one this large is a size, such as scratch space


def parse_job_id(text: str) -> str:
    """The id of a job, as it stands."""
    if not JOB_ID.fullmatch(text):
        raise ValueError("is not a job id such as 71, 71_3 or 71+1")
    return text


@lru_cache(maxsize=4096)
def parse_time_limit(text: str) -> int | Decimal:
    """The seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError("is not a Slurm duration such as 4:00, 1:00:00 or 2-12:00:00")
    days, first, second, third, fraction = match.groups("")
    if days or third:
        seconds = int(days or 0) * 86400 + int(first) * 3600 + int(second or 0) * 60 + int(third or 0)
    else:
        seconds = int(first) * 60 + int(second or 0)
    return seconds + Decimal(fraction) if fraction else seconds


def parse_elapsed(text: str) -> int | Decimal:
    """The seconds in a duration that sacct measured, which it never prints as a bare number."""
    if text.replace(".", "").isdecimal():
        raise ValueError("is a bare number; a column of seconds is named ElapsedRaw")
    return parse_time_limit(text)


@lru_cache(maxsize=4096)
def parse_count(text: str) -> Decimal:
    """A count of cores, nodes or seconds. sacct shortens a count such as 2048 to 2K."""
    number, prefix = _amount(text)
    return round(number * 1024 ** (_PREFIXES.index(prefix) + 1), 0) if prefix else number


@lru_cache(maxsize=4096)
def parse_gigabytes(text: str) -> Decimal:
    """The GB in an amount of memory. A bare number is in MB."""
    number, prefix = _amount(text)
    return number * Decimal(1024) ** (_PREFIXES.index(prefix or "M") - _PREFIXES.index("G"))


def parse_memory_request(text: str) -> tuple[Decimal, str]:
    """The GB in ReqMem, and "c" if they are for each core, "n" if for each node, or "" if for the job."""
    size = text.removesuffix("?")  # some versions print 0? for no request
    if size[-1:].lower() in ("c", "n"):
        return parse_gigabytes(size[:-1]), size[-1].lower()
    return parse_gigabytes(size), ""


def parse_resources(text: str) -> dict[str, Decimal]:
    """The amounts by name in a list such as `cpu=8,gres/gpu:a100=2,mem=32G,node=1`. Sizes are in GB.

    A type such as `:a100` is cut off. Names without a slash, such as `billing`, are left out,
    except `cpu`, `mem` and `node`. Equal lists share one dictionary, which must not be changed.
    """
    return _resources(_ENERGY.sub("", text))


@lru_cache(maxsize=2**14)
def _resources(text: str) -> dict[str, Decimal]:
    amounts: dict[str, Decimal] = {}
    sums_of_types: dict[str, Decimal] = defaultdict(Decimal)
    for item in text.lower().split(","):
        name, equals, amount = item.strip().partition("=")
        if not equals:
            raise ValueError("is not a list of resources such as cpu=8,mem=32G,node=1")
        if name == "mem" or name.startswith("bb/"):
            amounts[name] = parse_gigabytes(amount)
        elif name in ("cpu", "node"):
            amounts[name] = parse_count(amount)
        elif name.startswith("gres/") and ":" in name:
            sums_of_types[name.partition(":")[0]] += _count_or_size(amount)
        elif "/" in name:
            amounts[name] = _count_or_size(amount)
    for name, total in sums_of_types.items():
        amounts[name] = max(total, amounts.get(name, total))  # the untyped count includes the types
    return amounts


def _count_or_size(text: str) -> Decimal:
    count = parse_count(text)
    return count if count < _FEWEST_BYTES else count / 2**30


def parse_generic_resources(text: str) -> dict[str, Decimal]:
    """As `parse_resources`, for the AllocGRES of Slurm before 20.11, such as `gpu:a100:2,mic:1`."""
    items = re.findall(r"(?:^|,)(\w+(?::[^,:]+)?)[:=](\d{1,18}[KMGTP]?)\b", text)
    return parse_resources(",".join(f"gres/{name}={count}" for name, count in items)) if items else {}


@lru_cache(maxsize=4096)
def parse_node_list(text: str) -> Decimal:
    """The number of nodes in a list such as `n[01-04,07],gpu1`."""
    if text.lower() == "none assigned":
        return Decimal(0)
    nodes = 0
    for name in re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", text):
        in_name = 1
        for ranges in re.findall(r"\[(.*?)\]", name):
            ends = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges)
            in_name *= sum(int(last or first) - int(first) + 1 for first, last in ends)
        nodes += in_name
    return Decimal(nodes)


@lru_cache(maxsize=4096)
def parse_state(text: str) -> str:
    """A job's state, without who cancelled it."""
    match = re.fullmatch(r"([A-Z_]+)(?:\+| BY \S+)?", text.upper())
    if not match:
        raise ValueError("is not a state such as COMPLETED")
    return match[1]


def _amount(text: str) -> tuple[Decimal, str]:
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError("is not an amount such as 8 or 32G")
    return Decimal(match[1]), (match[2] or "").upper()
