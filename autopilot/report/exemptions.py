"""The rules that keep Argo CD and Flux from reverting what Autopilot changes live."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
import yaml

from autopilot.clients.kubernetes import FIELD_MANAGER
from autopilot.model.inventory import CONTAINER_KEY, OPTED_IN_MODES, WORKLOAD_KEY
from autopilot.model.kinds import SCALER_APIS, WORKLOAD_APIS, pod_spec_path
from autopilot.model.scaling import TARGETS, Scaler

_LAST_STEP = "# Once these are in force, set `gitops_ignores_sizes: true` in those workloads' policy.\n"


class Target(NamedTuple):
    cluster: str
    namespace: str
    kind: str
    name: str

    @property
    def selector(self) -> dict[str, str]:
        group = (WORKLOAD_APIS | SCALER_APIS)[self.kind].api_version.rpartition("/")[0]
        return {"group": group, "kind": self.kind, "namespace": self.namespace, "name": self.name}


@dataclass
class Exemption:
    #: The containers whose resources Autopilot sets, and how many the template has in all.
    containers: list[str] = field(default_factory=list)
    n_containers: int = 0
    pointers: list[str] = field(default_factory=list)


def needed(inventory: pd.DataFrame) -> dict[Target, Exemption]:
    """Leaves out delivery by Git, since the controller would then ignore Autopilot's own commits."""
    found: defaultdict[Target, Exemption] = defaultdict(Exemption)
    rows = inventory[inventory["target_uid"] != ""].sort_values(CONTAINER_KEY).to_dict("records")
    for (cluster, namespace, *_), group in groupby(rows, key=lambda row: [row[c] for c in WORKLOAD_KEY]):
        pod = list(group)
        own = [row for row in pod if not row["injected"]]
        live = [row for row in own if row["mode"] in OPTED_IN_MODES and row["delivery"] != "git"]
        # A resize in place leaves the template alone, and pods are not in Git.
        if names := [row["container"] for row in live if row["delivery"] == "rollout"]:
            exemption = found[Target(cluster, namespace, live[0]["target_kind"], live[0]["target_name"])]
            exemption.containers, exemption.n_containers = names, len(own)
        for scaler in (Scaler.from_json(row["scaler"]) for row in pod if row["scaler"] and live):
            for pointer in _pointers(scaler, live[0]["horizontal"]):
                found[Target(cluster, namespace, scaler.kind, scaler.name)].pointers.append(pointer)
    return dict(sorted(found.items()))


def _pointers(scaler: Scaler, horizontal: str) -> Iterator[str]:
    # A new HPA takes over the count.
    moves_count = horizontal == "count" or horizontal.endswith("-hpa")
    for setting, slot in scaler.slots.items():
        if moves_count if setting == "replicas" else setting in TARGETS or horizontal != "off":
            yield slot.pointer


def for_argocd(exemptions: dict[Target, Exemption]) -> str:
    documents = []
    for cluster, own in groupby(exemptions.items(), key=lambda item: item[0].cluster):
        rules = []
        for target, exemption in own:
            spec = ".".join(pod_spec_path(target.kind))
            paths = [
                f'.{spec}.{list_name}[]? | select(.name == "{name}") | .resources'
                for name in exemption.containers
                for list_name in ("containers", "initContainers")
            ]
            ways = {"jqPathExpressions": paths, "jsonPointers": exemption.pointers}
            rule = {key: value for key, value in ways.items() if value}
            rules.append(target.selector | rule | {"managedFieldsManagers": [FIELD_MANAGER]})
        # Without this option the rules hide the difference, and the next sync still overwrites it.
        body = {"ignoreDifferences": rules, "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]}}
        documents.append(
            _document(f"Cluster {cluster}: merge into each Application that deploys these.", body)
        )
    return "".join(documents) + _LAST_STEP


def for_flux(exemptions: dict[Target, Exemption]) -> str:
    documents = []
    for cluster, own in groupby(exemptions.items(), key=lambda item: item[0].cluster):
        rules = []
        for target, exemption in own:
            spec = "/".join(pod_spec_path(target.kind))
            paths = [f"/{spec}/containers/{index}/resources" for index in range(exemption.n_containers)]
            # Flux reads a name as a regular expression.
            selector = target.selector | {"name": target.name.replace(".", "[.]")}
            rules.append(
                {"target": {k: v for k, v in selector.items() if v}, "paths": paths + exemption.pointers}
            )
        documents += [
            _document(
                f"Cluster {cluster}: for a Kustomization (kustomize-controller 1.9+).", {"ignore": rules}
            ),
            _document(f"Cluster {cluster}: for a HelmRelease.", {"driftDetection": {"ignore": rules}}),
        ]
    if any(exemption.n_containers > 1 for exemption in exemptions.values()):
        documents.append(
            "# Flux goes by position. For a native sidecar, add its initContainers/N/resources.\n"
        )
    return "".join(documents) + _LAST_STEP


def _document(comment: str, spec: dict[str, Any]) -> str:
    return f"---\n# {comment}\n" + yaml.safe_dump({"spec": spec}, sort_keys=False, width=200)
