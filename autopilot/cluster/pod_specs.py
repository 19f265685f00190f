"""Reads a pod's spec: its containers, the sizes that they end up with, and how their heaps are sized."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from autopilot.clients.kubernetes import Object
from autopilot.model import quantities
from autopilot.model.changes import SIZE_FIELDS, Edit, Resources, quantity_in
from autopilot.model.kinds import pod_spec_path
from autopilot.model.units import RESOURCE_KEYS

_HEAP_SETTING = re.compile(
    r"-Xmx|MaxHeapSize|MaxRAM(Percentage|Fraction)|GOMEMLIMIT|max[-_]old[-_]space[-_]size|GCHeapHardLimit"
)

#: An amount for each of ("requests", "cpu") and the like that is set.
Amounts = dict[tuple[str, str], float]


def of_workload(kind: str, workload: Object) -> Object:
    return reduce(lambda parent, key: parent[key], pod_spec_path(kind), workload)


def long_running(spec: Object) -> Iterator[tuple[str, int, Object]]:
    """The list, index and body of each container and native sidecar."""
    for list_name in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(list_name) or []):
            if list_name == "containers" or container.get("restartPolicy") == "Always":
                yield list_name, index, container


def by_name(spec: Object) -> dict[str, Object]:
    return {container["name"]: container for _, _, container in long_running(spec)}


def written_sizes(resources: Resources) -> Amounts:
    """Parsed, since the API server rewrites 0.25 as 250m and 1024Mi as 1Gi."""
    written = {(section, name): quantity_in(resources, section, name) for section, name in SIZE_FIELDS}
    return {key: quantities.parse(value) for key, value in written.items() if value is not None}


def lowers(edit: Edit, key: str) -> bool:
    """Whether it takes some of this resource away. A new limit does, and a new request does not."""
    before, after = written_sizes(edit.before), written_sizes(edit.after)
    absent = {("requests", key): before.get(("limits", key), 0), ("limits", key): math.inf}
    return any(after.get(field, math.inf) < before.get(field, absent[field]) for field in absent)


def requests_of(resources: Resources, keys: Sequence[str]) -> list[float | None]:
    return [written_sizes(resources).get(("requests", key)) for key in keys]


def effective_sizes(container: Object, defaults: Amounts) -> Amounts:
    """What a new pod gets: a lone limit is also the request, and then the LimitRange's defaults apply."""
    written = written_sizes(container.get("resources"))
    implied = {
        ("requests", name): amount for (section, name), amount in written.items() if section == "limits"
    }
    return {key: amount for key, amount in (defaults | implied | written).items() if amount > 0}


def effective_block(container: Object, defaults: Amounts) -> Resources:
    """The same as a resources block. What the owner wrote keeps its spelling, and so its exact value."""
    written = container.get("resources") or {}
    block: dict[str, dict[str, str]] = {}
    for (section, key), amount in effective_sizes(container, defaults).items():
        spelled = (written.get(section) or {}).get(key) or (written.get("limits") or {}).get(key)
        block.setdefault(section, {})[key] = str(
            spelled or quantities.exact(amount, RESOURCE_KEYS.index(key))
        )
    return block


def why_no_resize(kind: str, spec: Object, container: Object) -> str:
    if kind in ("Job", "CronJob"):
        return "its pods are short-lived"
    if (spec.get("os") or {}).get("name") == "windows":
        return "Windows pods cannot be resized"
    restarts = any(p.get("restartPolicy") == "RestartContainer" for p in container.get("resizePolicy") or [])
    return "its resizePolicy would restart it" if restarts else ""


def qos_class(spec: Object, defaults: Amounts) -> str:
    containers = spec["containers"] + (spec.get("initContainers") or [])
    sizes = [effective_sizes(container, defaults) for container in containers]
    if not any(sizes):
        return "BestEffort"
    tied = all(len(s) == len(SIZE_FIELDS) and all(s[key] == s["limits", key[1]] for key in s) for s in sizes)
    return "Guaranteed" if tied else "Burstable"


def heap_setting(spec: Object, container: Object) -> str:
    """The name of what sizes the container's heap, or nothing. Values may be secret, and are not kept."""
    exposed = set(_exposed_resources(spec, container))
    for resource in ("requests.memory", "limits.memory"):
        if resource in exposed:
            return resource
    words = [*(container.get("command") or []), *(container.get("args") or [])]
    words += [f"{variable['name']}={variable.get('value')}" for variable in container.get("env") or []]
    match = _HEAP_SETTING.search(" ".join(map(str, words)))
    return match.group() if match else ""


def _exposed_resources(spec: Object, container: Object) -> Iterator[str]:
    """The container's own sizes that the downward API hands to it."""
    sources: list[Mapping[str, Object]] = [v.get("valueFrom") or {} for v in container.get("env") or []]
    for volume in spec.get("volumes") or []:
        for source in [volume, *((volume.get("projected") or {}).get("sources") or [])]:
            sources += (source.get("downwardAPI") or {}).get("items") or []
    for source in sources:
        reference = source.get("resourceFieldRef")
        if reference and (reference.get("containerName") or container["name"]) == container["name"]:
            yield reference["resource"]
