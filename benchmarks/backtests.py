"""Times the whole processes of both backtests and of tuning."""

from benchmarks import made_up, printing, timing

TRACES = timing.ROOT.parent / "shared" / "traces"


def measure(folder, quick):
    _sizes(folder, 1)  # numba compiles its loops on the first run on a machine
    costs = {n: _sizes(folder, n) for n in ((2, 4) if quick else (20, 200))}
    printing.growth("Synthetic, 14 days.", "containers", costs)
    _replicas(folder, 1)
    costs = {n: _replicas(folder, n) for n in ((1, 2) if quick else (2, 20))}
    printing.growth("Synthetic, 14 days by the minute.", "workloads", costs)
    public = {"borg": "backtest", "vms-july": "backtest", "loads": "hpa backtest"}
    rows = [
        (f"`autopilot {command}` of `{trace}`", timing.autopilot(*command.split(), file))
        for trace, command in public.items()
        if (file := TRACES / f"{trace}.parquet").exists() and not quick
    ]
    if rows:
        printing.ratios("The public traces.", rows)


def _sizes(folder, n_containers):
    file, warehouse = folder / "usage.parquet", ["--warehouse", folder / f"warehouse-{n_containers}"]
    made_up.usage(n_containers).to_parquet(file)
    costs = {"`autopilot backtest`": timing.autopilot("backtest", file)}
    if n_containers > 1:
        timing.autopilot("run", "--usage", file, *warehouse)
        costs["`autopilot tune`"] = timing.autopilot("tune", "--yes", *warehouse)
    return costs


def _replicas(folder, n_workloads):
    made_up.loads(n_workloads).to_parquet(file := folder / "loads.parquet")
    return {"`autopilot hpa backtest`": timing.autopilot("hpa", "backtest", file)}
