"""Every week, this Airflow DAG searches for better costs, and asks before it uses them."""

from autopilot.airflow.dags import tune_dag

dag = tune_dag()
