"""Times each page and the report at 1,000 and 10,000 containers, in a Delta warehouse.

The tests' sample fleet is copied into other namespaces, with 24 hourly runs, and an audit in a fifth of them.
Raw usage is copied only for the workloads that get a page in the report.
"""

from autopilot.pipeline import browse
from autopilot.sources import synthetic
from benchmarks import printing, timing
from tests.support import browser, showcase
from tests.support.processes import MissingServerError

PAGES = {"Fleet": "", "Workload": "workload", "Its backtest": "backtest", "Plan": "plan", "Audit": "audit"}
FLEET = ["verdicts", "inventory", "recommendations", "replica_verdicts", "daily_usage"]
AUDIT = ["changes", "change_values", "approvals", "outcomes", "findings"]
HOURLY = ["plans", "verdicts", "inventory", "recommendations", "replica_verdicts"]


def enlarge(warehouse, n_fleets):
    copies_of = (
        dict.fromkeys(FLEET, n_fleets) | dict.fromkeys(AUDIT, n_fleets // 5) | {"usage": min(n_fleets, 50)}
    )
    latest = warehouse.read("plans", ["created_at"])["run_id"].iloc[-1]
    for table, n_copies in copies_of.items():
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


def measure(folder, quick):
    costs = {}
    for n_containers in (40, 80) if quick else (1000, 10_000):
        (own := folder / str(n_containers)).mkdir()
        context = showcase.build(own)
        enlarge(context.warehouse, n_containers // len(synthetic.FLEET))
        if not costs:
            # Loads the libraries and templates, as a server does once.
            (own / "warm").mkdir()
            _visits(showcase.build(own / "warm"))
        report, details = own / "report.html", ["--details", 2] if quick else []
        costs[n_containers] = _visits(context) | {
            "`autopilot report`": timing.autopilot(
                "report", report, *details, "--warehouse", own / "warehouse"
            )
        }
    printing.growth("A server's visits in this order, then the report's whole process.", "containers", costs)
    n_bytes = {name: len(costs[n_containers][f"{name}, first visit"].output) for name in PAGES}
    n_bytes["Report"] = report.stat().st_size
    sizes = [f"{n / 1e6:.2f} MB" for n in n_bytes.values()]
    printing.table(f"Sizes at {n_containers:,} containers.", list(n_bytes), [sizes])
    try:
        _in_browser(report)
    except MissingServerError as error:
        print(f"The report was not opened in a browser. {error}\n")


def _visits(context):
    def visit(path):
        reply = browse.page(context, path, {"namespace": "data", "name": "postgres"})
        assert reply.status == 200
        return reply.body

    return {
        f"{name}, {turn}": timing.call(visit, path)
        for name, path in PAGES.items()
        for turn in ("first visit", "again")
    }


def _in_browser(report):
    with browser.launched() as chromium, browser.tab(chromium) as page:
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        acts = {
            "Open": lambda: page.goto(report.as_uri()),
            "Sort": lambda: page.get_by_role("button", name="Workload").click(),
            "Search": lambda: page.get_by_role("searchbox").fill("front"),
        }
        spent = []
        for act in acts.values():
            act()
            metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
            spent.append(metrics["TaskDuration"] - sum(spent))
        assert not page.problems
    printing.table("That report, on Chromium's main thread.", list(acts), [map(printing.duration, spent)])
