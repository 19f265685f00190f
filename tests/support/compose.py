"""Runs docker-compose.yml's services without containers: its own commands, variables, checks and order.

Volumes and configs become folders, and every address becomes a free port on loopback. PostgreSQL's image
has an entry point of its own, for which `postgres.serving` stands in.
"""

import graphlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support import postgres
from tests.support.processes import ROOT, free_port, program, wait_for

START_SECONDS = 600
_PORTS = ("2379", "2380", "5432", "6443", "8080", "9090", "9100")


def config():
    """As Compose itself reads it, away from the developer's variables and .env."""
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def instructions(name):
    """The words of each of the Dockerfile's instructions with this name."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(f"{name} ")]


def build(folder):
    """Follows the Dockerfile's COPY lines and its installation, into a new virtual environment."""
    context, venv, uv = folder / "opt" / "autopilot", folder / "venv", Path(sys.executable).with_name("uv")
    context.mkdir(parents=True)
    for *sources, target in instructions("COPY"):
        for source in sources:
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, context / target)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    (install,) = [words for words in instructions("RUN") if words[0] == "uv"]
    # Compiling every module would take longer than the rest of the build.
    install.remove("--compile-bytecode")
    subprocess.run([uv, *install[1:], "--quiet", "--python", venv], cwd=context, check=True)
    return venv / "bin"


class Stack:
    def __init__(self, folder, programs):
        self.folder, self.ports = folder, {port: free_port() for port in _PORTS}
        self._config = config()
        self._services = self._config["services"]
        self._base_env = {
            "PATH": os.pathsep.join(map(str, [programs, ROOT / ".servers" / "bin", os.environ["PATH"]])),
            "HOME": str(folder),
        }
        self._processes = {}
        for name in ("state", "secrets"):
            (folder / name).mkdir(exist_ok=True)

    def native(self, text):
        text = re.sub(rf"\b({'|'.join(self._services)}):(?=\d)", "127.0.0.1:", text)
        text = re.sub(rf"\b({'|'.join(_PORTS)})\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"(?<![\w/])/(state|secrets|etc|opt)\b", rf"{self.folder}/\1", text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def run(self, name, *words, **options):
        """As `docker compose exec` would."""
        return subprocess.run([*map(self.native, words)], env=self._env(name), cwd=self.folder, **options)

    @contextmanager
    def up(self):
        needs = {name: service.get("depends_on", {}) for name, service in self._services.items()}
        with ExitStack() as stack:
            for name in graphlib.TopologicalSorter(needs).static_order():
                for other, need in needs[name].items():
                    self._await(other, need["condition"])
                stack.enter_context(self._postgres() if name == "postgres" else self._running(name))
            yield self

    def _env(self, name):
        own = self._services[name].get("environment", {})
        return self._base_env | {key: self.native(value) for key, value in own.items()}

    def _await(self, name, condition):
        log = self.folder / "services.log"
        if condition == "service_completed_successfully":
            assert self._processes[name].wait(START_SECONDS) == 0, log.read_text()[-3000:]
        elif condition == "service_healthy":
            check = self._services[name]["healthcheck"]["test"][1:]
            wait_for(
                lambda: self.run(name, *check, capture_output=True).returncode == 0 or time.sleep(2),
                f"{name} (see {log})",
                START_SECONDS,
            )

    def _postgres(self):
        env = self._env("postgres")
        password = Path(env["POSTGRES_PASSWORD_FILE"]).read_text()
        return postgres.serving(env["POSTGRES_USER"], password, self.ports["5432"])

    @contextmanager
    def _running(self, name):
        service = self._services[name]
        for mounted in service.get("configs", []):
            path = Path(self.native(mounted["target"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self.native(self._config["configs"][mounted["source"]]["content"]))
        words = map(self.native, (service.get("entrypoint") or []) + service["command"])
        with (self.folder / "services.log").open("ab") as log:
            process = self._processes[name] = subprocess.Popen(
                list(words),
                env=self._env(name),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
