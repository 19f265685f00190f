"""What the `autopilot hpa` commands do."""

import sys
from pathlib import Path

from autopilot.cli import console
from autopilot.horizontal.arithmetic import CLASSIC, V2
from autopilot.horizontal.controller import Controller, Pod
from autopilot.model import quantities
from autopilot.model.config import Config
from autopilot.model.errors import InputError
from autopilot.model.hpa import Hpa, Metric
from autopilot.report import records, wording
from autopilot.report import replicas as replica_report


def replicas(request: str | None, target: str, usage: str, bounds: tuple[int, int], classic: bool) -> None:
    goal = _amount(target.strip().removesuffix("%") if request else target, "--target")
    requests = {("", "cpu"): _amount(request, "--request")} if request else {}
    if not goal or not all(requests.values()) or (request and goal % 1):
        raise InputError("--request must be above 0, and --target a whole percentage above 0, as in 80.")
    if bounds[0] > bounds[1]:
        raise InputError("--min is above --max.")
    pods = [
        Pod(
            containers=("",),
            requests=requests,
            usage={} if word in ("missing", "unready") else {("", "cpu"): _amount(word, "--usage")},
            state="pending" if word == "unready" else "ready",
        )
        for word in map(str.strip, usage.split(","))
    ]
    metric = Metric("Resource", "cpu", "Utilization" if request else "AverageValue", goal)
    hpa = Hpa(min_replicas=bounds[0], max_replicas=bounds[1], metrics=(metric,))
    status = Controller(hpa, CLASSIC if classic else V2).sync(len(pods), pods)
    print(status.replicas)
    for condition in status.conditions:
        if condition.status == (condition.type == "ScalingLimited"):
            print(f"{condition.reason}: {condition.message}", file=sys.stderr)


def explain(config: Config, name: str, file: Path | None, usage: str, output: str) -> None:
    from autopilot.pipeline import explain_hpas
    from autopilot.warehouse import plans
    from autopilot.warehouse.opening import open_warehouse

    if file:
        found = list(
            explain_hpas.of_file(file, [_amount(word, "--usage") for word in usage.split(",") if usage])
        )
    elif usage:
        raise InputError("--usage goes with --file. A plan has measured usage of its own.")
    else:
        found = list(map(replica_report.diagnosis, plans.hpas(open_warehouse(config)).itertuples()))
    if name:
        found = [
            f
            for f in found
            if any(f"/{f['namespace']}/{f[key]}".endswith(f"/{name}") for key in ("hpa", "workload"))
        ]
    if name and not found:
        raise InputError(f"There is no HPA {name!r}. Leave the name out to see them all.")
    lines = [wording.printable(line) for one in found for line in replica_report.diagnosis_lines(one)]
    print(
        records.dumps({"hpas": found})
        if output == "json"
        else "\n".join(lines) or "The latest plan has no HPA."
    )


def backtest(config: Config, file: Path, classic: bool, output: str) -> None:
    from autopilot.backtest import loads
    from autopilot.report import backtests
    from autopilot.sources import loads as load_files

    result = loads.compare(load_files.read(file), config, CLASSIC if classic else V2)
    if output == "json":
        print(backtests.loads_as_json(result))
    else:
        console.show(backtests.loads_view(result))
    console.warn(result.warnings)


def _amount(text: str, option: str) -> float:
    try:
        return quantities.parse(text.strip())
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None
