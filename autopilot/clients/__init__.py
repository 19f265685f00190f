"""Connections that the I/O layers share."""
