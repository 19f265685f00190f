"""Puts the pages in Airflow's UI. Every Airflow process loads this, so the rest waits for a request."""

from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from autopilot.airflow.links import MOUNT

# Green shows on both themes, and on the dark blue of the chosen item.
_GAUGE = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#1fa56c" '
    'stroke-width="2.4" stroke-linecap="round"><path d="M3.3 19a10 10 0 1 1 17.4 0M12 14l4-4"/></svg>'
)


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    # Should a later Airflow move its checks of access, this import fails and nothing is served.
    from autopilot.airflow.web import app

    await app(scope, receive, send)


class AutopilotPlugin(AirflowPlugin):
    name = "autopilot"

    def __init__(self) -> None:
        self.fastapi_apps = [{"name": "Autopilot", "app": _pages, "url_prefix": f"/{MOUNT}"}]
        self.external_views = [
            {
                "name": "Autopilot",
                "destination": "nav",
                "url_route": MOUNT,
                # Relative to the UI's base, so it also holds where Airflow is served under a path.
                "href": f"{MOUNT}/start",
                "icon": f"data:image/svg+xml,{quote(_GAUGE)}",
            }
        ]
