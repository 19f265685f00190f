"""Presses Tab in real shells."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT, wait_for

SHELLS = {
    "bash": (["--norc", "--noprofile"], 'eval "$(autopilot --show-completion)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -u; eval "$(autopilot --show-completion)"'),
    "fish": ([], "autopilot --show-completion | source"),
}


@pytest.mark.parametrize(
    "name", ["bash", *(pytest.param(n, marks=pytest.mark.slow) for n in ("zsh", "fish"))]
)
def test_tab_completes_commands_options_choices_and_files(name, tmp_path):
    if not (shell := shutil.which(name)):
        pytest.skip(f"{name} is not on PATH")
    flags, set_up = SHELLS[name]
    (tmp_path / "settings.yaml").touch()
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "HOME": str(tmp_path),
        "TERM": "dumb",
    }
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen(
        ["setsid", "-c", shell, *flags, "-i"], cwd=tmp_path, env=environment, **streams
    )
    screen = bytearray()

    def type_until_there_is(keys, file):
        def is_done():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 4096))
            return file.exists() and file.read_text()

        os.write(ours, keys.encode())
        return wait_for(is_done, screen, seconds=40)

    try:
        type_until_there_is(f"{set_up}; echo yes >ready\n", tmp_path / "ready")
        # Ctrl-A goes to the start of the line, so that the completed line is written down and not run.
        keys = "autopilot sho\t--outp\tmark\t--config sett\t\x01echo >line \n"
        line = type_until_there_is(keys, tmp_path / "line")
    finally:
        process.kill()
        process.wait()
        os.close(ours), os.close(theirs)
    assert line.split() == ["autopilot", "show", "--output", "markdown", "--config", "settings.yaml"]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "autopilot", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in loaded
    assert not loaded & {
        "numpy",
        "pandas",
        "pyarrow",
        "pydantic",
        "kubernetes",
        "duckdb",
        "airflow",
        "google",
    }
