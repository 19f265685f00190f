"""The files that `autopilot init --pods` writes: a DAG file, and a copy of the modules that shape the DAGs.

They are read as text, since this layer does not import Airflow.
"""

import ast
import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from string import Template

from autopilot import __version__
from autopilot.model.errors import InputError

COPY_NAME = "autopilot_dags"
_PACKAGE = Path(__file__).parents[1]
_ENTRY = "autopilot.airflow.dags"
_OWN_IMPORT = re.compile(r"^(\s*from )autopilot\b", re.MULTILINE)

_DAG_FILE = Template('''"""Autopilot's Airflow DAGs, with every stage in a Kubernetes pod."""

import sys
from pathlib import Path

# Airflow puts only the top of the DAG folder on the path.
sys.path.append(str(Path(__file__).parent))

from $copy.airflow import dags  # noqa: E402

IMAGE = $image
# For a warehouse on a ReadWriteMany volume, add warehouse_claim="NAME" to both.
reading = dags.Pods(IMAGE, namespace="autopilot", service_account="autopilot-read")
writing = dags.Pods(IMAGE, namespace="autopilot", service_account="autopilot-apply")

recommend = dags.recommend_dag(pods=reading)
tune = dags.tune_dag(pods=reading)
apply = dags.apply_dag(pods=writing)
watch = dags.watch_dag(pods=writing)
rollback = dags.rollback_dag(pods=writing)
''')


def files(folder: Path, image: str) -> dict[Path, str]:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", image, re.ASCII) or "://" in image:
        raise InputError("--pods must name an image, such as registry.example.com/autopilot:0.1.0.")
    if plain := [path.name for path in sorted(folder.glob("autopilot_*.py")) if _imports_autopilot(path)]:
        raise InputError(
            f"{folder} holds {', '.join(plain)}, whose DAGs would clash with those of pod mode. "
            "Remove them, or name another folder with --dags."
        )
    copy = folder / COPY_NAME
    header = '"""Copied from Autopilot by `autopilot init --pods`. Do not edit."""\n\n'
    return {
        folder / "autopilot_in_pods.py": _DAG_FILE.substitute(copy=COPY_NAME, image=json.dumps(image)),
        # Otherwise Airflow would parse each module as a DAG file. As a glob or a regexp, it matches them all.
        copy / ".airflowignore": "airflow\nmodel\n",
        **{
            copy / path.relative_to(_PACKAGE): _OWN_IMPORT.sub(rf"\1{COPY_NAME}", _read(path))
            for path in _needed()
        },
        copy / "__init__.py": f'{header}__version__ = "{__version__}"\n',
    }


def next_steps(config_file: Path, dags: Path) -> str:
    steps = [
        f"In {config_file}, set Prometheus's url as the pods reach it, and a warehouse that all pods share.",
        "Name your Airflow's service account in deploy/pods.yaml, then: kubectl apply -f deploy/",
        "kubectl -n autopilot create secret generic autopilot-config "
        f"--from-file={shlex.quote(str(config_file))}",
        f"Put everything in {dags} in Airflow's DAG folder, and unpause autopilot_recommend.",
    ]
    return "\nNext:\n" + "\n".join(f"  {n}. {step}" for n, step in enumerate(steps, start=1))


def _needed() -> list[Path]:
    """The entry, and all that it imports. `tasks` loads the heavy modules by name, so they stay out."""
    found: set[Path] = set()
    names = [_ENTRY]
    while names:
        parts = names.pop().split(".")[1:]
        if parts and (path := _source_of(parts)) and path not in found:
            found.add(path)
            names += [".".join(["autopilot", *parts[:-1]]), *_imports_of(path)]
    return sorted(found)


def _source_of(parts: list[str]) -> Path | None:
    stem = _PACKAGE.joinpath(*parts)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


def _imports_of(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(_read(path))):
        if isinstance(node, ast.ImportFrom) and (module := node.module or "").split(".")[0] == "autopilot":
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _imports_autopilot(path: Path) -> bool:
    return path.is_file() and bool(_OWN_IMPORT.search(_read(path)))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
