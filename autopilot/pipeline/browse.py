"""Answers a request for a page. It only reads, and several threads may call it at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape

from autopilot.model.errors import InputError
from autopilot.pipeline.context import Context
from autopilot.report import wording
from autopilot.warehouse import plans


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    media_type: str = "text/html; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


def page(context: Context, path: str, query: Mapping[str, str]) -> Reply:
    """`path` is relative to wherever the pages are mounted, whose address must end in a slash."""
    if path not in ("", "workload", "plan", "audit"):
        return notice(404, "No such page", "Start from the fleet.")
    try:
        plan = plans.load(context.warehouse, query.get("id", plans.LATEST))
    except InputError as error:
        return notice(404 if "id" in query else 200, "No such plan", str(error))
    return notice(200, path.title() or "Fleet", " ".join(wording.summary(plan)))


def notice(status: int, title: str, text: str) -> Reply:
    """A page that says one thing, and needs no warehouse."""
    return Reply(status, f"<!doctype html><h1>{escape(title)}</h1><p>{escape(text)}</p>".encode())
