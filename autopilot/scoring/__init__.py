"""Pure numerics that score a schedule of sizes against what was used."""
