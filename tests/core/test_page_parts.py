import math
from types import SimpleNamespace

import numpy as np
import pandas as pd

from autopilot.decide import decision
from autopilot.guardrails import replicas
from autopilot.horizontal import health
from autopilot.report.pages import audit, charts, risks, rules, snippets


def chart():
    return charts.Chart(0, 3000, [0, 5, 10], "{:g}".format)


def test_every_guardrail_is_described():
    assert set(rules.OF_SIZES) == {rule.__name__ for rule in decision.GUARDRAILS} | {"quota", "fleet_cap"}
    assert set(rules.OF_REPLICAS) == {rule.__name__ for rule in replicas.RULES}


def test_a_job_whose_memory_climbs_is_not_called_leaking():
    class Rows(dict):
        def __missing__(self, _):
            return pd.Series([np.nan] * 2)

    rows = Rows(job_class=pd.Series(["serving", "batch"]), leak_bytes_per_day=pd.Series([1e8] * 2))
    assert risks.standing(rows)["leaking"].tolist() == [True, False]


def test_a_heatmap_shades_each_sample_where_it_lies_and_leaves_gaps_empty():
    drawn = chart()
    drawn.add_heat(np.array([0.0] * 10 + [600]), np.array([5.0] * 9 + [10, 0]))
    assert drawn.heat[0] == "M0 0V1M0 31V32M2 63V64"
    assert drawn.heat[-1] == "M0 31V32M2 63V64"
    assert drawn.readings[:3] == ["5 10", "", "0 0"]


def test_a_line_breaks_where_nothing_is_known():
    drawn = chart()
    drawn.add_steps("pods", "Pods", [(0, 5), (300, 5), (600, math.nan), (1500, 10)])
    assert drawn.lines[0].path == "M0 200H200M500 0H1000"


def test_a_size_above_the_scale_is_named_and_not_drawn():
    drawn = chart()
    drawn.add_level("limit", "Limit", 80)
    drawn.add_level("request", "Request", math.nan)
    assert drawn.lines == [("limit", "Limit 80 (off the scale)", "")]


def test_a_few_cents_of_growth_add_no_level_below_zero():
    assert [charts.round_levels(low, 57)[0] for low in (-0.07, -3)] == [0, -20]


def test_an_hpa_is_a_risk_at_its_maximum_and_not_at_its_minimum():
    hpa = SimpleNamespace(max_replicas=8)
    problems = [problem for n in (8.0, 3.0) for problem in health.stuck(hpa, np.full(3000, n), 3)]
    assert list(map(health.is_risk, problems)) == [True, False]


def test_what_became_of_a_size_since_its_plan():
    place = {"cluster": "east", "namespace": "shop", "kind": "Deployment", "container": "app"}
    moves = [
        ("undone", "rollback", "in force", 7),
        ("undone", "apply", "rolled back", 6),
        ("made", "apply", "in force", 6),
        ("edited", "apply", "drifted", 6),
        ("committed", "apply", "not merged", None),
        ("earlier", "apply", "in force", 4),
    ]
    trail = pd.DataFrame(moves, columns=["workload", "action", "state", "in_force_at"]).assign(**place)
    rows = pd.DataFrame({"workload": [*trail["workload"].unique(), "untouched"], "seen_at": 5, **place})
    assert list(audit.since_plan(rows, trail)) == ["rolled back", "applied", "drifted", "", "", ""]


def test_a_targets_value_fits_its_box():
    names = ["replicas", "min_replicas", "max_replicas", "cpu_target", "memory_target"]
    fields = {f"{stage}_{name}": math.nan for stage in ("current", "planned") for name in names}
    lines = snippets.scaling(SimpleNamespace(**fields | {"planned_memory_target": 80})).splitlines()
    assert lines[-1].endswith("averageUtilization to 80")
    assert max(map(len, lines)) <= 40
