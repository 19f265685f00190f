"""Redis and Airflow's Celery workers, on loopback. Each worker stands for a machine of its own."""

import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from tests.support.processes import free_port, running, wait_for


@contextmanager
def broker(folder):
    """Gives its URL."""
    import redis

    port, password = free_port(), secrets.token_hex()
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", password, "--save", ""]
    with running("redis-server", folder, *flags):
        url = f"redis://:{password}@127.0.0.1:{port}/0"
        with redis.from_url(url) as client:
            wait_for(client.ping, "Redis")
        yield url


class Worker:
    """Its home, scratch space, logs, DAG files and config are all under `folder`."""

    def __init__(self, folder, env):
        self.folder = folder
        (folder / "tmp").mkdir()
        own = {
            "HOME": folder,
            "TMPDIR": folder / "tmp",
            "AIRFLOW_HOME": folder,
            "AIRFLOW_CONFIG": folder / "airflow.cfg",
            "AIRFLOW__CORE__DAGS_FOLDER": folder / "dags",
            "AUTOPILOT_CONFIG": folder / "autopilot.yaml",
        }
        flags = f"--skip-serve-logs --concurrency 1 --celery-hostname {folder.name}@127.0.0.1"
        with (folder / "worker.log").open("wb") as log:
            self._process = psutil.Popen(
                [sys.executable, "-m", "airflow", "celery", "worker", *flags.split()],
                env=env | {name: str(path) for name, path in own.items()},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def logs(self, task):
        """The text of each try that it has started, by the map index and the try's number."""
        return {
            (int(path.parent.name.partition("=")[2]), int(path.stem.partition("=")[2])): path.read_text()
            for path in self.folder.glob(f"logs/*/*/task_id={task}/map_index=*/attempt=*.log")
        }

    def kill(self):
        """As a power cut would. A task has a process group of its own, so this goes by descent."""
        if self._process.poll() is not None:
            return
        for process in [self._process, *self._process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
