"""Asks an owner's own query how many replicas a workload needs."""

import math
from datetime import datetime

import duckdb

from autopilot.clients import duck
from autopilot.clients.prometheus import Prometheus
from autopilot.model.errors import InputError
from autopilot.model.policy import MAX_REPLICAS
from autopilot.model.units import WINDOW_SECONDS

#: Pairs of a Unix time and a number of replicas.
Answers = list[tuple[float, float]]


def from_promql(client: Prometheus, query: str, windows: range) -> Answers:
    found = client.samples(query, windows)
    if len(found.labels) > 1:
        raise InputError(f"it gives {len(found.labels)} series; wrap it in sum() or max()")
    return list(zip(((found.window + 1) * WINDOW_SECONDS).tolist(), found.value.tolist(), strict=True))


def from_sql(connection: duck.Connection, query: str) -> Answers:
    """The query gives the columns `timestamp` and `replicas`."""
    try:
        rows = connection.sql(query).select('epoch("timestamp"::TIMESTAMPTZ), replicas::DOUBLE').fetchall()
    except (duckdb.Error, AttributeError) as error:
        # DuckDB goes on to quote the query, which may hold a secret.
        raise InputError(str(error).partition("\n")[0][:200]) from None
    return [(seconds, replicas) for seconds, replicas in rows if None not in (seconds, replicas)]


def highest(answers: Answers, since: datetime, now: datetime, max_age_seconds: float) -> float:
    """Deferred downscaling: the highest answer of late. With no fresh one the need is unknown, not zero."""
    known = [(seconds, n) for seconds, n in answers if seconds <= now.timestamp() and not math.isnan(n)]
    if not known or max(known)[0] < now.timestamp() - max_age_seconds:
        raise InputError(f"it has no answer for the last {max_age_seconds / 60:g} minutes")
    found = max([max(known)[1], *(n for seconds, n in known if seconds >= since.timestamp())])
    if not 0 <= found <= MAX_REPLICAS:
        raise InputError(f"it answers {found:g}, which is not between 0 and {MAX_REPLICAS:,}")
    return found
