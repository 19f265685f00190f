"""The tasks that ask a person."""

from abc import abstractmethod
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from airflow.providers.standard.operators.hitl import ApprovalOperator


class Reply(NamedTuple):
    approved: bool
    #: None when time ran out.
    user: dict[str, str] | None
    at: datetime


class _RecordedApproval(ApprovalOperator):
    """It records the answer itself because a rejection skips the tasks that follow, and leaves no XCom."""

    def __init__(self, *, config: str | None, **kwargs: Any) -> None:
        # Airflow takes `defaults` as the answer when time runs out.
        super().__init__(subject="Approve?", defaults=self.REJECT, **kwargs)
        self.config = config

    def execute(self, context: Any) -> Any:
        # Set after templating, so that nothing from a cluster is ever read as Jinja.
        self.subject, self.body, self.response_timeout = self._request()
        return super().execute(context)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        if "error" not in event:
            approved = event["chosen_options"] == [self.APPROVE]
            self._record(Reply(approved, event["responded_by_user"], event["responded_at"]))
        return super().execute_complete(context, event)

    def _tasks(self) -> Any:
        from autopilot.airflow.tasks import Tasks

        return Tasks(self.config)

    @abstractmethod
    def _request(self) -> tuple[str, str, timedelta]:
        """The subject, the body, and how long to wait."""

    @abstractmethod
    def _record(self, reply: Reply) -> None: ...


class PlanApproval(_RecordedApproval):
    template_fields = ("plan_id", "changes_digest")

    def __init__(self, *, plan_id: str, changes_digest: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_id, self.changes_digest = plan_id, changes_digest

    def _request(self) -> tuple[str, str, timedelta]:
        return self._tasks().approval_request(self.plan_id)

    def _record(self, reply: Reply) -> None:
        self._tasks().record_answer(self.plan_id, self.changes_digest, reply)


class TuningApproval(_RecordedApproval):
    template_fields = ("tuning_id",)

    def __init__(self, *, tuning_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tuning_id = tuning_id

    def _request(self) -> tuple[str, str, timedelta]:
        return self._tasks().tuning_request(self.tuning_id)

    def _record(self, reply: Reply) -> None:
        self._tasks().record_tuning_answer(self.tuning_id, reply)
