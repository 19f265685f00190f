"""Gathers from the warehouse what the pages show. Nothing here writes to it."""
