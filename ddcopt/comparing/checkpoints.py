"""The address at which `planning` finds `Checkpoints`."""

from ddcopt.methods.checkpoints import Checkpoints as Checkpoints
