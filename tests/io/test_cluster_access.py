"""Whom Autopilot trusts, and how few rights it needs."""

import json

import pytest

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import ServerError
from tests.support import manifests
from tests.support.processes import wait_for


def test_an_api_server_with_an_unknown_certificate_is_refused(cluster, tmp_path):
    kubeconfig = json.loads(cluster.kubeconfig("reader").read_text())

    def versions():
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        return Kubernetes(ClusterSettings(kubeconfig=tmp_path / "kubeconfig")).get("/api")["versions"]

    assert versions() == ["v1"]
    del kubeconfig["clusters"][0]["cluster"]["certificate-authority"]
    with pytest.raises(ServerError, match="CERTIFICATE_VERIFY_FAILED"):
        versions()


def test_roles_bound_in_one_namespace_are_enough_to_plan_apply_watch_and_roll_back(fleet, cluster, autopilot):
    for namespace, kind, name in (
        ("default", "Role", "autopilot-lease"),
        (fleet.namespace, "ClusterRole", "autopilot-apply"),
        (fleet.namespace, "ClusterRole", "autopilot-read"),
    ):
        role = manifests.manifest("rbac.authorization.k8s.io/v1", kind, None, name)
        metadata = {"namespace": namespace, "name": f"{name}-tenant"}
        cluster.create(manifests.binding(role, ["tenant"]) | {"kind": "RoleBinding", "metadata": metadata})
    fleet.add("cart")
    fleet.start()
    tenant = Kubernetes(ClusterSettings(kubeconfig=cluster.kubeconfig("tenant")))
    wait_for(lambda: tenant.get(cluster.path(fleet.bodies["cart"])), "the bindings")
    with pytest.raises(ServerError) as refused:
        tenant.get("/apis/apps/v1/deployments")
    assert refused.value.status == 403

    as_tenant = "--kubeconfig", cluster.kubeconfig("tenant")
    plan_id = autopilot.run(*as_tenant).plan_id
    applied = autopilot("apply", plan_id, "--yes", *as_tenant)
    assert (applied.exit_code, fleet.changed()) == (0, ["cart"]), applied.err
    assert autopilot.table("approvals")["approver"].tolist() == ["tenant"]
    assert autopilot("watch", *as_tenant).exit_code == 0
    undone = autopilot("rollback", plan_id, "--yes", *as_tenant)
    assert (undone.exit_code, fleet.changed()) == (0, []), undone.err


def test_a_list_so_large_that_the_server_compresses_it_is_read(cluster, namespace):
    """The API server does that from 128 KiB on, and sends it in chunks."""
    cluster.create(manifests.workload(namespace, "large", replicas=0, annotations={"note": "x" * 200_000}))
    (found,) = cluster.api.list_all(f"/apis/apps/v1/namespaces/{namespace}/deployments")
    assert len(found["metadata"]["annotations"]["note"]) == 200_000
