"""The DAG that answers OOM kills and checks recent changes."""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, AssetAlias, task

from autopilot.airflow import repeats
from autopilot.airflow.audience import Audience, Notifiers, TeamNotifiers
from autopilot.airflow.dags.common import PLAN_ASSET, new_dag, tasks_of
from autopilot.airflow.pods.launching import Pods

# An asset as an outlet is updated by every success. Through an alias, it is only when the task says so.
_URGENT_PLAN = AssetAlias("autopilot_urgent_plan")


def watch_dag(
    config: str | None = None,
    *,
    pods: Pods | None = None,
    notifiers: Notifiers = (),
    team_notifiers: TeamNotifiers | None = None,
    **dag_options: Any,
) -> DAG:
    audience = Audience(notifiers, team_notifiers)
    tasks = tasks_of("watch", config, audience, pods)
    options = {
        "dag_id": "autopilot_watch",
        "description": "Answers OOM kills, checks recent changes and rolls back the bad ones.",
        "schedule": "*/5 * * * *",
        "max_active_runs": 1,
        "default_args": {
            # The next run is the retry, and it cannot start for any cluster until this one ends.
            "retries": 0,
            "execution_timeout": timedelta(minutes=8),
            # Ahead of the hourly shards, when workers are short.
            "priority_weight": 100,
        },
    }

    @task
    def list_clusters() -> list[str]:
        return tasks().list_clusters()

    @task(outlets=[_URGENT_PLAN], map_index_template="{{ task.op_kwargs['cluster'] }}")
    def watch(cluster: str, outlet_events: Any = None) -> None:
        if plan_id := tasks().watch(cluster):
            outlet_events[_URGENT_PLAN].add(PLAN_ASSET, extra={"plan": plan_id})

    def tell_new_failure(context: Any) -> None:
        if repeats.is_news(context) and audience.tell_failure(context):
            repeats.remember(context)

    with new_dag(
        options, dag_options, pods, on_failure_callback=tell_new_failure, on_success_callback=repeats.forget
    ) as dag:
        watch.expand(cluster=list_clusters())
    return dag
