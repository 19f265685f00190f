"""Fills in endpoints and secrets from Airflow Connections. A Connection overrides the config."""

import json
from pathlib import Path
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret
from pydantic import SecretStr, TypeAdapter, ValidationError

from autopilot.airflow.compat import AirflowNotFoundException
from autopilot.airflow.provider import KUBERNETES, PROMETHEUS
from autopilot.clients.prometheus_sign_in import basic
from autopilot.model.bigquery import IDENTITIES, BigQuerySettings
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.errors import InputError
from autopilot.model.prometheus import PrometheusSettings


def with_kubernetes(cluster: ClusterSettings) -> ClusterSettings:
    """It reads the same extras as the Kubernetes provider's connection."""
    connection = _find(cluster)
    if connection is None:
        return cluster
    extra = connection.extra_dejson
    path, given = extra.get("kube_config_path"), extra.get("secret_kube_config") or extra.get("kube_config")
    if connection.conn_type == KUBERNETES.conn_type and (connection.host or connection.password):
        if path or given or extra.get("cluster_context"):
            raise InputError(
                f"The connection {cluster.connection} has both a server or token and a kubeconfig or "
                "context. Clear one of the two."
            )
        given = _kubeconfig_of(connection, cluster)
    text = given if not given or isinstance(given, str) else json.dumps(given)
    if text:
        mask_secret(text)
    return cluster.updated(
        # An in-cluster connection sets nothing else, and still says that there is a cluster.
        connection=cluster.connection,
        kubeconfig=Path(path) if path else None,
        kubeconfig_text=SecretStr(text) if text else None,
        context=extra.get("cluster_context") or None,
    )


def _kubeconfig_of(connection: Any, cluster: ClusterSettings) -> dict[str, Any]:
    url = _url(connection, "https")
    # With a part missing, the client would turn to another cluster, or send no identity.
    if not url or not connection.password:
        raise InputError(f"The connection {cluster.connection} needs both an API server and a token.")
    server = {"server": url.get_secret_value().rstrip("/")}
    if authority := connection.extra_dejson.get("certificate_authority_data"):
        server["certificate-authority-data"] = authority
    name = cluster.context or cluster.name
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"token": connection.password.strip()}}],
    }


def with_prometheus(cluster: ClusterSettings) -> ClusterSettings:
    """Our own type, or HTTP. A password with no login is a bearer token, and the extras are headers."""
    settings = cluster.prometheus
    connection = _find(settings)
    if connection is None:
        return cluster
    headers = {name: SecretStr(str(value)) for name, value in _headers(connection).items()}
    settings = settings.updated(url=_url(connection, "http"), headers=settings.headers | headers)
    if connection.login:
        settings = settings.signed_in_with(basic(connection.login, connection.password or ""))
    elif connection.password:
        settings = settings.signed_in_with(f"Bearer {connection.password}")
    return cluster.updated(prometheus=settings)


def _headers(connection: Any) -> dict[str, Any]:
    # A form saves its empty fields too.
    headers = {name: value for name, value in connection.extra_dejson.items() if value not in (None, "")}
    if connection.conn_type != PROMETHEUS.conn_type:
        return headers
    if "tenant" in headers:
        headers["X-Scope-OrgID"] = headers.pop("tenant")
    given = headers.pop("secret_headers", {})
    try:
        secret = TypeAdapter(dict[str, str]).validate_json(
            given if isinstance(given, str) else json.dumps(given)
        )
    except ValidationError:
        raise InputError(
            f'Write the headers of the connection {connection.conn_id} as JSON: {{"Name": "text"}}.'
        ) from None
    for value in secret.values():
        mask_secret(value)
    return headers | secret


def with_google(config: Config) -> Config:
    """It reads the same extras as the Google provider's connection."""
    settings = config.bigquery
    connection = _find(settings)
    if connection is None:
        return config
    extra = {
        name.removeprefix("extra__google_cloud_platform__"): value
        for name, value in connection.extra_dejson.items()
        if value
    }
    # To pass over one of these would be to sign in as someone else.
    for name in ("key_secret_name", "idp_issuer_url"):
        if name in extra:
            raise InputError(
                f"Autopilot cannot use the {name} of the connection {settings.connection}. Give it a key or "
                "a credential configuration file, or leave it to the default credentials."
            )
    if identity := _google_identity(extra):
        settings = settings.model_copy(update={"key_file": None, "key_json": None, "anonymous": False})
    chain = extra.get("impersonation_chain", ())
    chain = tuple(map(str.strip, chain.split(",") if isinstance(chain, str) else chain))
    settings = settings.updated(
        project=extra.get("project"), location=extra.get("location"), impersonation_chain=chain or None
    )
    return config.updated(bigquery=settings.updated(**identity))


def _google_identity(extra: dict[str, Any]) -> dict[str, Any]:
    # A connection given as a URI holds only text.
    if str(extra.get("is_anonymous")).lower() == "true":
        return {"anonymous": True}
    key = extra.get("keyfile_dict") or extra.get("key_path") or extra.get("credential_config_file")
    if not key:
        return {}
    text = key if isinstance(key, str) else json.dumps(key)
    if "keyfile_dict" in extra or text.lstrip().startswith("{"):
        return {"key_json": SecretStr(text)}
    return {"key_file": Path(text)}


def _url(connection: Any, default_scheme: str) -> SecretStr | None:
    if not connection.host:
        return None
    scheme, _, rest = connection.host.rpartition("://")
    host, _, prefix = rest.partition("/")
    # The form's Schema field holds the scheme, but a connection given as a URI puts its path there.
    if connection.schema in ("http", "https"):
        scheme = scheme or connection.schema
    else:
        prefix = prefix or connection.schema or ""
    scheme = scheme or ("https" if connection.conn_type == "https" else default_scheme)
    port = f":{connection.port}" if connection.port else ""
    return SecretStr(f"{scheme}://{host}{port}/{prefix}")


def _find(settings: ClusterSettings | PrometheusSettings | BigQuerySettings) -> Any:
    """The default Connection is only for an endpoint or an identity that the config leaves open."""
    named = "connection" in settings.model_fields_set
    if not named and settings.model_fields_set & {"url", "kubeconfig", "kubeconfig_text", *IDENTITIES}:
        return None
    try:
        return Connection.get(settings.connection)
    except AirflowNotFoundException:
        if named:
            raise InputError(
                f"Airflow has no connection {settings.connection}. Add it, or fix the config."
            ) from None
        return None
