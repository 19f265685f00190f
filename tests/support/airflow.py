"""Drives a real Airflow through its REST API, as a person would through its UI."""

import time
from urllib.parse import quote

import urllib3

from tests.support.processes import wait_for

RUN_SECONDS = 300


class AirflowApi:
    def __init__(self, local):
        self.local = local
        login = {"username": "admin", "password": local.admin_password}
        token = urllib3.request("POST", f"{local.url}/auth/token", json=login).json()["access_token"]
        self._headers = {"Authorization": f"Bearer {token}"}

    def __call__(self, method, path, body=None):
        reply = urllib3.request(
            method, f"{self.local.url}/api/v2{path}", json=body, headers=self._headers, timeout=60
        )
        assert reply.status < 300, reply.data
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
        state = self._poll(run, lambda body: body["state"] in ("success", "failed"))["state"]
        tasks = self("GET", f"{run}/taskInstances")["task_instances"]
        names = [
            f"extract {t['rendered_map_index']}" if t["task_id"] == "extract" else t["task_id"] for t in tasks
        ]
        return state, {name: task["state"] for name, task in zip(names, tasks, strict=True)}

    def question(self, run):
        task = self._poll(
            f"{run}/taskInstances/approval",
            lambda body: body["state"] in ("awaiting_input", "failed", "upstream_failed"),
        )
        assert task["state"] == "awaiting_input"
        return self("GET", f"{run}/taskInstances/approval/-1/hitlDetails")

    def answer(self, run, option):
        self.question(run)
        time.sleep(3)  # Airflow can fail a task that is answered the moment it starts to wait
        self(
            "PATCH",
            f"{run}/taskInstances/approval/-1/hitlDetails",
            {"chosen_options": [option], "params_input": {}},
        )

    def _poll(self, path, done):
        def check():
            time.sleep(0.7)
            return done(body := self("GET", path)) and body

        return wait_for(check, f"{path} (see {self.local.log_file})", RUN_SECONDS)
