"""The config file, with the command line's options laid over it."""

from autopilot.model.config import load
from autopilot.model.overrides import with_cluster, with_source

__all__ = ["load", "with_cluster", "with_source"]
