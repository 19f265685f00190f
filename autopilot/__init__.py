"""Autopilot sizes Kubernetes workloads from their own history."""

__version__ = "0.1.0"
