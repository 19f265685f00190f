"""The config file, rules and annotations."""

import pytest

from autopilot.model import config
from autopilot.model.errors import InputError
from autopilot.model.inventory import ContainerKey

CART = ContainerKey("east", "shop", "Deployment", "cart", "app")


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "autopilot.yaml").write_text(text, encoding="utf-8")
        return config.load(tmp_path / "autopilot.yaml")

    return from_text


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("gaurdrails: {}", "unknown key 'gaurdrails'; did you mean 'guardrails'?"),
        (
            "guardrails: {max_stepdown: 0.3}",
            "guardrails: unknown key 'max_stepdown'; did you mean 'max_step_down'?",
        ),
        (
            "guardrails: {max_step_down: 50}",
            "guardrails.max_step_down: Input should be less than or equal to 1",
        ),
        ("defaults: {max_memory: 2GB}", "defaults.max_memory: '2GB' is not a quantity; write it like"),
        ("defaults: {max_memory: 512m}", "under 1Mi; give a unit"),
        ("defaults: {min_cpu: -1}", "not a quantity"),
        ("defaults: {min_cpu: 2, max_cpu: 500m}", "min_cpu is above max_cpu"),
        ("rules: [{mode: auto}]", "rules.0.match: Field required"),
        ("clusters: [{name: a}, {name: a}]", "the same name"),
        ("history_days: 7\nhistory_days: 14", 'line 2 is not valid YAML: found duplicate key "history_days"'),
        (
            "history_days: 7\nguardrails:\n  min_change: 0,1",
            "line 3: guardrails.min_change: write the number",
        ),
        (
            "rules:\n- match: {}\n- match: {}\n  max_memory: 512mi",
            "line 4: rules.1.max_memory: '512mi' is not",
        ),
        ("\ndefaults:\n  mode: auto\n  Max-CPU: 2", "line 4: defaults: unknown key 'Max-CPU'; did you mean"),
        ("defaults: {min_cpu: 1,5}", "line 1: a key has no value"),
        ("defaults:\n\tmode: auto", "line 2 is not valid YAML: it holds a tab"),
        ("rules:\n- match: {namespace: \u201cshop\u201d}", "line 2: a value is in curly quotes"),
        ("\nteam_label: team\u200b", "line 2: a value holds an invisible character"),
        ("team_label: 2027-13-45", "needs quotes"),
        (
            "usage_columns:\n  cpu_cores: {column: a, unit: MiB}",
            "line 2: usage_columns.cpu_cores: the unit must",
        ),
        ("usage_columns: {pod: {column: a, value: b}}", "give either column or value"),
        ("usage_columns: {memory_bytes: {column: a, unit: percent}}", "needs times"),
        ("usage_columns: {time_zone: Berlin}", "like Europe/Berlin"),
        ("usage_bigquery: {table: my-project.b.c}\nusage_columns: {decimal_mark: .}", "mark is for files"),
        ("- a list", "must hold `key: value` settings"),
        ("warehouse: gs://bucket/autopilot", "warehouse: must be a folder"),
        pytest.param("a: " + "[" * 5000, "nested over 100 levels deep", id="deep"),
        pytest.param("#" * 2**21, "over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named(load, text, says):
    with pytest.raises(InputError) as raised:
        load(text)
    assert says in str(raised.value)


@pytest.mark.parametrize(
    "headers",
    [
        *("{Authorization: [hunter2]}", "{Authorization: 'hunter2", "{a: hunter2, a: hunter2}"),
        *("{a: *hunter2}", "{a: !hunter2 b}", "{a: !!int hunter2}", "{a:hunter2}", "{a: b,hunter2}"),
    ],
)
def test_an_error_does_not_quote_a_secret(load, headers):
    with pytest.raises(InputError) as raised:
        load(f"clusters: [{{prometheus: {{headers: {headers}}}}}]")
    assert "hunter2" not in str(raised.value)


def test_a_file_as_people_save_it(load, tmp_path):
    loaded = load("\ufeffwarehouse: data\r\nrules:\r\n\r\ndefaults:\r\n  mode: Off\r\n  max_cpu: 2\r\n")
    assert (loaded.warehouse, loaded.defaults.mode, loaded.defaults.max_cpu) == (f"{tmp_path}/data", "off", 2)
    assert load("# nothing yet\n") == config.load()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(tmp_path, encoding):
    space = " " if encoding == "cp1252" else "\u00a0"
    text = f"# caf\u00e9\r\ndefaults:\r\n{space * 2}max_cpu:{space}2\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    assert config.load(tmp_path / "a.yaml").defaults.max_cpu == 2


def test_the_most_specific_setting_wins(load):
    loaded = load("""
        defaults: {max_cpu: 8, min_cpu: 10m, oom_tolerance: intermediate}
        rules:
          - {match: {namespace: "sh*"}, max_cpu: 4, max_memory: 4Gi, min_memory: 64Mi}
          - {match: {namespace: shop, kind: StatefulSet}, min_cpu: 1}
    """)
    on_namespace = {"autopilot/max-cpu": "3", "autopilot/max-memory": "3Gi", "other/max-cpu": "x"}
    on_workload = {
        "autopilot/max-cpu.app": "1",
        "autopilot/max-cpu": "2",
        "autopilot/min-memory.proxy": "1Gi",
    }
    columns = loaded.policy_columns(CART, on_namespace, on_workload)
    assert columns["oom_tolerance"] == "intermediate"
    assert (columns["cpu_owner_min_cores"], columns["cpu_owner_max_cores"]) == (0.01, 1)
    assert (columns["memory_owner_min_bytes"], columns["memory_owner_max_bytes"]) == (2**26, 3 * 2**30)


@pytest.mark.parametrize(
    ("text", "annotation", "mode"),
    [
        ("", None, "recommend"),
        ("", "Approve", "approve"),
        ("", "auto", "approve"),
        ("max_mode: auto", "auto", "auto"),
        ("max_mode: recommend", "approve", "recommend"),
        ("rules: [{match: {workload: cart}, mode: auto}]", None, "auto"),
        ("rules: [{match: {workload: cart}, mode: auto}]", "off", "off"),
        ("rules: [{match: {workload: cart}, mode: off}]", "approve", "off"),
        ("defaults: {mode: off}", "approve", "approve"),
    ],
)
def test_mode(load, text, annotation, mode):
    annotations = {"autopilot/mode": annotation} if annotation else {}
    assert load(text).policy_columns(CART, annotations)["mode"] == mode


@pytest.mark.parametrize("annotation", [{"autopilot/max-memroy": "1Gi"}, {"autopilot/max-memory": "lots"}])
def test_a_bad_annotation_withdraws_the_opt_in(annotation):
    columns = config.load().policy_columns(CART, {"autopilot/mode": "approve"} | annotation)
    assert (columns["mode"], "max_memory" in columns["policy_error"]) == ("recommend", True)
