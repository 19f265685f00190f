"""For each published plan, this Airflow DAG asks for approval and then patches the workloads."""

from autopilot.airflow.dags import apply_dag

dag = apply_dag()
