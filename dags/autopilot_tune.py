"""Every week, this Airflow DAG searches for better costs, and asks before it uses them."""

# Airflow loads what a DAG file imports from it just once, and not for every parse.
import airflow.providers.standard.decorators.python  # noqa: F401

from autopilot.airflow.dags import tune_dag

dag = tune_dag()
