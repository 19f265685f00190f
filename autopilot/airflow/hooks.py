"""Each type of connection needs a hook, which Airflow 3.1 asks for the form. `connections` reads them."""

from typing import Any

from airflow.sdk import BaseHook

from autopilot.airflow.provider import KUBERNETES, PROMETHEUS, Form


def _widgets(form: Form) -> dict[str, Any]:
    # Airflow calls this only where the library is installed.
    from wtforms import PasswordField, StringField  # type: ignore[import-untyped]

    return {
        name: (PasswordField if "secret" in name else StringField)(label, description=description)
        for name, (label, description) in form.extras.items()
    }


# Airflow ignores a form's methods if they are inherited.
class PrometheusHook(BaseHook):
    conn_type, hook_name = PROMETHEUS.conn_type, PROMETHEUS.title
    conn_name_attr, default_conn_name = "conn_id", "autopilot_prometheus"

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return _widgets(PROMETHEUS)

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return PROMETHEUS.behaviour("hidden_fields")


class KubernetesHook(BaseHook):
    conn_type, hook_name = KUBERNETES.conn_type, KUBERNETES.title
    conn_name_attr, default_conn_name = "conn_id", "autopilot_kubernetes"

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return _widgets(KUBERNETES)

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return KUBERNETES.behaviour("hidden_fields")
