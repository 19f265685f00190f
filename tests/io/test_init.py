import re

import pytest

from autopilot.model import config
from tests.support.processes import ROOT
from tests.support.product import invoke


def test_it_writes_the_repositorys_dags_and_a_config_that_changes_no_default(tmp_path):
    result = invoke("init", tmp_path / "new")

    def texts(folder):
        return {path.name: path.read_text() for path in folder.glob("*.py")}

    assert result.exit_code == 0
    assert len(texts(ROOT / "dags")) >= 5
    assert texts(tmp_path / "new/dags") == texts(ROOT / "dags")
    assert config.load(tmp_path / "new/autopilot.yaml").model_dump() == config.load().model_dump()
    assert f"export AUTOPILOT_CONFIG={tmp_path}/new/autopilot.yaml" in result.out


def test_its_commented_examples_are_valid(tmp_path):
    invoke("init", tmp_path)
    file = tmp_path / "autopilot.yaml"
    file.write_text(re.sub(r"(?m)^( *)# ([ -]*[a-z_]+: )", r"\1\2", file.read_text()))

    loaded = config.load(file)
    assert loaded.rules[0].max_memory == 8 * 2**30
    assert loaded.clusters[0].context == "prod"
    assert loaded.clusters[0].prometheus.bearer_token_file


def test_options_reach_the_config_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    context = 'arn:aws:eks #1 "é" $url\nmax_mode: auto'
    options = ["--prometheus", "http://127.0.0.1:9/p", "--warehouse", "kept here", "--context", context]
    invoke("init", "settings", "--dags", "airflow/dags", *options)

    loaded = config.load(tmp_path / "settings/autopilot.yaml")
    assert loaded.warehouse == str(tmp_path / "kept here")
    assert (loaded.clusters[0].context, loaded.max_mode) == (context, "approve")
    assert loaded.clusters[0].prometheus.url.get_secret_value() == "http://127.0.0.1:9/p"
    assert (tmp_path / "airflow/dags/autopilot_apply.py").exists()


def test_it_fills_gaps_and_never_overwrites(tmp_path):
    invoke("init", tmp_path)
    (tmp_path / "autopilot.yaml").write_text("mine")
    (tmp_path / "dags/autopilot_tune.py").unlink()
    (tmp_path / "dags/autopilot_watch.py").unlink()
    (tmp_path / "dags/autopilot_watch.py").symlink_to(tmp_path / "elsewhere")

    result = invoke("init", tmp_path)
    assert (tmp_path / "autopilot.yaml").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()
    assert re.findall(r"Wrote .*/(.*)", result.out) == ["autopilot_tune.py"]
    assert re.findall(r"Kept .*/(.*), which differs", result.out) == ["autopilot.yaml", "autopilot_watch.py"]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--prometheus", "https://me:hunter2@127.0.0.1", "no password"),
        ("--prometheus", "https://127.0.0.1?token=hunter2", "no password"),
        ("--prometheus", "localhost:9090", "must be a URL"),
        ("--warehouse", "gs://bucket", "must be a folder"),
    ],
)
def test_a_bad_option_writes_nothing(tmp_path, option, value, cause):
    result = invoke("init", tmp_path, option, value)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.err
    assert "hunter2" not in result.err


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "dags").touch()
    assert f"Cannot make the folder {tmp_path}/dags" in invoke("init", tmp_path).err
