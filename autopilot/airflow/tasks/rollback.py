"""The tasks of `autopilot_rollback`."""

import logging
from collections.abc import Callable
from typing import TypedDict

from autopilot.airflow import connections
from autopilot.airflow.compat import AirflowFailException
from autopilot.airflow.tasks.base import Tasks
from autopilot.model.changes import Action, Outcome, Status
from autopilot.model.errors import InputError
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import deliver, undo

log = logging.getLogger(__name__)


class Found(TypedDict):
    """An undo, by its identifiers."""

    plan: str
    changes: list[str]


class RollbackTasks(Tasks):
    def find(self) -> list[Found]:
        params = self._airflow["params"]
        undos = undo.find(
            self._context,
            plan_id=params["plan"] or None,
            namespace=params["namespace"] or None,
            workload=params["workload"] or None,
            cluster=params["cluster"] or None,
            everything=params["everything"],
        )
        if not any(one.changes for one in undos):
            raise AirflowFailException(
                "No change of Autopilot's is in force there, so there is nothing to undo."
            )
        return [Found(plan=one.plan.id, changes=[change.id for change in one.changes]) for one in undos]

    def restore(self, found: list[Found]) -> None:
        asked_by = self._airflow["dag_run"].triggering_user_name or ""
        deliver.require_success(
            self._by_cluster(found, lambda context, undos: undo.carry_out(context, undos, asked_by=asked_by))
        )

    def finish(self, found: list[Found]) -> bool:
        """Goes on with the changes that wait for a rollout, and tells whether none is left."""

        def go_on(context: Context, undos: list[undo.Undo]) -> list[Outcome]:
            return [
                outcome
                for one in undos
                for outcome in deliver.finish(context, one.plan, Action.ROLLBACK, one.changes)
            ]

        outcomes = self._by_cluster(found, go_on)
        if any(outcome.is_waiting for outcome in outcomes):
            return False
        deliver.require_success(outcomes)
        return True

    def _by_cluster(
        self, found: list[Found], work: Callable[[Context, list[undo.Undo]], list[Outcome]]
    ) -> list[Outcome]:
        """One cluster's missing Connection does not keep the others from being restored."""
        outcomes: list[Outcome] = []
        for cluster, undos in self._undos(found).items():
            try:
                connected = self._connected([cluster], connections.with_kubernetes)
            except InputError as error:
                outcomes += [Outcome(c, Status.FAILED, str(error)) for one in undos for c in one.changes]
                continue
            with self._telling(connected) as context:
                outcomes += work(context, undos)
        for outcome in outcomes:
            log.info("%s %s %s", outcome.status, outcome.change, outcome.detail)
        return outcomes

    def _undos(self, found: list[Found]) -> dict[str, list[undo.Undo]]:
        by_cluster: dict[str, list[undo.Undo]] = {}
        for one in found:
            plan = self._plan(one["plan"])
            known = {change.id: change for change in plan.changes}
            changes = [known[change_id] for change_id in one["changes"]]
            for cluster in sorted({change.cluster for change in changes}):
                own = [change for change in changes if change.cluster == cluster]
                by_cluster.setdefault(cluster, []).append(undo.Undo(plan=plan, changes=own))
        return by_cluster
