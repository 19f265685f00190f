"""The files that `autopilot init` writes."""

import json
import shlex
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from autopilot.model import config, shipped
from autopilot.model.errors import InputError

CONFIG_NAME = "autopilot.yaml"
SCHEMA_NAME = "autopilot.schema.json"
_PACKAGE = Path(__file__).parents[1]


def config_files(
    folder: Path, prometheus: str | None, warehouse: str | None, context: str | None
) -> dict[Path, str]:
    template = Template((_PACKAGE / "cli" / "starter.yaml").read_text(encoding="utf-8"))
    text = template.substitute(
        warehouse=_line(
            "warehouse", warehouse and config.load(warehouse=warehouse).warehouse, "~/.autopilot/warehouse"
        ),
        context=_line("context", context, "prod"),
        url=_line("url", prometheus and _plain_url(prometheus), "http://localhost:9090"),
    )
    return {folder / CONFIG_NAME: text, folder / SCHEMA_NAME: schema_text()}


def schema_text() -> str:
    return (_PACKAGE / "model" / SCHEMA_NAME).read_text(encoding="utf-8")


def dag_files(folder: Path) -> dict[Path, str]:
    source = shipped.folder("dags")
    return {folder / path.name: path.read_text(encoding="utf-8") for path in sorted(source.glob("*.py"))}


def write_new(path: Path, text: str) -> str:
    """Says what it did. Exclusive creation replaces no file, and follows no link."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path.parent}: {error.strerror}.") from error
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return f"Kept   {path}" + ("" if _holds(path, text) else ", which differs from what init would write")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return f"Wrote  {path}"


def next_steps(folder: Path, dags: Path, *, knows_prometheus: bool) -> str:
    file = folder / CONFIG_NAME
    steps = [
        *([] if knows_prometheus else [f"Set Prometheus's url in {file}."]),
        f"export AUTOPILOT_CONFIG={shlex.quote(str(file.absolute()))}",
        "autopilot doctor    (checks the setup, and says how to fix each gap)",
        "autopilot run       (prints advice, and changes nothing)",
        f"To run it every hour, put the files of {dags} in Airflow's DAG folder, set AUTOPILOT_CONFIG\n"
        "     for Airflow too, and unpause autopilot_recommend.",
    ]
    return "\nNext:\n" + "\n".join(f"  {n}. {step}" for n, step in enumerate(steps, start=1))


def _line(key: str, value: str | None, example: str) -> str:
    # A JSON string is a YAML string, whatever it holds.
    return f"{key}: {json.dumps(value, ensure_ascii=False)}" if value else f"# {key}: {example}"


def _plain_url(url: str) -> str:
    """The config is meant for Git, so no secret goes in."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        parts = urlsplit("")
    if "@" in url or parts.query:
        raise InputError(
            "--prometheus must hold no password or token. Give the bare URL, then set bearer_token_file, "
            "or username and password_file, in the config."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("--prometheus must be a URL, such as http://localhost:9090.")
    return url.strip()


def _holds(path: Path, text: str) -> bool:
    try:
        return path.is_file() and path.read_text(encoding="utf-8", errors="replace") == text
    except OSError:
        return False
