"""The papers' data centres and workloads, and a GPU cluster's, seeded."""

from ddcopt.generators.families import FAMILIES, PRESETS, datacenter, generate, parameters, workload

__all__ = ["FAMILIES", "PRESETS", "datacenter", "generate", "parameters", "workload"]
