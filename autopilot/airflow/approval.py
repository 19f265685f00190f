"""The tasks that ask a person."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple, TypedDict

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import Param
from airflow.sdk.definitions.param import ParamsDict

from autopilot.airflow.audience import Audience
from autopilot.airflow.compat import AirflowSkipException
from autopilot.model.notices import Notice

LEAVE_OUT = "leave_out"


class Ticket(TypedDict):
    """What tasks pass for a release."""

    id: str
    label: str
    needs_a_person: bool


class Request(NamedTuple):
    #: Its subject is the request's too.
    notice: Notice
    body: str
    timeout: timedelta
    approvers: list[Any] | None
    #: Those that the approver may leave out.
    workloads: tuple[str, ...] = ()


class Reply(NamedTuple):
    approved: bool
    #: None when time ran out.
    user: dict[str, str] | None
    at: datetime
    #: As it was sent. Airflow's API checks nothing in it.
    form: dict[str, Any]


class UnclearReplyError(Exception):
    """Nothing was recorded, so the request can be made again."""


class _RecordedApproval(ApprovalOperator):
    """It records the answer itself because a rejection can skip the tasks that follow, and leave no XCom."""

    def __init__(self, *, tasks: Callable[[], Any], audience: Audience, **kwargs: Any) -> None:
        # Airflow takes `defaults` as the answer when time runs out.
        super().__init__(subject="Approve?", defaults=self.REJECT, **kwargs)
        self._tasks, self._audience = tasks, audience

    def execute(self, context: Any) -> Any:
        return self._ask(context, self._request())

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        if "error" not in event:
            approved, form = event["chosen_options"] == [self.APPROVE], event["params_input"] or {}
            try:
                self._record(Reply(approved, event["responded_by_user"], event["responded_at"], form))
            except UnclearReplyError as error:
                self.log.warning("%s", error)
                request = self._request()
                notice = replace(request.notice, lines=(str(error), *request.notice.lines))
                return self._ask(context, request._replace(notice=notice))
        return super().execute_complete(context, event)

    def validate_params_input(self, params_input: Any) -> None:
        """`_record` has checked it. Airflow would hold it against the DAG's Params, not the request's."""

    def _ask(self, context: Any, request: Request) -> Any:
        # Set after templating, so that nothing from a cluster is ever read as Jinja.
        self.subject, self.body = request.notice.subject, request.body
        self.assigned_users = request.approvers
        # Older standard providers have only the second.
        timeout = "response_timeout" if hasattr(self, "response_timeout") else "execution_timeout"
        setattr(self, timeout, request.timeout)
        self.params = ParamsDict({LEAVE_OUT: _choice_of(request.workloads)} if request.workloads else {})
        # Airflow calls these once the request exists.
        announce: Any = partial(self._audience.tell, notice=request.notice, page="required_actions")
        self.notifiers = [announce]
        return super().execute(context)

    @abstractmethod
    def _request(self) -> Request: ...

    @abstractmethod
    def _record(self, reply: Reply) -> None: ...


class ReleaseApproval(_RecordedApproval):
    template_fields = ("ticket",)

    def __init__(self, *, ticket: Ticket, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ticket = ticket

    def _request(self) -> Request:
        if not self.ticket["needs_a_person"]:
            raise AirflowSkipException("These changes are in mode auto.")
        return self._tasks().request(self.ticket["id"], self.assigned_users)

    def _record(self, reply: Reply) -> None:
        self._tasks().record_answer(self.ticket["id"], reply)


class TuningApproval(_RecordedApproval):
    template_fields = ("tuning_id",)

    def __init__(self, *, tuning_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tuning_id = tuning_id

    def _request(self) -> Request:
        return self._tasks().request(self.tuning_id, self.assigned_users)

    def _record(self, reply: Reply) -> None:
        self._tasks().record_answer(self.tuning_id, reply)


def _choice_of(workloads: tuple[str, ...]) -> Param:
    # The UI shows an array with examples as a list to pick from, so there is nothing to mistype.
    return Param(
        [],
        type=["array", "null"],
        examples=list(workloads),
        title="Leave out",
        description="Approving changes every workload but these.",
        source="task",
    )
