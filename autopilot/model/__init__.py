"""The nouns that every other layer shares: workloads, usage, sizes, plans, units and policy."""
