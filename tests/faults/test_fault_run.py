"""The seeded fault run. docs/faults.md has the method."""

import itertools
import os

import pytest

from tests.faults import checks
from tests.faults import proxy as proxies
from tests.faults.commands import Command
from tests.faults.deck import KINDS, Deck
from tests.faults.fleet import Fleet
from tests.faults.rounds import Round
from tests.support import prometheus
from tests.support.product import Autopilot

N_FAULTS = int(os.environ.get("AUTOPILOT_FAULTS", "0"))
SEED = int(os.environ.get("AUTOPILOT_FAULT_SEED", "1"))


def plan(fleet, autopilot):
    autopilot.configure(guardrails={"min_fleet_workloads": 20})
    prometheus.backfill(folder := autopilot.folder / "prometheus", fleet.history)
    with prometheus.serving(folder) as url:
        words = [
            "--prometheus",
            url,
            "--kubeconfig",
            fleet.cluster.kubeconfig("reader"),
            "-n",
            fleet.namespace,
        ]
        command = Command(0, "run", [*words, "--config", autopilot.config_file, "--output", "json"])
        command.run(lambda *_: command.go_on())
    return command.result.plan_id


def transcript(played):
    rows = [f"{r['workload']} {r['action']} {r['status']} {r['detail']}" for r in played.seen.audit]
    return "\n".join([*played.story, *map(str, played.seen.writes), *rows])


@pytest.mark.slow
def test_no_fault_breaks_a_promise(cluster, tmp_path):
    deck, broken, n_commands, n_writes = Deck(SEED), [], 0, 0
    for number in itertools.count(1):
        (folder := tmp_path / f"round-{number}").mkdir()
        fleet, autopilot = Fleet(cluster), Autopilot(folder)
        with proxies.serving(cluster) as proxy:
            played = Round(fleet, proxy, autopilot, plan(fleet, autopilot), deck)
            played.play(finish_apply=number % 3 != 0)
        fleet.remove()
        (folder / "transcript.txt").write_text(transcript(played))
        broken += [f"round {number}, {found}" for found in checks.violations(played.seen)]
        n_commands += len(played.seen.commands)
        n_writes += sum(write.is_ours for write in played.seen.writes)
        if deck.has_fired(N_FAULTS):
            break
        assert number < 5 + N_FAULTS / 5, f"too few faults fire: {deck.fired}"

    n_faults = deck.fired.total()
    print(f"\nSeed {SEED}: {n_faults} faults, {number} rounds, {n_commands} commands, {n_writes} writes")
    for kind in KINDS:
        points = {point: n for (fired, point), n in deck.fired.items() if fired == kind}
        print(f"{sum(points.values()):4} {kind}: {points}")
    if broken:
        pytest.fail("\n".join([f"Each round has a transcript.txt in {tmp_path}.", *broken]), pytrace=False)
