"""Repositories, charts and kustomizations for the tests of Git delivery, and the programs that read them."""

import subprocess
from datetime import UTC, datetime, timedelta

import pandas as pd
import yaml

from autopilot.model.changes import Change, Delivery, Edit
from autopilot.model.config import Config
from autopilot.model.kinds import WORKLOAD_APIS, pod_spec_path
from autopilot.model.plan import Plan
from autopilot.model.scaling import Move, Scaling
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import committing
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support.processes import program


def sizes(cpu=None, memory=None, memory_limit=None):
    block = {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory_limit}}
    block = {section: {k: v for k, v in values.items() if v} for section, values in block.items()}
    return {section: values for section, values in block.items() if values}


def resize(name, before, after, *, kind="Deployment", container="app", team="shop", namespace="shop"):
    edits = (Edit(container, before, after),)
    where = ("default", namespace, kind, name, kind, name, f"{namespace}/{kind}/{name}")
    return Change(*where, "approve", edits, delivery=Delivery.GIT, team=team)


def rescale(name, kind, setting, pointer, before, after):
    where = ("default", "shop", "Deployment", name, "Deployment", name, name)
    scaling = Scaling(kind, name, name, (Move(setting, pointer, before, after),))
    return Change(*where, "approve", (), scaling, Delivery.GIT, team="shop")


def plan_of(changes, hour=0):
    return Plan(
        id=f"plan-{hour}",
        created_at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour),
        origin="run",
        containers=pd.DataFrame(),
        workloads=pd.DataFrame(),
        changes=tuple(changes),
        warnings=(),
        failures=(),
    )


class Deliverer:
    def __init__(self, warehouse, **git):
        self.context = Context(Config(git=git), DeltaWarehouse(warehouse, create=True))
        self.details = []

    def __call__(self, *changes, hour=0, undoing=False, look_only=False):
        plan = plan_of(changes, hour)
        results = committing.carry_out(self.context, plan, changes, undoing=undoing, look_only=look_only)
        self.details = [detail for _, detail in results]
        return [status.value for status, _ in results]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump_all(content)
        (folder / name).write_bytes(text.encode())


def contents(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(p): (folder / p).read_bytes() for p in paths if not {".git", ".autopilot"} & set(p.parts)}


def run(name, *words):
    done = subprocess.run([program(name), *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def git(folder, *words):
    return run(
        "git", "-C", folder, "-c", "user.name=Owner", "-c", "user.email=owner@localhost", *words
    ).strip()


def rendered(name, *words):
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(run(name, *words)) if o}


def workload(kind, name, **lists):
    """`lists` gives the resources of each container in `containers` and `initContainers`."""
    body = {
        list_name: [{"name": c, "image": c} | ({"resources": r} if r else {}) for c, r in containers.items()]
        for list_name, containers in lists.items()
    }
    for key in reversed(pod_spec_path(kind)):
        body = {key: body}
    return {"apiVersion": WORKLOAD_APIS[kind].api_version, "kind": kind, "metadata": {"name": name}} | body


def resources(body):
    spec = body
    for key in pod_spec_path(body["kind"]):
        spec = spec[key]
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    assert all(container["image"] for container in containers)
    return {container["name"]: container.get("resources") for container in containers}
