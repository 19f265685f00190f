"""Parts of the extract stage."""
