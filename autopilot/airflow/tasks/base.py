"""What the tasks of every DAG need: the config, the warehouse, Connections and the run's name."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.sdk import get_current_context

from autopilot.airflow import links, settings, sharing
from autopilot.airflow.approval import Reply
from autopilot.airflow.audience import Audience
from autopilot.model.changes import Decision
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.notices import Notice
from autopilot.model.plan import Plan
from autopilot.pipeline import run
from autopilot.pipeline.context import Context
from autopilot.warehouse import plans
from autopilot.warehouse.approvals import Answer
from autopilot.warehouse.base import Warehouse

log = logging.getLogger(__name__)


class Tasks:
    #: Where the task's link leads, until it knows of a plan.
    _PAGE = ""

    def __init__(
        self,
        config_file: str | None,
        audience: Audience | None = None,
        open_warehouse: Callable[[Config], Warehouse] = sharing.open_shared,
        linked_task: Any = None,
    ) -> None:
        """`linked_task` is the running task, if its Airflow has the pages to link to."""
        self._linked_task = linked_task
        # A mapped task has lost the link that it was given at parse time.
        self._link_to(self._PAGE)
        config = settings.load(config_file or os.environ.get("AUTOPILOT_CONFIG"))
        self._context = Context(config, open_warehouse(config), _log_progress)
        self._audience = audience or Audience()

    def _connected(
        self, names: Collection[str], *fillers: Callable[[ClusterSettings], ClusterSettings]
    ) -> Context:
        """The context, with these clusters' Connections filled in."""
        clusters = self._context.config.clusters
        for fill in fillers:
            clusters = tuple(fill(cluster) if cluster.name in names else cluster for cluster in clusters)
        return replace(self._context, config=self._context.config.updated(clusters=clusters))

    @contextmanager
    def _telling(self, context: Context) -> Iterator[Context]:
        """Sends the stage's notices once it ends, so that a slow mail server never holds up a patch."""
        notices: list[Notice] = []
        try:
            yield replace(context, notify=notices.append)
        finally:
            for notice in notices:
                self._audience.tell(self._airflow, notice)

    def _link_to(self, page: str, **query: str) -> None:
        if self._linked_task:
            links.lead(self._linked_task, page, **query)

    def _plan(self, plan_id: str) -> Plan:
        self._link_to("plan", id=plan_id)
        return plans.load(self._context.warehouse, plan_id)

    @property
    def _approval_timeout(self) -> timedelta:
        return timedelta(hours=self._context.config.approval_timeout_hours)

    @cached_property
    def _airflow(self) -> Any:
        return get_current_context()

    @property
    def _run_id(self) -> str:
        dag_run = self._airflow["dag_run"]
        return run.name_run(dag_run.run_after, f"{dag_run.dag_id}/{dag_run.run_id}")


def answer_of(reply: Reply) -> Answer:
    user = reply.user
    decision = Decision.TIMED_OUT if not user else Decision.APPROVED if reply.approved else Decision.REJECTED
    approver = user["name"] if user else ""
    return Answer(decision=decision, approver=approver, channel="airflow", decided_at=reply.at)


def _log_progress(step: str, done: int, total: int) -> None:
    log.info("%s: %d of %d", step, done, total)
