"""The docs' examples run, and their links and commands exist."""

import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml

from autopilot import cli
from autopilot.model import config
from autopilot.model.inventory import ContainerKey
from autopilot.sources import synthetic
from tests.support.manifests import container, workload
from tests.support.processes import ROOT
from tests.support.product import invoke

PAGES = {
    str(p.relative_to(ROOT)): p.read_text() for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page]) if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "console")).splitlines()
    return [shlex.split(line.removeprefix("$ ").split(" >")[0], comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", text)):
            name, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / name).resolve() if name else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(str(target.relative_to(ROOT)))):
                broken.append(f"{page}: {link}")
    assert not broken
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]


def test_every_command_and_option_that_is_named_exists():
    unknown = []
    for page, text in PAGES.items():
        in_prose = [mention.split() for mention in re.findall(r"`(autopilot [^`]+)`", text)]
        for _, *words in [*in_prose, *(words for words in commands(page) if words[:1] == ["autopilot"])]:
            command = typer.main.get_command(cli.app)
            while words and words[0] in getattr(command, "commands", ()):
                command = command.commands[words.pop(0)]
            options = {"--help", *(name for p in command.params for name in [*p.opts, *p.secondary_opts])}
            used = re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))
            if hasattr(command, "commands"):
                used += words[:1]
            unknown += [f"{page}: {command.name} {word}" for word in used if word not in options]
    assert not unknown


def test_the_production_page_applies_no_binding_that_it_does_not_show():
    (words,) = [words for words in commands("docs/production.md") if words[:2] == ["kubectl", "apply"]]
    kinds = {body["kind"] for name in words[3::2] for body in yaml.safe_load_all((ROOT / name).read_text())}
    assert kinds == {"ClusterRole", "Role"}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_config_examples_load(page, tmp_path):
    for text in blocks(page, "yaml"):
        if not (values := yaml.safe_load(text)):
            continue
        if all(key.startswith("autopilot/") for key in values):
            key = ContainerKey("default", "shop", "Deployment", "cart", "app")
            assert not config.load().policy_columns(key, values)["policy_error"]
            continue
        if list(values) == ["prometheus"]:
            text = yaml.safe_dump({"clusters": [values]})
        (tmp_path / "autopilot.yaml").write_text(text)
        assert config.load(tmp_path / "autopilot.yaml").model_fields_set


def test_the_airflow_examples_build_dags(tmp_path):
    examples = [f"{code}\nassert dag.tasks\ndel dag" for code in blocks("docs/airflow.md", "python")]
    program = "\n".join(["from autopilot.airflow.dags import *", *examples])
    # Airflow takes over the logging of any process that imports it.
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"AIRFLOW_HOME": str(tmp_path)}, check=True
    )


def test_the_examples_on_a_usage_file_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    synthetic.write(tmp_path / "usage.parquet", datetime(2026, 6, 1, tzinfo=UTC))
    exec(*blocks("docs/python.md", "python"), {})
    assert re.search("frontend.*krr", capsys.readouterr().out, re.DOTALL)

    (tmp_path / "usage.csv").write_text(*blocks("docs/usage-files.md", "csv"))
    assert invoke("run", "--usage", "usage.csv", "--warehouse", "warehouse", "-o", "json").row("cart")


def test_the_readmes_commands_lead_to_a_change_and_back_and_the_other_pages_commands_run(
    fleet, cluster, namespace, tmp_path, monkeypatch, capsys
):
    body = cluster.create(workload(namespace, "cart", containers=[container(memory="1Gi")]))
    fleet.bodies["cart"] = body
    fleet.history.workload(namespace, "cart", "Deployment", n=1)
    fleet.start(clusters=[{"kubeconfig": str(cluster.kubeconfig("applier"))}])
    monkeypatch.chdir(tmp_path)
    synthetic.write(Path("usage.parquet"), datetime(2026, 6, 1, tzinfo=UTC))
    pd.read_parquet("usage.parquet").replace({"shop": namespace}).to_parquet("usage.parquet")
    monkeypatch.setenv("AUTOPILOT_CONFIG", str(fleet.autopilot.config_file))

    def follow(page, unless=()):
        for program, *words in filter(None, commands(page)):
            words = [w.replace("http://localhost:9090", fleet.url).replace("shop", namespace) for w in words]
            if program == "kubectl":
                cluster.merge(body, {"metadata": {"annotations": dict([words[-1].split("=")])}})
            elif program == "autopilot" and not set(unless) & set(words):
                result = invoke(*words, *["--yes"] * (words[0] in ("apply", "rollback")))
                assert result.exit_code == 0, (page, words, result.err)
                yield words[0], fleet.changed()

    steps = dict(follow("README.md"))
    assert (steps["run"], steps["apply"], steps["rollback"]) == ([], ["cart"], [])
    assert all(list(follow(f"docs/{page}.md")) for page in ("audit", "backtest"))
    assert list(follow("docs/gitops.md", unless=["patches"]))

    (code,) = blocks("docs/warehouse.md", "python")
    exec(code.replace("/var/lib/autopilot", str(fleet.autopilot.location)), {})
    assert "cart" in capsys.readouterr().out
