"""Sends notices through Airflow's notifiers."""

import copy
import logging
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseNotifier

from autopilot.airflow.compat import AirflowFailException, AirflowSensorTimeout, AirflowTaskTimeout, conf
from autopilot.model.errors import AutopilotError
from autopilot.model.notices import Notice

Notifiers = BaseNotifier | Sequence[BaseNotifier]
TeamNotifiers = Mapping[str, Notifiers]

#: A task that works for one team puts its name in Airflow's context, so that the team hears if it fails.
TEAM_KEY = "autopilot_team"

# These are worded for people. Any other may quote whatever a library was handed, secrets included.
_QUOTABLE = (AutopilotError, AirflowFailException, AirflowSensorTimeout, AirflowTaskTimeout)

log = logging.getLogger(__name__)


class Audience:
    def __init__(self, notifiers: Notifiers = (), team_notifiers: TeamNotifiers | None = None) -> None:
        self._everyone = _listed(notifiers)
        self._teams = {team: _listed(own) for team, own in (team_notifiers or {}).items()}

    def __deepcopy__(self, memo: Any) -> "Audience":
        """Airflow copies callbacks as it parses. This object never changes, and a notifier may not copy."""
        return self

    def tell(self, context: Any, notice: Notice, page: str = "") -> bool:
        """Never raises, and tells whether anyone heard. The link leads to this page of the task."""
        own = [notifier for notifier in self._teams.get(notice.team, []) if notifier not in self._everyone]
        # A list, since `any` would stop at the first that works.
        sent = [_send(notifier, context, notice, page) for notifier in self._everyone + own]
        return any(sent)

    def tell_failure(self, context: Any) -> bool:
        instance, error = context["ti"], context.get("exception")
        label = f" ({label})" if (label := getattr(instance, "rendered_map_index", None)) else ""
        kind = f" with {type(error).__name__}" if isinstance(error, BaseException) else ""
        cause = str(error) if isinstance(error, _QUOTABLE) else f"It ended{kind}. See its log."
        subject = f"{instance.dag_id}: {instance.task_id}{label} failed"
        # Whole, so that a secret of several lines is still recognised.
        return self.tell(context, Notice("failure", subject, (cause,), context.get(TEAM_KEY, "")))


def _listed(notifiers: Notifiers) -> list[BaseNotifier]:
    return list(notifiers) if isinstance(notifiers, Sequence) else [notifiers]


def _send(notifier: BaseNotifier, context: Any, notice: Notice, page: str) -> bool:
    from autopilot.airflow import messages

    try:
        message = messages.compose(notice, _link(context["ti"], page))
        # A notifier renders its templates in place. Used twice, it would run the first message as Jinja.
        copy.deepcopy(notifier)({**context, "notice": message})
    except Exception:
        log.exception("%s could not send a notice.", type(notifier).__name__)
        return False
    return True


def _link(instance: Any, page: str) -> str:
    # Airflow's own `generate_link_to_ui` leaves the map index out of the path.
    base = (conf.get("api", "base_url", fallback="") or "http://localhost:8080").rstrip("/")
    parts = [base, "dags", instance.dag_id, "runs", quote(instance.run_id, ""), "tasks", instance.task_id]
    if instance.map_index is not None and instance.map_index >= 0:
        parts += ["mapped", str(instance.map_index)]
    return "/".join([*parts, page] if page else parts)
