"""Explains the HPAs in a file of manifests, with no cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autopilot.cluster import pod_specs
from autopilot.horizontal import health, manifests
from autopilot.horizontal.controller import Pod
from autopilot.model.errors import MALFORMED, InputError, cause_of
from autopilot.model.hpa import Hpa
from autopilot.model.kinds import HPA, SCALABLE_KINDS
from autopilot.model.owners import Ref
from autopilot.sources import manifest_files


def of_file(path: Path, cpu_cores: Sequence[float]) -> Iterator[dict[str, Any]]:
    """`cpu_cores` is what each pod uses. The file must hold each HPA's target too."""
    bodies = manifest_files.read(path)
    by_ref = {Ref(b["metadata"]["namespace"], b["kind"], b["metadata"].get("name")): b for b in bodies}
    if not (hpas := [manifests.read(body) for body in bodies if body["kind"] == HPA]):
        raise InputError(f"{path} holds no {HPA}.")
    for hpa in hpas:
        target = by_ref.get(Ref(hpa.namespace, hpa.target_kind, hpa.target_name))
        if target is None or hpa.target_kind not in SCALABLE_KINDS:
            conditions = health.conditions(hpa, None, [])
            problems = [
                f"{health.missing_target(hpa.target_kind, hpa.target_name)} It was looked for in this file."
            ]
        else:
            pod, replicas = _template(target)
            pods = [_using(pod, hpa, cores) for cores in cpu_cores]
            conditions = health.conditions(hpa, len(pods) or replicas, pods or [pod] * replicas)
            problems = list(health.missing_requests(hpa, pod))
            if not (pods or problems):
                conditions = (conditions[0]._replace(message="For the other conditions, give --usage."),)
        yield {
            "namespace": hpa.namespace,
            "hpa": hpa.name,
            "kind": hpa.target_kind,
            "workload": hpa.target_name,
            "conditions": [condition._asdict() for condition in conditions],
            "problems": problems,
        }


def _template(workload: dict[str, Any]) -> tuple[Pod, int]:
    try:
        spec = pod_specs.of_workload(workload["kind"], workload)
        sizes = {c["name"]: pod_specs.effective_sizes(c, {}) for _, _, c in pod_specs.long_running(spec)}
        replicas = int(workload["spec"].get("replicas", 1))
    except MALFORMED as error:
        raise InputError(
            f"The {workload['kind']} {workload['metadata']['name']} cannot be read: {cause_of(error)}."
        ) from error
    requests = {
        (name, key): own[part, key] for name, own in sizes.items() for part, key in own if part == "requests"
    }
    return Pod(containers=tuple(sizes), requests=requests), replicas


def _using(pod: Pod, hpa: Hpa, cpu_cores: float) -> Pod:
    """All of it goes to the container that the HPA names, or else to the first."""
    named = next((metric.container for metric in hpa.metrics_of("cpu") if metric.container), None)
    busy = [named] if named else pod.containers[:1]
    return replace(pod, usage={(name, "cpu"): cpu_cores * (name in busy) for name in pod.containers})
