"""What a kustomization's local files say about an object. It runs no program and fetches nothing."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from autopilot.gitops.files import Reader, naming
from autopilot.gitops.nodes import LOADER
from autopilot.model import yaml_limits
from autopilot.model.errors import InputError
from autopilot.model.git import Item, Steps

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
#: Where Autopilot's patches go, within a kustomization's folder.
PATCH_FOLDER = "autopilot"
# These can set any field, in ways that only Kustomize can work out.
_OPAQUE = ("components", "patchesJson6902", "replacements", "replicas", "transformers")
# These can add objects, or rename them.
_SOURCES = ("components", "generators", "helmCharts", "replacements", "transformers")


@dataclass(frozen=True)
class Manifest:
    kind: str
    #: As it stands when the kustomization's patches are applied.
    name: str
    namespace: str
    #: The object, and then each merge patch of it.
    layers: list[Any] = field(default_factory=list)
    #: Whether the layers are all that can have set its values.
    is_certain: bool = True

    def value(self, path: Steps) -> Any:
        found = [value for layer in self.layers for value in at(layer, path)]
        return found[-1] if found and self.is_certain else None


#: Stands for whatever no local file shows, such as the objects of a remote base.
UNSEEN = Manifest("", "", "")


def at(body: Any, path: Steps) -> list[Any]:
    """The value at that path, or nothing."""
    for step in path:
        if isinstance(step, Item) and isinstance(body, list):
            body = next((item for item in body if at(item, (step.key,)) == [step.value]), None)
        elif isinstance(body, dict) and step in body:
            body = body[step]
        else:
            return []
    return [body]


def file_in(read: Reader, folder: str) -> str | None:
    paths = (posixpath.normpath(posixpath.join(folder, name)) for name in FILE_NAMES)
    return next((path for path in paths if read(path) is not None), None)


def load(text: str | None) -> list[Any]:
    try:
        yaml_limits.check(yaml.parse(text or "", Loader=LOADER))
        return [body for body in yaml.load_all(text or "", Loader=LOADER) if body]
    except (yaml.YAMLError, ValueError):
        return []


def settings_in(read: Reader, folder: str) -> dict[str, Any]:
    file = file_in(read, folder)
    text = file and read(file)
    with naming(file or folder):
        return next((body for body in load(text) if isinstance(body, dict)), {})


def under(read: Reader, folder: str, above: tuple[str, ...] = ()) -> list[Manifest]:
    """The objects as Autopilot's own patches in this folder find them."""
    settings = {} if folder in above else settings_in(read, folder)
    found: list[Manifest] = []
    for entry in [*(settings.get("resources") or []), *(settings.get("bases") or [])]:
        path = posixpath.normpath(posixpath.join(folder, entry))
        try:
            bodies = load(read(path))
            found += _objects(bodies) if bodies else _built(read, path, (*above, folder))
        except InputError:
            # A link that is not followed, or a file past the limits.
            found.append(UNSEEN)
    if not found or any(settings.get(key) for key in _SOURCES):
        found.append(UNSEEN)
    patches = list(_patches(read, folder, settings, with_own=bool(above)))
    is_certain = not any(settings.get(key) for key in _OPAQUE)
    return [_patched(replace(m, is_certain=m.is_certain and is_certain), patches) for m in found]


def _built(read: Reader, folder: str, above: tuple[str, ...]) -> Iterator[Manifest]:
    settings = settings_in(read, folder)
    for manifest in under(read, folder, above):
        name = f"{settings.get('namePrefix') or ''}{manifest.name}{settings.get('nameSuffix') or ''}"
        namespace = settings.get("namespace") or manifest.namespace
        yield replace(manifest, name=name, namespace=namespace) if manifest.kind else UNSEEN


def _objects(bodies: list[Any]) -> Iterator[Manifest]:
    for body in bodies:
        if at(body, ("kind",)) and at(body, ("metadata", "name")):
            metadata = body["metadata"]
            yield Manifest(body["kind"], str(metadata["name"]), metadata.get("namespace") or "", [body])
        else:
            yield UNSEEN


def _patches(
    read: Reader, folder: str, settings: dict[str, Any], with_own: bool
) -> Iterator[tuple[Any, Any]]:
    """Each patch's target, if it has one, and its body."""
    older = [{"patch" if "\n" in e else "path": e} for e in settings.get("patchesStrategicMerge") or []]
    for entry in [*older, *(settings.get("patches") or [])]:
        path = entry.get("path") or ""
        if with_own or not path.startswith(f"{PATCH_FOLDER}/"):
            text = entry.get("patch") or read(posixpath.normpath(posixpath.join(folder, path)))
            yield from ((entry.get("target"), body) for body in load(text))


def _patched(manifest: Manifest, patches: list[tuple[Any, Any]]) -> Manifest:
    if not manifest.kind:
        return UNSEEN
    names = (manifest.name, manifest.layers[0]["metadata"]["name"])
    for target, body in patches:
        if target:
            if target.get("kind", manifest.kind) == manifest.kind and _may_select(target, names):
                manifest = replace(manifest, is_certain=False)
        elif (
            at(body, ("kind",)) == [manifest.kind]
            and body["metadata"]["name"] in names
            and body["metadata"].get("namespace", manifest.namespace) == manifest.namespace
        ):
            manifest = replace(manifest, layers=[*manifest.layers, body])
    return manifest


def _may_select(target: dict[str, Any], names: tuple[str, str]) -> bool:
    pattern = str(target.get("name", ""))
    return pattern in names or not pattern.replace("-", "").isalnum()
