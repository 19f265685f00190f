"""Asks the API server which of the rights in deploy/ the caller lacks. Such a review stores nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import yaml

from autopilot.clients.kubernetes import CONCURRENCY, Kubernetes
from autopilot.model import shipped

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_MOST_NAMED = 5


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str = ""
    #: Empty for the whole cluster.
    namespace: str = ""


def role_file(kind: str) -> Path:
    return shipped.folder("deploy") / f"{kind}-role.yaml"


def of_role(role: str, served_groups: Collection[str]) -> list[Right]:
    """An extension that the cluster lacks needs no rights."""
    bodies = [b for kind in ("read", "apply") for b in yaml.safe_load_all(role_file(kind).read_bytes())]
    return [
        Right(verb, group, resource, name)
        for body in bodies
        if body["metadata"]["name"] == role
        for rule in body["rules"]
        for group in rule["apiGroups"]
        if group in ("", *served_groups)
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    ]


def lacking(client: Kubernetes, rights: Sequence[Right], namespaces: Collection[str] = ()) -> list[Right]:
    """A right that is not held throughout the cluster may still be bound in each of these namespaces."""
    denied = _denied(client, rights)
    if not namespaces:
        return denied
    return _denied(client, [_within(right, namespace) for namespace in namespaces for right in denied])


def describe(rights: Iterable[Right]) -> str:
    """Namespaces that lack the same rights are named together."""
    verbs: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for right in rights:
        verbs[right.namespace][right.verb].append(right.resource)
    places: dict[str, list[str]] = defaultdict(list)
    for namespace, by_verb in verbs.items():
        text = "; ".join(f"{verb} {few(resources)}" for verb, resources in by_verb.items())
        places[text].append(namespace)
    return " ".join(
        f"{f'In {few(names)}' if names[0] else 'Across the cluster'} it cannot {text}."
        for text, names in places.items()
    )


def few(names: Sequence[str]) -> str:
    n_more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {n_more} more" if n_more > 0 else "")


def _within(right: Right, namespace: str) -> Right:
    return right._replace(
        namespace=namespace, name=namespace if right.resource == "namespaces" else right.name
    )


def _denied(client: Kubernetes, rights: Sequence[Right]) -> list[Right]:
    def is_allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": subresource}
        return client.send("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})["status"][
            "allowed"
        ]

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        return [
            right for right, allowed in zip(rights, pool.map(is_allowed, rights), strict=True) if not allowed
        ]
