"""The shape of the DAGs. Their tasks pass only identifiers, and `tasks` does the work."""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, Metadata, Param, TriggerRule, task

from autopilot.airflow.approval import PlanApproval, TuningApproval

#: Updated whenever a plan holds changes. The event's `extra` names the plan.
PLAN_ASSET = Asset(name="autopilot_plan", uri="x-autopilot://plan")

_COMMON: dict[str, Any] = {
    "start_date": datetime(2026, 1, 1, tzinfo=UTC),
    "catchup": False,
    "tags": ["autopilot"],
}
# Every stage is safe to repeat. The clients have already retried what passes in seconds.
_RETRY = {"retries": 1, "retry_delay": timedelta(minutes=1)}


def _names(title: str) -> Param:
    description = "One to a line. Leave it empty for all that the config covers."
    return Param(None, type=["null", "array"], items={"type": "string"}, title=title, description=description)


def recommend_dag(config: str | None = None, **dag_options: Any) -> DAG:
    """`config` is the config file's path, by default $AUTOPILOT_CONFIG. The rest goes to Airflow's DAG."""
    options: dict[str, Any] = _COMMON | {
        "dag_id": "autopilot_recommend",
        "description": "Sizes every container, checks the sizes and publishes a plan. It changes nothing.",
        "schedule": "@hourly",
        "max_active_runs": 1,
        "default_args": _RETRY,
        "params": {"clusters": _names("Clusters"), "namespaces": _names("Namespaces")},
    }

    @task
    def list_clusters() -> list[str]:
        return _tasks(config).list_clusters()

    @task(map_index_template="{{ task.op_kwargs['cluster'] }}")
    def extract(cluster: str) -> None:
        _tasks(config).extract(cluster)

    # From here on, one failed cluster or shard does not hold up the others.
    @task(trigger_rule=TriggerRule.ALL_DONE)
    def fit_fleet_models() -> None:
        _tasks(config).learn()

    @task(trigger_rule=TriggerRule.ALL_DONE)
    def list_shards() -> list[list[Any]]:
        return _tasks(config).list_shards()

    @task
    def recommend(shard: list[Any]) -> None:
        _tasks(config).recommend(shard)

    @task(trigger_rule=TriggerRule.ALL_DONE)
    def workload_guardrails(shard: list[Any]) -> None:
        _tasks(config).check_workloads(shard)

    @task(trigger_rule=TriggerRule.ALL_DONE)
    def fleet_guardrails() -> str:
        return _tasks(config).check_fleet()

    @task(outlets=[PLAN_ASSET])
    def publish_plan(plan_id: str) -> Any:
        _tasks(config).skip_unless_changes(plan_id)
        yield Metadata(PLAN_ASSET, {"plan": plan_id})

    @task(retries=0)
    def report_failures(plan_id: str) -> None:
        _tasks(config).fail_if_incomplete(plan_id)

    with DAG(**options | dag_options) as dag:
        shards, plan_id = list_shards(), fleet_guardrails()
        extract.expand(cluster=list_clusters()) >> fit_fleet_models() >> shards
        recommend.expand(shard=shards) >> workload_guardrails.expand(shard=shards) >> plan_id
        publish_plan(plan_id)  # type: ignore[arg-type]
        report_failures(plan_id)  # type: ignore[arg-type]
    return dag


def apply_dag(config: str | None = None, approvers: list[Any] | None = None, **dag_options: Any) -> DAG:
    """`approvers` is ApprovalOperator's `assigned_users`. By default, whoever Airflow lets answer may."""
    plan_param = Param(
        None, type=["null", "string"], title="Plan", description="Leave it empty for the latest."
    )
    options: dict[str, Any] = _COMMON | {
        "dag_id": "autopilot_apply",
        "description": "Asks for approval of a plan, then patches the workloads.",
        "schedule": [PLAN_ASSET],
        # Room for a request every hour to wait out its time-out without holding up the next.
        "max_active_runs": 64,
        "default_args": _RETRY,
        "params": {"plan": plan_param},
    }

    @task(multiple_outputs=True)
    def choose_plan() -> dict[str, str]:
        return _tasks(config).choose_plan()

    @task
    def apply_approved(plan_id: str) -> None:
        _tasks(config).apply_approved(plan_id)

    @task
    def apply_automatic(plan_id: str) -> None:
        _tasks(config).apply_automatic(plan_id)

    # Between pokes it holds no worker.
    @task.sensor(mode="reschedule", poke_interval=30, timeout=24 * 3600, trigger_rule=TriggerRule.ALL_DONE)
    def finish(plan_id: str | None, mode: str) -> bool:
        return plan_id is None or _tasks(config).finish(plan_id, mode)

    with DAG(**options | dag_options) as dag:
        chosen: Any = choose_plan()
        approval = PlanApproval(
            task_id="approval",
            config=config,
            plan_id=chosen["plan"],
            changes_digest=chosen["digest"],
            assigned_users=approvers,
            retries=0,
        )
        applies = {
            "approve": approval >> apply_approved(chosen["plan"]),
            "auto": apply_automatic(chosen["plan"]),
        }
        # The sensors run even after a refusal, so this task is what lets that refusal fail the run.
        applied = EmptyOperator(task_id="applied", trigger_rule=TriggerRule.NONE_FAILED)
        for (mode, applying), name in zip(
            applies.items(), ("finish_approved", "finish_automatic"), strict=True
        ):
            applying >> [finish.override(task_id=name)(chosen["plan"], mode), applied]
    return dag


def tune_dag(config: str | None = None, approvers: list[Any] | None = None, **dag_options: Any) -> DAG:
    """The arguments are those of `apply_dag`."""
    options: dict[str, Any] = _COMMON | {
        "dag_id": "autopilot_tune",
        "description": "Searches for costs that suit this fleet better, and asks before it uses them.",
        "schedule": "@weekly",
        "max_active_runs": 1,
        "default_args": _RETRY,
    }

    @task
    def search() -> str:
        return _tasks(config).search()

    with DAG(**options | dag_options) as dag:
        tuning_id: Any = search()
        TuningApproval(
            task_id="approval", config=config, tuning_id=tuning_id, assigned_users=approvers, retries=0
        )
    return dag


def _tasks(config: str | None) -> Any:
    from autopilot.airflow.tasks import Tasks

    return Tasks(config)
