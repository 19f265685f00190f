"""Started by hand, this Airflow DAG restores a plan, a namespace or a workload."""

# Airflow loads what a DAG file imports from it just once, and not for every parse.
import airflow.providers.standard.decorators.python  # noqa: F401

from autopilot.airflow.dags import rollback_dag

dag = rollback_dag()
