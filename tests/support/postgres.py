"""A real PostgreSQL on loopback, with one user, a password and a database of the user's name."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import free_port, program, wait_for

# PostgreSQL refuses to run as root.
_AS_USER = {"user": "nobody"} if os.getuid() == 0 else {}


@contextmanager
def serving(user="airflow", password=None, port=None):
    """Gives the database's URL. Its folder is not under pytest's, which only the test's user can enter."""
    password, port = password or secrets.token_hex(), port or free_port()
    initdb, postgres, psql = map(program, ("initdb", "postgres", "psql"))
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if _AS_USER:
            shutil.chown(folder, **_AS_USER)
        flags = (
            f"--username={user} --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync"
        )
        subprocess.run(
            [initdb, *flags.split(), "data"], cwd=folder, check=True, capture_output=True, **_AS_USER
        )
        settings = [
            "--listen_addresses=127.0.0.1",
            f"--port={port}",
            "--unix_socket_directories=",
            "--fsync=off",
        ]
        with (folder / "log").open("wb") as log:
            server = subprocess.Popen([postgres, "-D", "data", *settings], cwd=folder, stderr=log, **_AS_USER)
        try:
            url = f"postgresql://{user}:{password}@127.0.0.1:{port}"
            create = [psql, "--no-psqlrc", "--command", f'CREATE DATABASE "{user}"', f"{url}/postgres"]
            wait_for(lambda: subprocess.run(create, capture_output=True, check=True), "PostgreSQL")
            yield f"{url}/{user}"
        finally:
            # Unlike SIGKILL, this ends its children and frees its shared memory.
            server.send_signal(signal.SIGQUIT)
            server.wait()
