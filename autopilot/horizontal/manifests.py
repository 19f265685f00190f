"""Reads an HPA's manifest in autoscaling/v1, v2beta1, v2beta2 or v2."""

import json
from dataclasses import replace
from typing import Any

from autopilot.model import quantities
from autopilot.model.errors import MALFORMED, InputError, cause_of
from autopilot.model.hpa import DEFAULT_DOWN, DEFAULT_METRIC, DEFAULT_UP, Hpa, Metric, RatePolicy, Rules

VERSIONS = ("autoscaling/v1", "autoscaling/v2beta1", "autoscaling/v2beta2", "autoscaling/v2")
# Version 1 has a field for CPU alone, and carries the rest in annotations.
_V1_PREFIX = "autoscaling.alpha.kubernetes.io/"
_SOURCES = ("Resource", "ContainerResource", "Pods", "Object", "External")
# Each spelling of a target, with the flat ones of v2beta1. An Object may have two, and then the average wins.
_TARGET_FIELDS: dict[str, Any] = {
    "averageUtilization": "Utilization",
    "targetAverageUtilization": "Utilization",
    "averageValue": "AverageValue",
    "targetAverageValue": "AverageValue",
    "value": "Value",
    "targetValue": "Value",
}

Object = dict[str, Any]


def read(manifest: Object) -> Hpa:
    metadata = manifest.get("metadata") or {}
    try:
        version = manifest.get("apiVersion", VERSIONS[-1])
        if version not in VERSIONS:
            raise ValueError(f"its apiVersion must be one of {', '.join(VERSIONS)}")
        spec = _from_v1(manifest) if version == VERSIONS[0] else manifest["spec"]
        hpa = Hpa(
            name=metadata["name"],
            namespace=metadata.get("namespace", "default"),
            target_kind=spec["scaleTargetRef"]["kind"],
            target_name=spec["scaleTargetRef"]["name"],
            min_replicas=int(1 if spec.get("minReplicas") is None else spec["minReplicas"]),
            max_replicas=int(spec["maxReplicas"]),
            metrics=tuple(map(_metric, spec.get("metrics") or [])) or (DEFAULT_METRIC,),
            behavior=_behavior(spec.get("behavior")),
        )
        if not 0 <= hpa.min_replicas <= hpa.max_replicas:
            raise ValueError("minReplicas must lie between 0 and maxReplicas")
    except MALFORMED as error:
        raise InputError(f"The HPA {metadata.get('name', '')} cannot be read: {cause_of(error)}.") from error
    return hpa


def _from_v1(manifest: Object) -> Object:
    spec, annotations = manifest["spec"], manifest["metadata"].get("annotations") or {}
    metrics = json.loads(annotations.get(f"{_V1_PREFIX}metrics", "[]"))
    if percent := spec.get("targetCPUUtilizationPercentage"):
        metrics.append({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": percent}})
    # This annotation spells its keys as Go does, with a capital.
    behavior = json.loads(
        annotations.get(f"{_V1_PREFIX}behavior", "null"),
        object_hook=lambda found: {_uncapitalised(key): value for key, value in found.items()},
    )
    for direction in ("Up", "Down"):
        if tolerance := annotations.get(f"{_V1_PREFIX}scale-{direction.lower()}-tolerance"):
            behavior = behavior or {}
            behavior[f"scale{direction}"] = (behavior.get(f"scale{direction}") or {}) | {
                "tolerance": tolerance
            }
    return spec | {"metrics": metrics, "behavior": behavior}


def _metric(entry: Object) -> Metric:
    if entry["type"] not in _SOURCES:
        raise ValueError(f"a metric's type must be one of {', '.join(_SOURCES)}")
    source = entry[_uncapitalised(entry["type"])]
    # In v2beta1, an Object's `target` names the object, and holds none of these fields.
    fields = source | (source.get("target") or {})
    spelling = next((name for name in _TARGET_FIELDS if fields.get(name) is not None), None)
    if spelling is None or not (target := quantities.parse(fields[spelling])):
        raise ValueError("each metric needs a target above 0")
    name = source.get("metricName") or (source.get("metric") or source)["name"]
    metric = Metric(entry["type"], name, _TARGET_FIELDS[spelling], target, source.get("container", ""))
    if metric.target_type == "Utilization" and not metric.is_of_resource:
        raise ValueError(f"the custom metric {name} needs an absolute target")
    return metric


def _behavior(behavior: Object | None) -> tuple[Rules, Rules] | None:
    if behavior is None:
        return None
    return _rules(behavior.get("scaleUp") or {}, DEFAULT_UP), _rules(
        behavior.get("scaleDown") or {}, DEFAULT_DOWN
    )


def _rules(written: Object, default: Rules) -> Rules:
    if written.get("selectPolicy") not in (None, "Max", "Min", "Disabled"):
        raise ValueError("selectPolicy must be Max, Min or Disabled")
    window, tolerance = written.get("stabilizationWindowSeconds"), written.get("tolerance")
    policies = (
        RatePolicy({"Percent": True, "Pods": False}[p["type"]], int(p["value"]), int(p["periodSeconds"]))
        for p in written.get("policies") or []
    )
    return replace(
        default,
        policies=tuple(policies) or default.policies,
        select=written.get("selectPolicy") or default.select,
        window_seconds=default.window_seconds if window is None else int(window),
        tolerance=None if tolerance is None else quantities.parse(tolerance),
    )


def _uncapitalised(word: str) -> str:
    return word[:1].lower() + word[1:]
