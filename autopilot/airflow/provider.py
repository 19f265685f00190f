"""What Airflow learns of the package. It loads this while it reads its own config, so it imports nothing."""

from typing import Any, NamedTuple

from autopilot import __version__

DEFAULT_DAG_ID = "autopilot_recommend"


class Form(NamedTuple):
    #: With no underscore, since it is also the scheme of a connection given as a URI.
    conn_type: str
    title: str
    hook: str
    #: The label and the example of each of Airflow's own fields that it shows.
    standard: dict[str, tuple[str, str]]
    #: The label and the help of each extra. Airflow hides the value of one whose name holds "secret".
    extras: dict[str, tuple[str, str]]

    def behaviour(self, hidden_key: str) -> dict[str, Any]:
        return {
            hidden_key: [name for name in ("port", "schema", "login") if name not in self.standard],
            "relabeling": {name: label for name, (label, _) in self.standard.items()},
            "placeholders": {name: example for name, (_, example) in self.standard.items()},
        }


PROMETHEUS = Form(
    "autopilotprometheus",
    "Prometheus (Autopilot)",
    "PrometheusHook",
    standard={
        "host": ("URL", "http://prometheus.monitoring:9090"),
        "login": ("User name", "Only for basic authentication"),
        "password": ("Password or token", "With no user name, it is a bearer token"),
    },
    extras={
        "tenant": ("Tenant", "For Mimir or Cortex. It is sent as X-Scope-OrgID."),
        "secret_headers": ("Other headers", 'As JSON, such as {"X-Api-Key": "..."}.'),
    },
)
KUBERNETES = Form(
    "autopilotkubernetes",
    "Kubernetes (Autopilot)",
    "KubernetesHook",
    standard={
        "host": ("API server", "https://api.example.com:6443"),
        "password": ("Token", "A service account's token"),
    },
    extras={
        "certificate_authority_data": ("CA certificate", "In base64, as in a kubeconfig."),
        "secret_kube_config": (
            "Kubeconfig",
            "In place of a server and a token. Paste the output of "
            "`kubectl config view --minify --flatten -o json`.",
        ),
        "kube_config_path": ("Kubeconfig file", "In place of a server and a token: a path on the workers."),
        "cluster_context": ("Context", "Of the kubeconfig, if not its current one."),
    },
)


def get_provider_info() -> dict[str, Any]:
    dag_id = {
        "description": "The DAG whose config the pages use, and whose readers may see them.",
        "version_added": None,
        "type": "string",
        "example": None,
        "default": DEFAULT_DAG_ID,
    }
    return {
        "package-name": "autopilot-autoscaler",
        "name": "Autopilot",
        "description": "Sizes Kubernetes and OpenShift workloads from their own history.",
        "versions": [__version__],
        "connection-types": [_connection_type(PROMETHEUS), _connection_type(KUBERNETES)],
        "extra-links": ["autopilot.airflow.links.AutopilotLink"],
        "config": {"autopilot": {"description": "Autopilot's pages.", "options": {"dag_id": dag_id}}},
    }


def _connection_type(form: Form) -> dict[str, Any]:
    fields = {
        name: {
            "label": label,
            "description": description,
            "schema": {"type": ["string", "null"]} | ({"format": "password"} if "secret" in name else {}),
        }
        for name, (label, description) in form.extras.items()
    }
    return {
        "connection-type": form.conn_type,
        "hook-class-name": f"autopilot.airflow.hooks.{form.hook}",
        "hook-name": form.title,
        "conn-fields": fields,
        "ui-field-behaviour": form.behaviour("hidden-fields"),
    }
