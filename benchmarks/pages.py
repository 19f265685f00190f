"""Times each page and the report at 10,000 containers, in a Delta warehouse.

The tests' sample fleet is copied into 3,750 namespaces, with 24 hourly runs, and an audit in a fifth of them.
Raw usage is copied only for the workloads that get a page in the report.
"""

import tempfile
import time
from pathlib import Path

from autopilot.pipeline import browse
from autopilot.pipeline.browsing import single_file
from tests.support import browser, showcase

AUDIT = ["changes", "change_values", "approvals", "outcomes", "findings"]
COPIES = {
    **dict.fromkeys(["verdicts", "inventory", "recommendations", "replica_verdicts", "daily_usage"], 1250),
    **dict.fromkeys(AUDIT, 250),
    "usage": 50,
}
HOURLY = ["plans", "verdicts", "inventory", "recommendations", "replica_verdicts"]


def enlarge(warehouse) -> None:
    latest = warehouse.read("plans", ["created_at"])["run_id"].iloc[-1]
    for table, n_copies in COPIES.items():
        with warehouse.scan(table, []) as cursor:
            renamed = [c for c in ("namespace", "change_id") if c in cursor.sql(f"FROM {table}").columns]
            names = ", ".join(f"{c} || printf('-%04d', n) AS {c}" for c in renamed)
            where = "WHERE workload IN ('postgres', 'thumbnails')" * (table == "usage")
            copies = f"SELECT t.* REPLACE ({names}) FROM {table} AS t, range(1, {n_copies}) AS _ (n) {where}"
            rows = cursor.sql(f"FROM {table} UNION ALL {copies}")
            rows = rows.order("namespace, workload" if table == "usage" else "1").to_arrow_table()
        warehouse.delete(table, [])
        warehouse.upsert(table, rows, [rows.column_names[0]], [])
    for table in HOURLY:
        earlier = ", created_at - to_hours(h) AS created_at" * (table == "plans")
        with warehouse.scan(table, [("run_id", "=", latest)]) as cursor:
            select = f"SELECT t.* REPLACE (run_id || '-' || h AS run_id {earlier})"
            rows = cursor.sql(f"{select} FROM {table} AS t, range(1, 24) AS _ (h) ORDER BY 1")
            warehouse.upsert(table, rows.to_arrow_table(), ["run_id"], [("run_id", ">", latest)])


def timed(name, work):
    started, cpu_started = time.perf_counter(), time.process_time()
    content = work()
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print(f"{name:18} {len(content) / 1e6:5.2f} MB {seconds:6.2f} s {cpu_seconds:6.2f} s of CPU", flush=True)
    return content


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        context = showcase.build(Path(folder))
        enlarge(context.warehouse)
        query = {"namespace": "data", "name": "postgres"}
        for path in ("", "workload", "backtest", "plan", "audit"):
            for turn in ("first", "again"):
                timed(f"{path or 'fleet'}, {turn}", lambda path=path: browse.page(context, path, query).body)
        report = Path(folder, "report.html")
        report.write_bytes(timed("report", lambda: single_file.build(context, 100)))
        with browser.launched() as chromium, browser.tab(chromium) as page:
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
            for name, act in {
                "open": lambda: page.goto(report.as_uri()),
                "sort": lambda: page.get_by_role("button", name="Workload").click(),
                "search": lambda: page.get_by_role("searchbox").fill("front"),
            }.items():
                act()
                metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
                print(f"{name}: {metrics['TaskDuration']:.2f} s of Chromium's CPU so far", flush=True)
            print(page.get_by_role("status").inner_text(), page.problems)


if __name__ == "__main__":
    main()
