"""Plans and outcomes, laid out for people and for programs."""
