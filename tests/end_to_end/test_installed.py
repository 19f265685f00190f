"""The product as users get it: the README's demo, and a wheel installed away from the checkout."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from autopilot.sources import synthetic
from tests.support.processes import ROOT


def output_of(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs `autopilot run --usage` from a new environment that has the wheel, and no Airflow."""
    folder, uv = tmp_path_factory.mktemp("installed"), Path(sys.executable).with_name("uv")
    output_of(uv, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    output_of(uv, "venv", "--python", sys.executable, cwd=folder)
    wheel, constraints = next(folder.glob("*.whl")), ROOT / "constraints.txt"
    output_of(uv, "pip", "install", "--python", ".venv", "--constraint", constraints, wheel, cwd=folder)
    command = [
        folder / ".venv/bin/autopilot",
        "run",
        "--warehouse",
        "warehouse",
        "--output",
        "json",
        "--usage",
    ]
    return lambda path: json.loads(output_of(*command, path, cwd=folder))["containers"]


def test_the_wheel_runs_on_its_own(installed, tmp_path):
    synthetic.write(tmp_path / "usage.parquet", datetime.now(UTC))
    assert {row["workload"] for row in installed(tmp_path / "usage.parquet")} == {
        s.workload for s in synthetic.FLEET
    }


@pytest.mark.parametrize("name", ["borg", "borg-tasks", "vms-july", "vms-august"])
def test_real_traces(installed, traces, name):
    trace = pd.read_parquet(traces / f"{name}.parquet")
    rows = installed(traces / f"{name}.parquet")
    assert sorted(row["workload"] for row in rows) == sorted(trace["workload"].unique())

    recent = trace[
        trace["timestamp"] > trace["timestamp"].max() - pd.Timedelta(days=35) + pd.Timedelta(minutes=5)
    ]
    memory = recent.groupby("workload")["memory_bytes"].agg(["median", "max"])
    advice = pd.Series({row["workload"]: row["recommended"]["memory_request_bytes"] for row in rows}).dropna()
    assert len(advice) > 0.7 * len(rows)
    assert (advice >= memory["median"][advice.index]).all()
    assert (advice <= (1.2 * memory["max"][advice.index] + 2**20).clip(lower=32 * 2**20)).all()


def test_the_demo_runs_the_dag_and_prints_the_plan(tmp_path):
    printed = output_of(
        sys.executable, "-m", "autopilot.airflow.local", "demo", "--folder", tmp_path, cwd=ROOT
    )
    assert "shop/frontend" in printed
    assert "8 containers" in printed
    assert printed.endswith(f" {tmp_path / 'report.html'}\n")
    assert "name=frontend" in (tmp_path / "report.html").read_text()
    assert "fleet_guardrails" in (tmp_path / "airflow" / "airflow.log").read_text()
