"""Every five minutes, this Airflow DAG answers OOM kills and rolls back bad changes."""

# Airflow loads what a DAG file imports from it just once, and not for every parse.
import airflow.providers.standard.decorators.python  # noqa: F401

from autopilot.airflow.dags import watch_dag

dag = watch_dag()
