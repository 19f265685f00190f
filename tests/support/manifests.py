"""Small Kubernetes objects."""

APPROVE = {"autopilot/mode": "approve"}

# No OpenShift, Argo, KEDA or VPA runs in the tests. Definitions with these names stand in for their APIs.
CUSTOM_KINDS = {
    "DeploymentConfig": "apps.openshift.io/v1",
    "Rollout": "argoproj.io/v1alpha1",
    "ScaledObject": "keda.sh/v1alpha1",
    "VerticalPodAutoscaler": "autoscaling.k8s.io/v1",
}
_VERSIONS = CUSTOM_KINDS | {"ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}


def manifest(api_version, kind, namespace, name, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}} | (
        {"namespace": namespace} if namespace else {}
    )
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def container(name="app", cpu="1", memory="1Gi", limits=None, **fields):
    requests = {key: value for key, value in (("cpu", cpu), ("memory", memory)) if value}
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {
        "name": name,
        "image": "example.invalid/app",
        **({"resources": resources} if resources else {}),
        **fields,
    }


def workload(
    namespace, name, kind="Deployment", containers=None, replicas=2, annotations=APPROVE, pod=None, **spec
):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": containers or [container()], **(pod or {})},
    }
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template}
        spec |= job if kind == "Job" else {"schedule": "0 * * * *", "jobTemplate": {"spec": job}}
    else:
        plain_selector = kind in ("DeploymentConfig", "ReplicationController")
        spec |= {"selector": labels if plain_selector else {"matchLabels": labels}, "template": template}
        spec |= {} if kind == "DaemonSet" else {"replicas": replicas}
    return manifest(_VERSIONS.get(kind, "apps/v1"), kind, namespace, name, annotations, spec=spec)


def utilisation(percent, resource="cpu", container=None):
    source = {"name": resource, "target": {"type": "Utilization", "averageUtilization": percent}}
    if container:
        return {"type": "ContainerResource", "containerResource": source | {"container": container}}
    return {"type": "Resource", "resource": source}


def hpa(target, metrics, max_replicas=4, **fields):
    reference = {
        "apiVersion": target["apiVersion"],
        "kind": target["kind"],
        "name": target["metadata"]["name"],
    }
    spec = {"scaleTargetRef": reference, "maxReplicas": max_replicas, "metrics": metrics, **fields}
    namespace = target["metadata"]["namespace"]
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", namespace, reference["name"], spec=spec)


def owned_by(body, kind, name, api_version="example.com/v1"):
    owner = {
        "apiVersion": api_version,
        "kind": kind,
        "name": name,
        "uid": f"uid-of-{name}",
        "controller": True,
    }
    return body | {"metadata": body["metadata"] | {"ownerReferences": [owner]}}


def stand_in_definition(kind, api_version):
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"status": {}},
    }
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [served],
    }
    annotations = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
    return manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        f"{plural}.{group}",
        annotations,
        spec=spec,
    )


def binding(role, users):
    group = "rbac.authorization.k8s.io"
    return manifest(
        role["apiVersion"],
        role["kind"] + "Binding",
        role["metadata"].get("namespace"),
        role["metadata"]["name"],
        roleRef={"apiGroup": group, "kind": role["kind"], "name": role["metadata"]["name"]},
        subjects=[{"apiGroup": group, "kind": "User", "name": user} for user in users],
    )
