"""Leads from a task to the plugin's page about it."""

from typing import Any
from urllib.parse import urlencode, urlsplit

from airflow.sdk import BaseOperatorLink

from autopilot.airflow.compat import conf

#: Where the API server serves the pages, and also the route of the frame in which the UI shows them.
MOUNT = "autopilot"


def root_path() -> str:
    """Empty, unless Airflow is served under a path."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


def address(page: str = "", **query: str) -> str:
    """The page inside Airflow's UI, which signs the reader in first. It leaves the host open."""
    # What follows the route is the frame's own address.
    framed = f"{root_path()}/plugin/{MOUNT}{root_path()}/{MOUNT}/{page}"
    return f"{framed}?{urlencode(query)}" if query else framed


class AutopilotLink(BaseOperatorLink):
    name = "Autopilot"

    def __init__(self, page: str = "", **query: str) -> None:
        self._page, self._query = page, query

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return address(self._page, **self._query)


def lead(task: Any, page: str = "", **query: str) -> None:
    """At parse time this gives the task a button. A running task can repoint it, until its process ends."""
    others = [link for link in task.operator_extra_links if not isinstance(link, AutopilotLink)]
    task.operator_extra_links = (*others, AutopilotLink(page, **query))


def repoint(task: Any, page: str, **query: str) -> None:
    """As `lead`, but a task of pod mode stays without a button."""
    if any(isinstance(link, AutopilotLink) for link in task.operator_extra_links):
        lead(task, page, **query)
