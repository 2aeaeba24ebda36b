"""The three papers' experiments, run again on paired seeds."""

from ddcopt.papers.reproducing import reproduce

__all__ = ["reproduce"]
