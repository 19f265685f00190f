"""What already sets a workload's replicas and sizes: HPAs, KEDA's ScaledObjects and VPAs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autopilot.clients.kubernetes import Object
from autopilot.cluster import disruption, pods, rescaling
from autopilot.cluster.snapshot import Snapshot
from autopilot.cluster.workloads import Workload, controller_of
from autopilot.horizontal import manifests
from autopilot.model.hpa import Hpa, Metric
from autopilot.model.kinds import HPA, SCALABLE_KINDS, SCALED_OBJECT, WORKLOAD_APIS
from autopilot.model.owners import Ref
from autopilot.model.scaling import TARGETS, Scaler, Slot
from autopilot.model.units import RESOURCE_KEYS

_KEDA_PAUSE = "autoscaling.keda.sh/paused"


class Autoscalers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._hpas = _by_target(snapshot.objects[HPA], "scaleTargetRef")
        self._vpas = _by_target(snapshot.objects["VerticalPodAutoscaler"], "targetRef")
        self._scaled_objects = {body["metadata"]["uid"]: body for body in snapshot.objects[SCALED_OBJECT]}
        self.budgets = disruption.Budgets(snapshot)

    def without_a_target(self) -> Iterator[tuple[Ref, str]]:
        """Each such HPA's target and name. A kind that Autopilot does not list may well exist."""
        existing = {
            Ref(body["metadata"]["namespace"], kind, body["metadata"]["name"])
            for kind in SCALABLE_KINDS
            for body in self._snapshot.objects[kind]
        }
        for ref, hpas in self._hpas.items():
            if ref.kind in WORKLOAD_APIS and ref not in existing:
                yield from ((ref, hpa["metadata"]["name"]) for hpa in hpas)

    def scaler(self, workload: Workload) -> Scaler | None:
        if workload.ref.kind not in SCALABLE_KINDS:
            return None
        if hpas := self._hpas.get(workload.ref):
            found = self._of_hpas(workload, hpas)
        else:
            count = Slot("/spec/replicas", workload.body["spec"].get("replicas"))
            fixed = f"{workload.operator} owns the workload" if workload.operator else ""
            found = _scaler(workload.ref.kind, workload.body, {"replicas": count}, fixed)
        n_ready = sum(map(pods.is_ready, workload.pods))
        return replace(found, n_ready=n_ready, budget_floor=self.budgets.floor(workload))

    def columns(self, workload: Workload, scaler: Scaler | None, container: str) -> dict[str, Any]:
        hpas = self._hpas.get(workload.ref, [])
        columns: dict[str, Any] = {
            "hpa": _names(hpas),
            "max_replicas": max([workload.replicas, *(hpa["spec"]["maxReplicas"] for hpa in hpas)]),
            "vpa": _names([vpa for vpa in self._vpas[workload.ref] if _is_active(vpa)]),
            "hpa_fixed": _why_targets_are_fixed(workload, scaler) if scaler and hpas else "",
        }
        # The scaler has read the first, which is nearly always the only one.
        read = [scaler.hpa] if scaler and scaler.hpa else []
        read += map(manifests.read, hpas[len(read) :])
        for key in RESOURCE_KEYS:
            metrics = [metric for hpa in read for metric in _utilisations(hpa, key)]
            columns[f"{key}_scaled_by_hpa"] = any(metric.counts(container) for metric in metrics)
            columns[f"{key}_hpa_target"] = metrics[0].target if metrics else None
        return columns

    def _of_hpas(self, workload: Workload, bodies: list[Object]) -> Scaler:
        body, owner = bodies[0], controller_of(bodies[0])
        hpa = manifests.read(body)
        if owner and (scaled_object := self._scaled_objects.get(owner["uid"])):
            found = _of_scaled_object(scaled_object, hpa)
        else:
            fixed = f"{owner['kind']}/{owner['name']} owns the HPA" if owner else ""
            found = _scaler(HPA, body, _hpa_slots(body, hpa), fixed)

        problems = []
        if len(bodies) > 1:
            problems.append(f"Several HPAs scale it: {_names(bodies)}. Kubernetes then follows none of them.")
        named = body["spec"]["scaleTargetRef"].get("apiVersion", "")
        served = WORKLOAD_APIS[workload.ref.kind].api_version
        # OpenShift still takes a DeploymentConfig's old name, v1.
        is_legacy = (named, workload.ref.kind) == ("v1", "DeploymentConfig")
        if named.rpartition("/")[0] != served.rpartition("/")[0] and not is_legacy:
            problems.append(f"Its scaleTargetRef has the apiVersion {named!r}, and must have {served}.")
        fixed = "the HPA is broken" if problems else found.fixed
        return replace(found, hpa=hpa, problems=tuple(problems), fixed=fixed)


