"""Pure numerics that the recommenders share."""
