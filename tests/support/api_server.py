"""Airflow's API server alone, set up in its own process to save two starts. Some users lack a permission."""

import sys

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PickyAuthManager(SimpleAuthManager):
    """The simple manager's roles may all read everything."""

    def is_authorized_dag(self, *, user, details=None, **asked):
        is_barred = user.username == "no_dag" and getattr(details, "id", None) == "sizing"
        return not is_barred and super().is_authorized_dag(user=user, details=details, **asked)

    def is_authorized_view(self, *, user, **asked):
        return user.username != "no_plugins" and super().is_authorized_view(user=user, **asked)


def main():
    from airflow.__main__ import main as airflow

    for command in ("db migrate", "dags reserialize", "api-server"):
        sys.argv = ["airflow", *command.split()]
        airflow()


if __name__ == "__main__":
    main()
