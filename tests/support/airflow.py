"""Drives a real Airflow through its REST API, as a person would through its UI."""

import time
from urllib.parse import quote, unquote

import urllib3

from autopilot.airflow.local import NEEDS_TRIGGERER
from tests.support.processes import ROOT, wait_for

RUN_SECONDS = 300
ASKING = "deferred" if NEEDS_TRIGGERER else "awaiting_input"
#: For a LocalAirflow that runs many tasks.
QUICK = {
    "AIRFLOW__CORE__EXECUTOR": "tests.support.executor.PreloadingExecutor",
    # The DAG file never changes.
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    # This is also how long a task's exit can go unnoticed.
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
    "PYTHONPATH": str(ROOT),
}
_ENDED = ("success", "failed", "skipped", "upstream_failed")


class RefusedError(Exception):
    pass


def _question_path(run, task):
    return f"{run}/taskInstances/{task['task_id']}/{task['map_index']}/hitlDetails"


class AirflowApi:
    """A run is named by its path. A task is named by its id, and its label if it is mapped."""

    def __init__(self, local, user="admin"):
        self.local = local
        login = {"username": user, "password": local.password(user)}
        self.token = urllib3.request("POST", f"{local.url}/auth/token", json=login).json()["access_token"]
        self._headers = {"Authorization": f"Bearer {self.token}"}

    def __call__(self, method, path, body=None):
        reply = urllib3.request(
            method, f"{self.local.url}/api/v2{path}", json=body, headers=self._headers, timeout=60
        )
        if reply.status >= 300:
            raise RefusedError(f"{reply.status} {reply.data}")
        return reply.json() if reply.data else None

    def runs(self, dag):
        return {
            f"/dags/{dag}/dagRuns/{quote(run['dag_run_id'])}"
            for run in self("GET", f"/dags/{dag}/dagRuns")["dag_runs"]
        }

    def trigger(self, dag, **params):
        run = self("POST", f"/dags/{dag}/dagRuns", {"logical_date": None, "conf": params})
        return f"/dags/{dag}/dagRuns/{quote(run['dag_run_id'])}"

    def finish(self, run):
        """The run's final state, and each task's."""
        self._poll(run, lambda: self("GET", run)["state"] in _ENDED)
        return self("GET", run)["state"], {name: task["state"] for name, task in self._tasks(run).items()}

    def reach(self, run, name, state):
        """Waits until the task is in this state, and fails if it ends in another."""

        def settled():
            task = self._tasks(run).get(name)
            return task and task["state"] in (state, *_ENDED) and task

        task = self._poll(f"{name} of {run}", settled)
        assert task["state"] == state, f"{name} of {run} is {task['state']}: see {self.local.home}"
        return task

    def clear(self, run, name):
        task, (dag, _, run_id) = self._tasks(run)[name], run.partition("/dagRuns/")
        which = {"dag_run_id": unquote(run_id), "task_ids": [[task["task_id"], task["map_index"]]]}
        cleared = self("POST", f"{dag}/clearTaskInstances", which | {"dry_run": False, "only_failed": False})
        assert cleared["total_entries"] == 1

    def question(self, run, name="approval"):
        return self("GET", _question_path(run, self.reach(run, name, ASKING)))

    def answer(self, run, option, name="approval", **form):
        task = self.reach(run, name, ASKING)
        # Airflow fails a task that is answered before the scheduler has heard that its process is gone.
        self._poll(f"the process of {name} to exit", lambda: self._has_exited(task))
        self("PATCH", _question_path(run, task), {"chosen_options": [option], "params_input": form})

    def _has_exited(self, task):
        if NEEDS_TRIGGERER:
            # Its scheduler's log does not name a task by its id.
            return f"{task['task_id']}, run_id={task['dag_run_id']}, map_index={task['map_index']}," in (
                self.local.log_file.read_text()
            )
        own = [line for line in self.local.log_file.read_text().splitlines() if task["id"] in line]
        return sum("TaskInstance Finished" in line for line in own) >= sum(
            "Task started" in line for line in own
        )

    def _tasks(self, run):
        def name(task):
            label = task["rendered_map_index"] if task["map_index"] >= 0 else ""
            return f"{task['task_id'].rpartition('.')[2]} {label or ''}".strip()

        return {name(task): task for task in self("GET", f"{run}/taskInstances")["task_instances"]}

    def _poll(self, what, check):
        def slowly():
            return check() or time.sleep(0.7)

        return wait_for(slowly, f"{what} (see {self.local.log_file})", RUN_SECONDS)
