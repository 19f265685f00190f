import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from autopilot.model import config
from autopilot.model.errors import InputError
from tests.support import generated
from tests.support.processes import ROOT
from tests.support.product import invoke

SCHEMA = json.loads(generated.SCHEMA.read_text(encoding="utf-8"))


def verdicts(text, folder):
    """Whether the schema takes it, and whether the loader does."""
    (folder / "given.yaml").write_text(text)
    by_schema = jsonschema.Draft7Validator(SCHEMA).is_valid(YAML(typ="safe", pure=True).load(text))
    try:
        return by_schema, bool(config.load(folder / "given.yaml"))
    except InputError:
        return by_schema, False


def test_the_schema_and_the_page_are_fresh():
    stale = [path.name for path, text in generated.fresh().items() if path.read_text("utf-8") != text]
    assert not stale, f"Stale: {', '.join(stale)}. Run scripts/describe-settings, and commit the result."
    jsonschema.Draft7Validator.check_schema(SCHEMA)


def test_the_page_has_every_setting_and_its_links_lead_somewhere():
    page = generated.PAGE.read_text("utf-8")
    for block in (SCHEMA, *SCHEMA["definitions"].values()):
        assert [key for key in block["properties"] if f"\n| `{key}` |" not in page] == []
    assert "| `min_change_memory` | byte quantity | `32Mi` | A smaller" in page
    for file, anchor in set(re.findall(r"\]\(([\w.-]*)(?:#([\w-]+))?\)", page)):
        headings = re.findall(r"(?m)^#+ (.*)", (ROOT / "docs" / file).read_text("utf-8") if file else page)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)], file


@pytest.mark.parametrize(
    "text",
    [
        "# only a comment",
        "rules:\nprices:\nhistory_days:",
        "defaults: {min_cpu: 250m, max_cpu: 2, min_memory: 512Mi, max_memory: 1.5Gi, mode: off}",
        "defaults: {min_cpu: .5, max_cpu: '1.5', min_memory: 129e6, max_memory: 2G, team: 42}",
        "guardrails: {min_change_memory: 0, min_change_cpu: 0, shrink_cooldown_hours: 0.5}",
        "bigquery: {maximum_bytes_billed: 1Ti, labels: {cost-centre: 7}}",
        "clusters: [{name: 1, prometheus: {url: 'http://127.0.0.1', headers: {X-Scope-OrgID: 42}}}]",
        "usage_columns: {workload: app, cpu_cores: {column: cpu, unit: millicores}, cluster: {value: 1}}",
        "teams: {pay: {approvers: [{id: 7, name: lead}]}}",
        "waves: {freezes: [{name: sale, start: '2027-11-25T00:00:00Z', end: '2027-11-30T00:00:00Z'}]}",
        "git: {folder: out, branch: 'sizes/{team}'}",
    ],
)
def test_it_takes_what_the_loader_takes(text, tmp_path):
    assert verdicts(text, tmp_path) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        "warehose: here",
        "clusters: [{prometheus: {ulr: x}}]",
        "clusters: []",
        "rules: [{match: {namespaces: shop}}]",
        "rules: [{mode: auto}]",
        "rules: [{match: null}]",
        "defaults: {mode: aprove}",
        "defaults: {max_memory: 8GB}",
        "defaults: {max_memory: 512m}",
        "defaults: {max_memory: 512}",
        "defaults: {max_cpu: 2 cores}",
        "defaults: {max_cpu: -1}",
        "approval_timeout_hours: 24h",
        "history_days: 0",
        "usage_columns: {cpu_cores: {colum: cpu}}",
        "bigquery: {labels: {Team: a}}",
        "teams: {pay: {approver: []}}",
    ],
)
def test_it_refuses_the_typos_that_the_loader_refuses(text, tmp_path):
    assert verdicts(text, tmp_path) == (False, False)


def test_it_takes_the_manuals_examples():
    validator, n_checked = jsonschema.Draft7Validator(SCHEMA), 0
    for page in (ROOT / "docs").glob("*.md"):
        for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text("utf-8")):
            first_key = re.match(r"\w*", text)[0]
            if first_key == "prometheus" or first_key in SCHEMA["properties"]:
                values = YAML(typ="safe", pure=True).load(text)
                validator.validate({"clusters": [values]} if first_key == "prometheus" else values)
                n_checked += 1
    assert n_checked > 10


def test_the_config_that_init_writes_names_the_schema_beside_it(tmp_path):
    invoke("init", tmp_path)
    text = (tmp_path / "autopilot.yaml").read_text()
    named = tmp_path / re.match(r"# yaml-language-server: \$schema=(\S+)\n", text)[1]
    assert json.loads(named.read_text("utf-8")) == json.loads(invoke("schema").out) == SCHEMA
    assert verdicts(text, tmp_path) == (True, True)
