"""Autopilot's own types of Airflow connection, as their forms save them."""

import base64
import json
from pathlib import Path

import pytest

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import InputError


@pytest.fixture
def filled(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    sdk = pytest.importorskip("airflow.sdk")
    from autopilot.airflow import connections

    def fill(kind, host=None, password=None, **extra):
        fields = {"host": host, "password": password, "extra": json.dumps(extra)}
        found = sdk.Connection(conn_id="mine", conn_type=f"autopilot{kind}", **fields)
        monkeypatch.setattr(sdk.Connection, "get", lambda _: found)
        return getattr(connections, f"with_{kind}")(ClusterSettings())

    return fill


def masked(text):
    from autopilot.airflow.compat import redact

    return redact(text)


def test_a_tenant_and_secret_headers_are_sent_and_empty_fields_are_not(filled):
    def headers(**extra):
        settings = filled("prometheus", "http://127.0.0.1:1", **extra).prometheus
        return {name: value.get_secret_value() for name, value in settings.headers.items()}

    assert headers(tenant=None, secret_headers="") == {}
    given = headers(tenant="shop", secret_headers='{"X-Key": "header-hunter2"}')
    assert given == {"X-Scope-OrgID": "shop", "X-Key": "header-hunter2"}
    assert masked("sent header-hunter2") == "sent ***"


@pytest.mark.parametrize("text", ["X-Key: hunter2", '["hunter2"]'])
def test_headers_that_are_no_json_object_are_refused_without_being_quoted(filled, text):
    with pytest.raises(InputError, match="headers of the connection mine as JSON") as refusal:
        filled("prometheus", secret_headers=text)
    assert "hunter2" not in str(refusal.value)


def test_a_server_with_a_token_or_a_pasted_kubeconfig_reaches_the_cluster(filled, cluster):
    text = cluster.kubeconfig("reader").read_text()
    server, token = json.loads(text)["clusters"][0]["cluster"], json.loads(text)["users"][0]["user"]["token"]
    authority = base64.b64encode(Path(server["certificate-authority"]).read_bytes()).decode()
    for settings in (
        filled("kubernetes", server["server"], token, certificate_authority_data=authority),
        filled("kubernetes", secret_kube_config=text, kube_config_path=None, cluster_context=""),
    ):
        assert "read" in Kubernetes(settings).identity()
    assert token not in masked(f"read {text}")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"host": "127.0.0.1:1"}, "needs both"),
        ({"password": "a-token"}, "needs both"),
        ({"host": "127.0.0.1:1", "password": "a-token", "kube_config_path": "file"}, "Clear one of the two"),
    ],
)
def test_half_a_way_or_two_ways_to_a_cluster_are_refused(filled, fields, cause):
    with pytest.raises(InputError, match=cause):
        filled("kubernetes", **fields)
