"""The released address of `ddcopt.papers`."""

from ddcopt.papers import reproduce

__all__ = ["reproduce"]