def _scaler(kind: str, body: Object, slots: dict[str, Slot], fixed: str) -> Scaler:
    slots = {
        name: replace(slot, is_ours=rescaling.is_ours(body, slot.pointer)) for name, slot in slots.items()
    }
    return Scaler(
        kind=kind, name=body["metadata"]["name"], uid=body["metadata"]["uid"], slots=slots, fixed=fixed
    )


def _hpa_slots(body: Object, hpa: Hpa) -> dict[str, Slot]:
    target = {"/spec/scaleTargetRef/name": hpa.target_name}
    slots = {
        "min_replicas": Slot("/spec/minReplicas", body["spec"].get("minReplicas"), target),
        "max_replicas": Slot("/spec/maxReplicas", hpa.max_replicas, target),
    }
    for key, setting in zip(RESOURCE_KEYS, TARGETS, strict=True):
        for metric in _utilisations(hpa, key) if body["spec"].get("metrics") else ():
            source = "containerResource" if metric.container else "resource"
            at = f"/spec/metrics/{hpa.metrics.index(metric)}/{source}"
            anchors = target | {f"{at}/name": key, f"{at}/container": metric.container or None}
            slots[setting] = Slot(f"{at}/target/averageUtilization", int(metric.target), anchors)
    return slots


def _of_scaled_object(body: Object, hpa: Hpa) -> Scaler:
    spec = body["spec"]
    slots = {"max_replicas": Slot("/spec/maxReplicaCount", spec.get("maxReplicaCount"))}
    # A floor would stop KEDA from scaling to zero, which is its default.
    if spec.get("minReplicaCount") and spec.get("idleReplicaCount") is None:
        slots["min_replicas"] = Slot("/spec/minReplicaCount", spec["minReplicaCount"])
    for index, trigger in enumerate(spec.get("triggers") or []):
        for key, setting in zip(RESOURCE_KEYS, TARGETS, strict=True):
            value = (trigger.get("metadata") or {}).get("value")
            # Until KEDA has passed an edit on, the HPA and its source disagree.
            if trigger.get("type") == key and [f"{m.target:g}" for m in _utilisations(hpa, key)] == [
                str(value)
            ]:
                at = f"/spec/triggers/{index}"
                slots[setting] = Slot(f"{at}/metadata/value", value, {f"{at}/type": key})
    annotations = body["metadata"].get("annotations") or {}
    paused = any(name.startswith(_KEDA_PAUSE) and value != "false" for name, value in annotations.items())
    owner = controller_of(body)
    fixed = (
        "KEDA is paused"
        if paused
        else f"{owner['kind']}/{owner['name']} owns the ScaledObject"
        if owner
        else ""
    )
    return _scaler(SCALED_OBJECT, body, slots, fixed)


def _why_targets_are_fixed(workload: Workload, scaler: Scaler) -> str:
    if scaler.fixed or not scaler.hpa:
        return scaler.fixed
    if workload.rollout_note:
        return "a patch would not roll its pods"
    if workload.replicas == 0:
        return "it is scaled to zero"
    for key, setting in zip(RESOURCE_KEYS, TARGETS, strict=True):
        n_metrics = len(_utilisations(scaler.hpa, key))
        if n_metrics > 1:
            return f"it has several targets for {key}"
        if n_metrics and setting not in scaler.slots:
            return f"its {scaler.kind} does not spell out that target"
    return ""


def _utilisations(hpa: Hpa, resource: str) -> list[Metric]:
    """An absolute target does not depend on the request, so it is not among these."""
    return [metric for metric in hpa.metrics_of(resource) if metric.target_type == "Utilization"]


def _by_target(autoscalers: list[Object], target_field: str) -> defaultdict[Ref, list[Object]]:
    found = defaultdict(list)
    for autoscaler in autoscalers:
        target = (autoscaler.get("spec") or {}).get(target_field) or {}
        ref = Ref(autoscaler["metadata"]["namespace"], target.get("kind", ""), target.get("name", ""))
        found[ref].append(autoscaler)
    return found


def _is_active(vpa: Object) -> bool:
    return (vpa["spec"].get("updatePolicy") or {}).get("updateMode") != "Off"


def _names(autoscalers: list[Object]) -> str:
    return ", ".join(autoscaler["metadata"]["name"] for autoscaler in autoscalers)
