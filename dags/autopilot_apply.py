"""For each published plan, this Airflow DAG asks for approval and then changes the workloads in waves."""

# Airflow loads what a DAG file imports from it just once, and not for every parse.
import airflow.providers.standard.decorators.python  # noqa: F401

from autopilot.airflow.dags import apply_dag

dag = apply_dag()
