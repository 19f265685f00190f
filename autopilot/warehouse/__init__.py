"""Everything that Autopilot stores, as Delta tables."""
