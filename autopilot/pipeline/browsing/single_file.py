"""Every page in one HTML file, small enough to mail."""

from collections.abc import Sequence
from datetime import UTC, datetime

import pandas as pd

from autopilot.model.errors import InputError
from autopilot.model.inventory import WORKLOAD_KEY
from autopilot.pipeline.browsing import deliveries, replays, workloads
from autopilot.pipeline.browsing.reader import Reader
from autopilot.pipeline.context import Context
from autopilot.report.pages import audit, cells, fleet, plan, rendering, risks, workload
from autopilot.report.pages.links import FileLinks, WorkloadKey


def build(context: Context, n_details: int, namespaces: Sequence[str] = ()) -> bytes:
    """Every container is in the tables, and at most `n_details` workloads have a page of their own."""
    reader = Reader(context, namespaces)
    if reader.runs.empty:
        raise InputError(f"There is no plan in {context.warehouse.location}. Make one with `autopilot run`.")
    if missing := sorted(set(namespaces) - set(reader.found.containers["namespace"])):
        raise InputError(f"The latest plan has no containers in {', '.join(missing)}.")
    keys = _most_telling(reader.found.containers)[:n_details]
    links = FileLinks(reader.latest["run_id"], frozenset(keys))
    pages = {
        "plan": plan.body(deliveries.facts(reader, reader.latest), links),
        "audit": audit.body(reader.audit(), links),
    }
    backtests = {}
    for key, found in replays.of(reader, keys):
        backtests[key] = found
        context.progress("Replaying workloads", len(backtests), len(keys))
    for done, facts in enumerate(workloads.facts(reader, keys, workload.DEFAULT_DAYS), start=1):
        pages[f"workload?{facts.key.query}"] = workload.body(facts, links, backtests[facts.key])
        context.progress("Drawing workloads", done, len(keys))
    scope = f", for {', '.join(namespaces)} alone" if namespaces else ""
    note = f"Written {cells.moment(datetime.now(UTC))} by `autopilot report`{scope}."
    return rendering.document(
        "Fleet", "", fleet.body(reader.fleet(), links), links, others=pages, notes=[note]
    )


def _most_telling(containers: pd.DataFrame) -> list[WorkloadKey]:
    """By turns, the most at risk and the one with most to save."""
    names = [containers[column] for column in WORKLOAD_KEY]
    severity = risks.severity(risks.standing(containers).groupby(names).any())
    saving = containers["recommended_monthly_saving"].groupby(names).sum(min_count=1)
    by_risk = severity[severity > 0].rank(method="first", ascending=False).reindex(saving.index)
    by_saving = saving.rank(method="first", ascending=False, na_option="bottom")
    places = pd.concat([by_risk, by_saving], axis=1).min(axis=1)
    return [WorkloadKey(*key) for key in places.sort_values(kind="stable").index]
