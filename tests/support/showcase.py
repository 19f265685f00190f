"""A warehouse with something for every part of the pages.

A real run sizes the sample fleet. A file can opt nothing in, so the changes and an HPA are made up.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pandas as pd

from autopilot.model import config
from autopilot.model.changes import SIZE_FIELDS, Change, Edit, dated
from autopilot.model.quantities import exact
from autopilot.pipeline import run
from autopilot.pipeline.context import Context
from autopilot.sources import synthetic
from autopilot.warehouse import change_values, plans
from autopilot.warehouse.opening import open_warehouse
from tests.support import audit_history

GIB = 2**30
HOSTILE = "</script></svg></template><img src=x onerror=alert(1)>'\"&{{7*7}} é#?%41"
OPTED_IN = {"frontend": "storefront", "checkout": "payments", "thumbnails": "storefront", "postgres": "data"}
#: Workload, days ago, and CPU and memory requests before and after.
PAST = [
    ("frontend", 10, (3, 3 * GIB), (2, 2 * GIB)),
    ("postgres", 8, (6, 16 * GIB), (4, 16 * GIB)),
    ("checkout", 6, (1, 1.5 * GIB), (0.5, 0.75 * GIB)),
    ("thumbnails", 3, (0.6, GIB / 2), (0.3, GIB / 2)),
]


def build(folder, hostile=False, **settings):
    now = datetime.now(UTC)
    _write_usage(folder / "usage.parquet", now, hostile)
    settings = config.load(
        **{"warehouse": folder / "warehouse"} | settings, usage_file=folder / "usage.parquet"
    )
    context = Context(settings, open_warehouse(settings, create=True))
    _Story(context.warehouse, run.run(context).id, now, HOSTILE if hostile else "ana").write(
        context.warehouse
    )
    return context


def _write_usage(path, now, hostile):
    synthetic.write(path, now)
    rows = pd.read_parquet(path)
    # An HPA takes checkout down to two pods as its load falls.
    hour = rows["timestamp"].dt.hour
    rows = rows[~((rows["pod"] == "checkout-3") & ~hour.between(3, 9))]
    rows = rows[~((rows["pod"] == "checkout-2") & (hour[rows.index] > 12))]
    if hostile:
        twin = rows[rows["workload"] == "thumbnails"]
        rows = pd.concat([rows, twin.assign(namespace=HOSTILE, workload=HOSTILE, container=HOSTILE)])
    rows.to_parquet(path, index=False)


class _Story(audit_history.History):
    def __init__(self, warehouse, run_id, now, approver):
        self.now, self.run_id, self.tables = now, run_id, defaultdict(list)
        self._batches = iter(range(1000))
        self.real = {t: warehouse.read(t) for t in ("plans", "verdicts", "replica_verdicts", "inventory")}
        self._opt_in()
        self._run(13.5, {name: before for name, _, before, _ in PAST})
        for name, days, before, after in PAST:
            planned = self._planned(self._run(days + 0.1, {name: before}), name, before, after)
            self.answer(planned, self._h(days + 0.05), approver)
            self.attempt(planned, self._h(days))
            self.find(planned, self._h(days - 0.05), "harmful" if name == "checkout" else "sound")
            if name == "checkout":
                cause = "Its pods were evicted after the change."
                self.attempt(planned, self._h(days - 0.9), action="rollback", cause=cause)
        self._pending(approver)

    def write(self, warehouse):
        for table, rows in self.real.items():
            warehouse.replace(table, rows, run_id=self.run_id)
        super().write(warehouse)

    def _h(self, days_ago):
        return (self.now - timedelta(days=days_ago) - audit_history.START) / timedelta(hours=1)

    def _opt_in(self):
        verdicts, inventory, scaling = (self.real[t] for t in ("verdicts", "inventory", "replica_verdicts"))
        verdicts.loc[verdicts["workload"].isin(OPTED_IN), "mode"] = "approve"
        inventory["team"] = inventory["workload"].map(OPTED_IN).fillna("")
        inventory.loc[inventory["workload"] == "checkout", "hpa"] = "checkout"
        (row,) = scaling.index[scaling["workload"] == "checkout"]
        hpa = {"hpa": "checkout", "managed": True, "verdict": "change"}
        for stage, values in {"current": (2, 4), "recommended": (3, 10), "planned": (3, 8)}.items():
            hpa |= {f"{stage}_min_replicas": values[0], f"{stage}_max_replicas": values[1]}
            hpa |= {f"{stage}_cpu_target": 70, f"{stage}_replicas": None}
        scaling.loc[row, list(hpa)] = list(hpa.values())
        scaling.at[row, "guardrails"] = ["limited_growth"]
        scaling.at[row, "reasons"] = ["It reached its maximum on each of the last 7 days."]

    def _run(self, days_ago, requests):
        """An earlier run, which found the workloads with these requests."""
        at = self.now - timedelta(days=days_ago)
        run_id = f"{dated(at)}-5eed00"
        self.add(
            "plans",
            **self.real["plans"].iloc[0].to_dict() | {"run_id": run_id, "created_at": at, "seen_at": at},
        )
        for table in ("verdicts", "replica_verdicts"):
            for row in self.real[table][self.real[table]["workload"].isin(requests)].to_dict("records"):
                if table == "verdicts":
                    cpu, memory = requests[row["workload"]]
                    row |= {"current_cpu_request_cores": cpu, "current_memory_request_bytes": memory}
                self.add(table, **row | {"run_id": run_id})
        return run_id

    def _planned(self, run_id, name, before, after):
        verdicts = self.real["verdicts"]
        row = verdicts[verdicts["workload"] == name].iloc[0]
        blocks = [
            {"requests": {"cpu": exact(sizes[0], 0), "memory": exact(sizes[1], 1)}}
            for sizes in (before, after)
        ]
        change = Change(
            *row[["cluster", "namespace", "kind", "workload", "kind", "workload", "workload"]],
            mode="approve",
            team=OPTED_IN[name],
            edits=(Edit("app", *blocks),),
        )
        found = verdicts.assign(current_cpu_request_cores=before[0], current_memory_request_bytes=before[1])
        for table, rows in (
            ("changes", plans.change_rows([change])),
            ("change_values", change_values.rows([change], found, self.real["replica_verdicts"])),
        ):
            for made in rows.assign(run_id=run_id).to_dict("records"):
                self.add(table, **made)
        return run_id, change

    def _pending(self, approver):
        """The latest plan has a change that is approved and held, and others that nobody has answered."""
        verdicts = self.real["verdicts"]
        requests = [column for (part, _), column in SIZE_FIELDS.items() if part == "requests"]
        for index, row in verdicts[
            (verdicts["mode"] == "approve") & (verdicts["verdict"] == "change")
        ].iterrows():
            before, after = ([row[f"{stage}_{c}"] for c in requests] for stage in ("current", "planned"))
            planned = self._planned(self.run_id, row["workload"], before, after)
            verdicts.loc[index, "change_id"] = planned[1].id
            opened = {"opened_at": datetime.now(UTC), "updated_at": datetime.now(UTC)}
            self.add("releases", run_id=self.run_id, change_id=planned[1].id, state="asked", **opened)
            if row["workload"] == "postgres":
                self.answer(planned, self._h(-0.01), approver)
                self.attempt(planned, self._h(-0.02), "held")
                self.tables["outcomes"][-1]["detail"] = "Its PodDisruptionBudget allows no restart now."
