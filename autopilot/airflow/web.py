"""The plugin's routes. Airflow guards none of a plugin's routes, so each request is checked here."""

import logging
import re

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup
from starlette.exceptions import HTTPException as Refusal

from autopilot.airflow import links, locating
from autopilot.airflow.compat import redact
from autopilot.model.errors import AutopilotError, NoWarehouseError

log = logging.getLogger(__name__)

# No shared cache may hand one user's page to another.
_PRIVATE = {"Cache-Control": "private, no-store", "X-Content-Type-Options": "nosniff"}
# A page of its own, so that a stranger's request loads none of the libraries that draw the others.
_REFUSAL = Markup(
    '<!doctype html><html lang="en"><meta name="color-scheme" content="light dark"><title>Autopilot</title>'
    '<body style="font: 16px system-ui; margin: 3rem"><p>{}</p><p><a href="{}">Open Airflow</a></p>'
)


def _require_access(user: GetUserDep) -> None:
    # Not `requires_access_dag`, which lets the request name the DAG.
    manager, dag_id = get_auth_manager(), locating.dag_id()
    dag = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    if not (
        manager.is_authorized_view(access_view=AccessView.PLUGINS, user=user)
        and manager.is_authorized_dag(method="GET", details=dag, user=user)
    ):
        raise HTTPException(403, f"These pages need permission to read plugins, and the DAG {dag_id}.")


# The schema's routes would escape the check.
app = FastAPI(dependencies=[Depends(_require_access)], openapi_url=None)


@app.exception_handler(Refusal)
def _refuse(request: Request, refusal: Refusal) -> Response:
    cause = "Sign in to Airflow to see this page." if refusal.status_code == 401 else refusal.detail
    return HTMLResponse(_REFUSAL.format(cause, links.address()), refusal.status_code, _PRIVATE)


@app.get("/start")
def _start(request: Request) -> Response:
    """Airflow 3.1 always opens the frame here. The page that a link asked for is in the UI's own address."""
    _, _, asked = request.headers.get("referer", "").partition(links.address())
    return RedirectResponse(f"./{asked}" if re.fullmatch(r"\w+(\?.*)?", asked) else "./", headers=_PRIVATE)


@app.get("/{path:path}")
def _page(path: str, request: Request) -> Response:
    from autopilot.pipeline import browse

    try:
        reply = browse.page(locating.context(), path, dict(request.query_params))
    except NoWarehouseError as error:
        reply = browse.notice(503, "No warehouse yet", str(error))
    except AutopilotError as error:
        reply = browse.notice(503, "Autopilot cannot read its data", str(redact(str(error))))
    except Exception as error:
        # Its text may quote whatever a library was handed, secrets included.
        log.exception("Autopilot could not draw the page %r.", path)
        cause = f"It ended with {type(error).__name__}. See the API server's log."
        reply = browse.notice(500, "Autopilot could not draw this page", cause)
    return Response(reply.body, reply.status, _PRIVATE | dict(reply.headers), reply.media_type)
