"""Times each audit view over a made-up month and year of hourly plans for 200 containers, in Delta.

Every container is resized each week, and a tenth of them at the hourly pace too.
"""

from autopilot.clients import duck
from autopilot.warehouse import views
from autopilot.warehouse.delta import DeltaWarehouse
from benchmarks import printing, timing

PLANS = """
CREATE VIEW runs AS
SELECT h, printf('%05d', h) AS run_id, TIMESTAMPTZ '2026-01-01' + to_hours(h) AS t
FROM range(24 * getvariable('days')) AS _ (h);
CREATE VIEW grid AS
SELECT *, 1 + (h + n) // 168 % 5 / 4 AS cpu FROM runs, range(200) AS _ (n);
CREATE VIEW made AS
SELECT *, md5(concat(h, '/', n, delivery)) AS change_id FROM (
    SELECT *, 'rollout' AS delivery FROM grid WHERE (h + n) % 168 = 167
    UNION ALL SELECT *, 'hourly' FROM grid WHERE n % 10 = 0
)"""
KEY = "'east' AS cluster, 'ns' || n // 10 AS namespace, 'Deployment' AS kind, 'app' || n AS workload"
TABLES = {
    "plans": """run_id, 'run' AS origin, t AS seen_at, t + INTERVAL 1 MINUTE AS created_at,
        0.03 AS cpu_core_hour, 0.004 AS memory_gib_hour FROM runs""",
    "inventory": f"run_id, {KEY}, 'app' AS container, 'Burstable' AS qos, 'team' || n % 7 AS team FROM grid",
    "recommendations": f"run_id, {KEY}, 'app' AS container, random() AS running_share FROM grid",
    "verdicts": f"""run_id, {KEY}, 'app' AS container, 'auto' AS mode, 3 AS replicas, 'blocked' AS verdict,
        cpu AS current_cpu_request_cores, cpu * 2 ** 30 AS current_memory_request_bytes,
        random() AS recommended_cpu_request_cores, cpu AS planned_cpu_request_cores,
        ['cooldown'] AS guardrails FROM grid""",
    "replica_verdicts": f"run_id, {KEY}, 3 AS current_replicas, []::VARCHAR[] AS guardrails FROM grid",
    "changes": f"run_id, change_id, {KEY} FROM made",
    "change_values": """run_id, change_id, 'app' AS container, setting, cpu * unit AS before_value,
        (1 + (h + n + 1) // 168 % 5 / 4) * unit AS after_value, 'It is idle.' AS reason
        FROM made, (VALUES ('cpu_request_cores', 1), ('memory_request_bytes', 2 ** 30))
            AS _ (setting, unit)""",
    "approvals": "run_id, change_id, 'approved' AS decision, t AS decided_at FROM made",
    "outcomes": f"""run_id, change_id, {KEY}, delivery, 'apply' AS action, status, '[{{}}]' AS edits,
        t + to_minutes(m) AS recorded_at FROM made, (VALUES ('started', 5), ('done', 6)) AS _ (status, m)""",
    "findings": "run_id, change_id, 'sound' AS verdict, t + INTERVAL 30 MINUTE AS found_at FROM made",
    "daily_usage": f"""t AS day_start, {KEY}, 'app' AS container, 72 AS pod_hours, 'fleet model' AS cpu_model,
        random() AS cpu_idle_core_hours, cpu AS cpu_requested_core_hours, 72 AS cpu_measured_pod_hours,
        random() AS cpu_overrun_pod_hours FROM grid WHERE h % 24 = 0""",
}


def measure(folder, quick):
    costs = {days: _costs(folder / str(days), days) for days in ((1, 2) if quick else (30, 365))}
    printing.growth("Each view read whole, over hourly plans for 200 containers.", "days", costs)


def _costs(folder, days):
    warehouse = DeltaWarehouse(folder, create=True)
    with duck.connect().execute(f"SET VARIABLE days = {days}").execute(PLANS) as source:
        for table, select in TABLES.items():
            first = "day_start" if table == "daily_usage" else "run_id"
            sql = f"SELECT {select} ORDER BY {first}"
            warehouse.upsert(table, source.sql(sql).to_arrow_table(), [first], [])

    def n_rows(view):
        return len(warehouse.query(f"SELECT * FROM {view}"))

    # The first query loads libraries.
    n_rows("schema_version")
    return {f"`{view}`": timing.call(n_rows, view) for view in views.catalogue()}
