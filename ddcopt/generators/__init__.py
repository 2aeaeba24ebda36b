"""The papers' data centres and workloads, seeded."""

from ddcopt.generators.families import FAMILIES, PRESETS, datacenter, generate, parameters, workload

__all__ = ["FAMILIES", "PRESETS", "datacenter", "generate", "parameters", "workload"]
