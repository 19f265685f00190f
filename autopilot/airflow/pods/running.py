"""Runs one pod, from inside a task, with the Kubernetes provider's operator."""

import secrets
from typing import Any

from airflow.exceptions import AirflowException  # type: ignore[attr-defined]
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from autopilot.airflow.pods import wire
from autopilot.model.errors import AutopilotError


class StagePod(KubernetesPodOperator):
    """It is made after templating and belongs to no DAG, so nothing in the call is ever read as Jinja."""

    _result: wire.Result | None = None

    @classmethod
    def of(cls, name: str, manifest: dict[str, Any], options: dict[str, Any]) -> "StagePod":
        defaults: dict[str, Any] = {
            "name": name,
            "pod_template_dict": manifest,
            # The first pull of the image on a node takes a while.
            "startup_timeout_seconds": 600,
            "startup_check_interval_seconds": 1,
            "log_pod_spec_on_failure": False,
            "log_formatter": _without_result,
        }
        labels = options.get("labels", {}) | {"autopilot/call": secrets.token_hex(8)}
        pod = cls(task_id=name, **defaults | options | {"labels": labels})
        # A task makes several calls, and a sensor the same one again. None may take an earlier pod's result.
        pod.durable = pod.reattach_on_restart = False
        return pod

    def call(self, context: Any) -> wire.Result:
        # Airflow tells only the task's own operator that the task is being stopped.
        task = context["task"]
        own_on_kill, task.on_kill = task.on_kill, self.on_kill
        try:
            self.execute_sync(context)
        except AirflowException as error:
            # A stage that fails fails its pod too, and then its result says why.
            if self._result is None or self._result.ending == "done":
                raise self._failure() from error
        finally:
            task.on_kill = own_on_kill
        if self._result is None:
            raise self._failure()
        return self._result

    def await_pod_completion(self, pod: Any) -> None:  # type: ignore[override]
        super().await_pod_completion(pod)
        # The followed log may skip or repeat lines when it reconnects, so the result is read afresh.
        log = self.client.read_namespaced_pod_log(
            pod.metadata.name,
            pod.metadata.namespace,
            container=self.base_container_name,
            _preload_content=False,
        )
        self._result = wire.from_log(log.data.decode(errors="replace"))

    def _failure(self) -> AutopilotError:
        status = self.remote_pod and self.remote_pod.status
        states = [container.state for container in (status and status.container_statuses) or []]
        ends = [f"{end.reason}, exit code {end.exit_code}" for state in states if (end := state.terminated)]
        how = "; ".join(ends) or (status and (status.reason or status.phase)) or "not created"
        return AutopilotError(f"The pod {self.name} gave no result ({how}). See the task's log.")


def _without_result(container: str, line: str) -> str:
    return "The stage has ended." if line.startswith(wire.RESULT_MARK) else line
