"""Answers a request for a page. It only reads, and several threads may call it at once."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from autopilot.model.errors import AutopilotError
from autopilot.pipeline.browsing import deliveries, replays, workloads
from autopilot.pipeline.browsing.reader import Reader
from autopilot.pipeline.browsing.remembering import Memo
from autopilot.pipeline.context import Context
from autopilot.report.pages import audit, fleet, plan, rendering, workload
from autopilot.report.pages.links import Links, WorkloadKey
from autopilot.warehouse import plans

_LINKS = Links()
_FLEETS: Memo[Markup] = Memo()
_WORKLOADS: Memo[Markup] = Memo(n_kept=32)
_BACKTESTS: Memo[Markup] = Memo(n_kept=256)


def _headers() -> dict[str, str]:
    return {
        "Content-Security-Policy": f"{rendering.security_policy()}; frame-ancestors 'self'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    media_type: str = "text/html; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=_headers)


def page(context: Context, path: str, query: Mapping[str, str]) -> Reply:
    """`path` is relative to wherever the pages are mounted, whose address must end in a slash."""
    if path not in _ROUTES:
        return notice(404, "No such page", "There are pages for the fleet, a workload, a plan and the audit.")
    try:
        reader = Reader(context)
        # The watch can make a plan before any run has.
        is_known_plan = path == "plan" and query.get("id") in set(reader.manifests["run_id"])
        if reader.runs.empty and not is_known_plan:
            how = "Trigger the DAG `autopilot_recommend`, or use `autopilot run`. Neither changes a cluster."
            return notice(200, "No plan yet", how)
        return _ROUTES[path](reader, query)
    except AutopilotError as error:
        return notice(503, "The warehouse could not be read", str(error))


def notice(status: int, title: str, text: str, suggestions: Sequence[WorkloadKey] = ()) -> Reply:
    """A page that says one thing, and needs no warehouse."""
    body = rendering.render("notice", title=title, text=text, suggestions=suggestions, links=_LINKS)
    return Reply(status, rendering.document(title, None, body, _LINKS))


def _fleet(reader: Reader, _: Mapping[str, str]) -> Reply:
    body = _FLEETS.get(reader.version, lambda: fleet.body(reader.fleet(), _LINKS))
    return Reply(200, rendering.document("Fleet", "", body, _LINKS))


def _audit(reader: Reader, _: Mapping[str, str]) -> Reply:
    return Reply(200, rendering.document("Audit trail", "audit", audit.body(reader.audit(), _LINKS), _LINKS))


def _plan(reader: Reader, query: Mapping[str, str]) -> Reply:
    plan_id = query.get("id") or plans.LATEST
    named = (
        reader.runs if plan_id == plans.LATEST else reader.manifests[reader.manifests["run_id"] == plan_id]
    )
    if named.empty:
        return notice(
            404, "No such plan", f"There is no plan {plan_id}. The latest is {reader.latest['run_id']}."
        )
    body = plan.body(deliveries.facts(reader, named.iloc[0]), _LINKS)
    return Reply(200, rendering.document(f"Plan {named['run_id'].iloc[0]}", "plan", body, _LINKS))


def _workload(reader: Reader, query: Mapping[str, str]) -> Reply:
    if isinstance(key := _named(reader, query), Reply):
        return key
    spans = {str(days): days for days in workload.DAYS}
    if not (days := spans.get(query.get("days", str(workload.DEFAULT_DAYS)))):
        return notice(400, "No such span of time", f"`days` must be one of {', '.join(spans)}.")
    body = _WORKLOADS.get(
        (reader.version, key, days), lambda: workload.body(next(workloads.facts(reader, [key], days)), _LINKS)
    )
    return Reply(200, rendering.document(key.workload, None, body, _LINKS))


def _backtest(reader: Reader, query: Mapping[str, str]) -> Reply:
    """A part of the Workload page, which is too slow to hold up the rest."""
    if isinstance(key := _named(reader, query), Reply):
        return key
    part = _BACKTESTS.get(
        (reader.run_version, key), lambda: workload.backtest_part(dict(replays.of(reader, [key]))[key])
    )
    return Reply(200, part.encode())


def _named(reader: Reader, query: Mapping[str, str]) -> WorkloadKey | Reply:
    """The cluster, the namespace and the kind may be left out where the rest names one workload."""
    everything, name = reader.found.containers[list(WorkloadKey._fields)], query.get("name", "")
    rows = everything[everything["workload"] == name]
    for column in ("cluster", "namespace", "kind"):
        rows = rows[rows[column] == query[column]] if column in query else rows
    if len(rows := rows.drop_duplicates()) == 1:
        return WorkloadKey(*rows.iloc[0])
    if len(rows):
        title, text = "Which workload?", f"Several are called {name}."
    else:
        title, text = (
            "No such workload",
            f"The latest plan has no workload {name!r} there. It may be new, or gone.",
        )
        close = difflib.get_close_matches(name[:253], everything["workload"].unique())
        rows = everything[everything["workload"].isin(close)].drop_duplicates()
    return notice(404, title, text, [WorkloadKey(*row) for row in rows.head(20).to_numpy()])


_ROUTES: dict[str, Callable[[Reader, Mapping[str, str]], Reply]] = {
    "": _fleet,
    "workload": _workload,
    "backtest": _backtest,
    "plan": _plan,
    "audit": _audit,
}
