"""The summary of changes that are written to Git: a subject line, then Markdown for a pull request."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autopilot.model import quantities
from autopilot.model.changes import SIZE_FIELDS, Change, Edit, Resources, quantity_in
from autopilot.model.inventory import CONTAINER_KEY
from autopilot.model.plan import Plan
from autopilot.report import markdown, wording

# GitHub cuts a description off at 65,536 characters.
MAX_PULL_REQUEST_CHARACTERS = 60_000
# A guess: a saving that risks a kill is worth a quarter of one that risks nothing.
_DISCOUNTS = {"low": 1, "medium": 2, "high": 4}


class _Row(NamedTuple):
    urgent: bool
    monthly_saving: float
    risk: str
    cells: list[str]

    @property
    def rank(self) -> tuple[bool, float, int]:
        saving = 0 if math.isnan(self.monthly_saving) else self.monthly_saving
        return not self.urgent, -saving / _DISCOUNTS[self.risk], _DISCOUNTS[self.risk]


def summary(
    plan: Plan,
    changes: Sequence[Change],
    *,
    undoing: bool = False,
    notes: Sequence[str] = (),
    max_characters: float = MAX_PULL_REQUEST_CHARACTERS,
) -> str:
    rows = sorted(_rows(plan, changes, undoing), key=lambda row: row.rank)
    savings = [row.monthly_saving for row in rows if not math.isnan(row.monthly_saving)]
    headings = ["Workload", "Container", "Change", "Saves/mo", "Risk", "Why"]
    shown, n_characters = [], 0
    for row in rows:
        n_characters += sum(len(cell) + 3 for cell in row.cells) + 2
        if n_characters <= max_characters:
            shown.append(row.cells)
    paragraphs = [
        f"{'Restore' if undoing else 'Resize'} {wording.workloads(changes)}",
        f"This {'undoes' if undoing else 'comes from'} Autopilot's plan `{plan.id}`."
        + (f" It {wording.effect(sum(savings))} in requests." if savings else ""),
        "Answers to OOM kills come first, then the largest savings for their risk. "
        "New requests and limits restart the pods.",
        markdown.table(headings, shown),
        *([f"The diff holds {len(rows) - len(shown):,} more."] if len(shown) < len(rows) else []),
        *map(markdown.escaped, notes),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _rows(plan: Plan, changes: Sequence[Change], undoing: bool) -> Iterator[_Row]:
    facts: defaultdict[tuple[str, ...], tuple[float, int, str]] = defaultdict(lambda: (math.nan, 0, ""))
    for row in plan.containers.to_dict("records"):
        key = tuple(row[column] for column in CONTAINER_KEY)
        facts[key] = row["planned_monthly_saving"], row["replicas"], " ".join(row["reasons"])
    for change in (change.reversed() if undoing else change for change in changes):
        name = markdown.escaped(f"{change.kind} {wording.name(change, with_cluster=True)}")
        for edit in change.edits:
            saving, replicas, why = facts[
                change.cluster, change.namespace, change.kind, change.workload, edit.container
            ]
            saving, why = (-saving, "") if undoing else (saving, why)
            risk, cause = _risk(edit, replicas)
            cells = [markdown.escaped(edit.container), _moves(edit), wording.money(saving), risk + cause]
            yield _Row(change.urgent, saving, risk, [name, *cells, markdown.escaped(why)])
        for move in change.scaling.moves if change.scaling else ():
            is_fewer = move.setting.endswith("replicas") and (move.after or 1) < (move.before or 1)
            risk, cause = ("medium", ": fewer pods") if is_fewer else ("low", "")
            moved = markdown.escaped(f"{move.setting} {move.before or 'none'} → {move.after or 'none'}")
            yield _Row(change.urgent, math.nan, risk, [name, "-", moved, "-", risk + cause, ""])


def _size(resources: Resources, section: str, resource: str) -> str | None:
    value = quantity_in(resources, section, resource)
    return None if value is None else str(value)


def _moves(edit: Edit) -> str:
    pairs = {
        wording.SIZE_HEADINGS[column]: (_size(edit.before, *field), _size(edit.after, *field))
        for field, column in SIZE_FIELDS.items()
    }
    return ", ".join(f"{name} {a or 'none'} → {b or 'none'}" for name, (a, b) in pairs.items() if a != b)


def _risk(edit: Edit, replicas: int) -> tuple[str, str]:
    def falls(section: str, resource: str) -> bool:
        absent = math.inf if section == "limits" else 0
        sizes = (_size(side, section, resource) for side in (edit.before, edit.after))
        before, after = (absent if size is None else quantities.parse(size) for size in sizes)
        return after < before

    if falls("limits", "memory"):
        return "high", ": a lower memory limit"
    if falls("requests", "memory"):
        return ("high", ": less memory for its only pod") if replicas == 1 else ("medium", ": less memory")
    return ("medium", ": a lower CPU limit") if falls("limits", "cpu") else ("low", "")
