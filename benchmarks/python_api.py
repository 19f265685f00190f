"""Times `autopilot.api` on DataFrames, in a process that has its libraries loaded, as a notebook has."""

from autopilot import api
from benchmarks import made_up, printing, timing


def measure(folder, quick):
    _costs(10)
    costs = {n: _costs(n) for n in ((2, 4) if quick else (20, 200))}
    printing.growth("Synthetic, 14 days. The peak includes the DataFrame.", "containers", costs)


def _costs(n_containers):
    usage = made_up.usage(n_containers)
    run = timing.call(api.run, usage)
    assert run.output.containers["recommended_cpu_request_cores"].count() == n_containers
    return {"`api.run`": run, "`api.backtest`": timing.call(api.backtest, usage)}
