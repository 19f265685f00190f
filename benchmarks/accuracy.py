"""Backtests the public traces, prints the tables of docs/backtest.md, and draws its plot.

python -m benchmarks.accuracy FOLDER_OF_TRACES
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import printing, timing

TRACES = ("borg", "vms-july", "vms-august")
PLOT = Path(__file__).parents[1] / "docs" / "slack-and-kills.png"
OTHERS = ("ensemble", "fleet", "moving-window", "paper-ensemble")
RUNS = {
    "steady": [],
    "hourly": ["--pace", "hourly"],
    "guaranteed": ["--qos", "guaranteed"],
    "others": [word for name in OTHERS for word in ("--recommender", name)],
}
RATIOS = (
    "memory_slack_vs_default",
    "kill_days_vs_default",
    "memory_slack_vs_tuned",
    "cpu_slack_vs_krr",
    "cpu_unmet_vs_krr",
    "changes_per_day",
    "busiest_changes",
    "limit_to_peak",
)


def backtest(trace, options):
    cost = timing.autopilot("backtest", trace, "--output", "json", *options)
    print(f"{trace.stem} {' '.join(options)}: {cost.seconds:.1f} s", file=sys.stderr)
    return json.loads(cost.output)["policies"]


def policies(runs):
    return {
        "Autopilot": runs["steady"]["auto"],
        "Autopilot, hourly": runs["hourly"]["auto"],
        "Autopilot, Guaranteed": runs["guaranteed"]["auto"],
        **{name: runs["others"][name] for name in OTHERS},
        "VPA": runs["steady"]["vpa"],
        "KRR": runs["steady"]["krr"],
        "KRR, our limits": runs["steady"]["krr, our limits"],
    }


def draw(results):
    figure, panels = plt.subplots(1, len(results), figsize=(12, 4.2), layout="constrained")
    for panel, (trace, runs) in zip(panels, results.items(), strict=True):
        for (name, row), marker in zip(policies(runs).items(), "o^sPXv<D*h", strict=True):
            color = "tab:blue" if "Autopilot" in name else "tab:gray" if name in OTHERS else "tab:orange"
            panel.scatter(
                row["memory_slack"],
                row["kill_days_pct"],
                s=70,
                c=color,
                marker=marker,
                label=name,
                clip_on=False,
            )
        panel.set(title=trace, xlabel="Idle memory over used", xlim=0, ylim=0)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Days with a kill or an eviction, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(PLOT, dpi=100)


def main():
    folder = Path(sys.argv[1])
    results = {t: {run: backtest(folder / f"{t}.parquet", RUNS[run]) for run in RUNS} for t in TRACES}
    for pace in ("steady", "hourly"):
        rows = [[f"`{name}`", *(f"{results[t][pace]['auto'][name]:.2f}" for t in TRACES)] for name in RATIOS]
        printing.table(f"At the {pace} pace.", ["Figure", *TRACES], rows)
    by_trace = [policies(runs) for runs in results.values()]
    cell = "{memory_slack:.2f}, {kill_days_pct:.2f}%".format_map
    rows = [[name, *(cell(p[name]) for p in by_trace)] for name in by_trace[0]]
    printing.table("Memory slack, and days with a kill.", ["Policy", *TRACES], rows)
    draw(results)


if __name__ == "__main__":
    main()
