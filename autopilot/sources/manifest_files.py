"""A YAML or JSON file of manifests, as `kubectl apply` takes."""

from pathlib import Path
from typing import Any

from autopilot.model.errors import InputError
from autopilot.model.units import MIB
from autopilot.model.yaml_files import read_documents

MAX_FILE_BYTES = 8 * MIB


def read(path: Path) -> list[dict[str, Any]]:
    documents = [found for found in read_documents(path, MAX_FILE_BYTES) if found is not None]
    try:
        bodies = [body for document in documents for body in document.get("items") or [document]]
        return [
            body | {"metadata": {"namespace": "default"} | body["metadata"]}
            for body in bodies
            if body["kind"]
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path} must hold Kubernetes manifests, each with a kind and metadata.") from None
