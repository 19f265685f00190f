"""Every hour, this Airflow DAG sizes each container and publishes a plan."""

# Airflow loads what a DAG file imports from it just once, and not for every parse.
import airflow.providers.standard.decorators.python  # noqa: F401

from autopilot.airflow.dags import recommend_dag

dag = recommend_dag()
