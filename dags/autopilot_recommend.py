"""Every hour, this Airflow DAG sizes each container and publishes a plan."""

from autopilot.airflow.dags import recommend_dag

dag = recommend_dag()
