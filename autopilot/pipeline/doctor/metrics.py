"""Each metric that Autopilot reads, and what is lost without it."""

from typing import NamedTuple

CPU = "container_cpu_usage_seconds_total"
MEMORY = "container_memory_working_set_bytes"
POD_OWNER = "kube_pod_owner"


class Metric(NamedTuple):
    name: str
    lost: str
    is_required: bool = False
    #: For one that a sound setup may have no series of: when that is so.
    absent_if: str = ""

    @property
    def is_cadvisors(self) -> bool:
        return self.name.startswith("container_")


def _of_kills(prefix: str, whose: str, absent_if: str) -> list[Metric]:
    unseen = f"past OOM kills of {whose} go unseen"
    return [
        Metric(f"{prefix}_status_restarts_total", unseen, absent_if=absent_if),
        Metric(f"{prefix}_status_last_terminated_reason", unseen, absent_if="none has restarted"),
        Metric(f"{prefix}_status_terminated_reason", f"{unseen} in Jobs", absent_if="none has ended"),
        Metric(
            f"{prefix}_resource_limits", "the limit at a past kill is unknown", absent_if="none has a limit"
        ),
    ]


_THROTTLING = "throttling goes unseen, so it neither raises a CPU limit nor rolls a change back"
_NO_CPU_LIMIT = "no container has a CPU limit"
_UNLINKED = "the history of a {}'s dead pods may be lost"

USED = [
    Metric(CPU, "CPU cannot be sized", is_required=True),
    Metric(MEMORY, "memory cannot be sized", is_required=True),
    Metric("container_memory_rss", "file cache cannot be told from memory that is needed"),
    Metric("container_cpu_cfs_throttled_periods_total", _THROTTLING, absent_if=_NO_CPU_LIMIT),
    Metric("container_cpu_cfs_periods_total", _THROTTLING, absent_if=_NO_CPU_LIMIT),
    Metric(POD_OWNER, "only pods that are alive during a run count"),
    Metric("kube_replicaset_owner", _UNLINKED.format("Deployment"), absent_if="there is no ReplicaSet"),
    Metric("kube_job_owner", _UNLINKED.format("CronJob"), absent_if="there is no Job"),
    Metric(
        "kube_replicationcontroller_owner",
        _UNLINKED.format("DeploymentConfig"),
        absent_if="there is no ReplicationController",
    ),
    Metric("kube_pod_status_reason", "past evictions go unseen", absent_if="no pod has been evicted"),
    *_of_kills("kube_pod_container", "containers", ""),
    *_of_kills("kube_pod_init_container", "native sidecars", "there is no init container"),
]
