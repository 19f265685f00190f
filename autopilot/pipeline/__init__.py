"""The stages. Each reads from and writes to the warehouse, so its callers pass only identifiers."""
