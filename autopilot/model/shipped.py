"""The folders that come with Autopilot: sql, dags and deploy."""

from pathlib import Path


def folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    # A wheel has it inside the package, and a checkout has it next door.
    return package / name if (package / name).is_dir() else package.parent / name
