"""Reads workloads from the Kubernetes API, and patches their resources."""
