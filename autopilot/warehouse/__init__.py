"""Everything that Autopilot stores, as Delta tables or in BigQuery."""
