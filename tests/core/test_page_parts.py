import math

import numpy as np

from autopilot.decide import decision
from autopilot.report.pages import charts, rules


def chart():
    return charts.Chart(0, 3000, [0, 5, 10], "{:g}".format)


def test_every_guardrail_is_described():
    assert set(rules.OF_SIZES) == {rule.__name__ for rule in decision.GUARDRAILS} | {"quota", "fleet_cap"}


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
