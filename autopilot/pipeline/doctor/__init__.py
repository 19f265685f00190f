"""Checks a setup, and changes nothing. Each module yields the checks of one part."""
