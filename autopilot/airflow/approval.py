"""The approval task."""

from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator


class PlanApproval(ApprovalOperator):
    """Shows a plan's changes, and records the answer.

    It records the answer itself because a rejection skips the tasks that follow, and leaves no XCom.
    """

    template_fields = ("plan_id", "changes_digest")

    def __init__(self, *, config: str | None, plan_id: str, changes_digest: str, **kwargs: Any) -> None:
        # Airflow takes `defaults` as the answer when time runs out.
        super().__init__(subject="Resize workloads?", defaults=self.REJECT, **kwargs)
        self.config, self.plan_id, self.changes_digest = config, plan_id, changes_digest

    def execute(self, context: Any) -> Any:
        from autopilot.airflow.tasks import Tasks

        # Set after templating, so that nothing from a cluster is ever read as Jinja.
        self.subject, self.body, self.response_timeout = Tasks(self.config).approval_request(self.plan_id)
        return super().execute(context)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        from autopilot.airflow.tasks import Tasks

        if "error" not in event:
            Tasks(self.config).record_answer(
                self.plan_id,
                self.changes_digest,
                approved=event["chosen_options"] == [self.APPROVE],
                user=event["responded_by_user"],
                answered_at=event["responded_at"],
            )
        return super().execute_complete(context, event)
