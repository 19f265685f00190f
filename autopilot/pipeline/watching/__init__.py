"""The watch stage, and its parts."""
