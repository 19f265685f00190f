"""Sequences that the fault run found, each by itself."""

import pytest

from autopilot.cluster import lease
from autopilot.model.errors import ServerError
from autopilot.pipeline.delivery import recheck
from autopilot.warehouse.journal import Journal
from tests.support.manifests import manifest, workload
from tests.support.prometheus import History

LEASE = manifest("coordination.k8s.io/v1", "Lease", "default", lease.NAME)


@pytest.fixture
def apply(cluster, namespace, serve, plan_live, autopilot):
    """Applies one plan, and gives the exit code and the statuses on record."""
    cluster.create(workload(namespace, "shop", "DeploymentConfig"))
    history = History(scrape_seconds=120)
    history.workload(namespace, "shop", "DeploymentConfig")
    plan_id = plan_live(serve(history)).plan_id

    def run():
        result = autopilot("apply", plan_id, "--yes", "--kubeconfig", cluster.kubeconfig("applier"))
        return result.exit_code, list(autopilot.table("outcomes", "recorded_at")["status"])

    return run


def test_a_deposed_writer_leaves_the_audit_to_its_heir(apply, cluster, monkeypatch):
    record = Journal.record

    def depose(self, outcomes):
        if any(outcome.status == "done" for outcome in outcomes):
            cluster.merge(LEASE, {"spec": {"holderIdentity": "heir"}})
        record(self, outcomes)

    with monkeypatch.context() as patch:
        patch.setattr(lease, "TRUST_SECONDS", 0)
        patch.setattr(Journal, "record", depose)
        _, statuses = apply()
    cluster.delete(LEASE)
    assert statuses == ["started"]
    assert apply() == (0, ["started", "done"])


def test_a_failed_turn_is_on_record_but_does_not_bury_a_change_that_is_done(apply, monkeypatch):
    def fail(*_):
        raise ServerError("No.")

    with monkeypatch.context() as patch:
        patch.setattr(recheck, "look", fail)
        assert apply() == (1, ["failed"])
    assert apply() == (0, ["failed", "started", "done"])
    monkeypatch.setattr(lease.Lease, "__enter__", fail)
    assert apply() == (1, ["failed", "started", "done"])
