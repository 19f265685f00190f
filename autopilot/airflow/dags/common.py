"""What the DAGs share."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow.sdk import DAG, Asset, Param

from autopilot.airflow import tasks
from autopilot.airflow.audience import Audience
from autopilot.airflow.pods.launching import Pods, TasksInPods

#: Updated whenever a plan holds changes. The event's `extra` names the plan.
PLAN_ASSET = Asset(name="autopilot_plan", uri="x-autopilot://plan")

# Every stage is safe to repeat. The clients have already retried what passes in seconds.
_RETRY = {"retries": 1, "retry_delay": timedelta(minutes=1)}


def new_dag(own: dict[str, Any], users: dict[str, Any], **callbacks: Callable[[Any], object]) -> DAG:
    """The user's options replace ours, but their `default_args` and task callbacks add to ours."""
    default_args = _RETRY | own.get("default_args", {}) | (users.get("default_args") or {})
    for name, callback in callbacks.items():
        theirs = default_args.get(name) or []
        default_args[name] = [callback, *(theirs if isinstance(theirs, list | tuple) else [theirs])]
    common: dict[str, Any] = {
        "start_date": datetime(2026, 1, 1, tzinfo=UTC),
        "catchup": False,
        "tags": ["autopilot"],
    }
    return DAG(**common | own | users | {"default_args": default_args})


def tasks_of(dag: str, config: str | None, audience: Audience, pods: Pods | None) -> Callable[[], Any]:
    """A running task calls this for the object whose methods do the DAG's work, here or in pods."""
    if pods:
        return partial(TasksInPods, pods, dag, config, audience)
    return lambda: tasks.load(dag)(config, audience)


def optional_text(title: str, description: str) -> Param:
    return Param(None, type=["null", "string"], title=title, description=description)
