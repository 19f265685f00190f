"""Declares the commands that write to clusters. `delivery_commands` does their work."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autopilot.cli.options import ConfigFile, Kubeconfig, KubeContext, PlanId, Wait, WarehouseLocation, Yes

if TYPE_CHECKING:
    from autopilot.model.config import Config

app = typer.Typer()


@app.command()
def apply(
    plan: PlanId,
    yes: Yes = False,
    wait: Wait = 30,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Approve a plan under your Kubernetes identity, and send one wave of its changes."""
    from autopilot.cli import delivery_commands

    delivery_commands.apply(_load(config, warehouse, kubeconfig, context), plan, yes, wait)


@app.command()
def rollback(
    plan: Annotated[str | None, typer.Argument(metavar="[PLAN]", help="A plan's id, or `latest`.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Every workload in it.")] = None,
    workload: Annotated[str | None, typer.Option(metavar="NAMESPACE/NAME", help="One workload.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Only in this cluster.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Undo all of their changes, not the last.")
    ] = False,
    yes: Yes = False,
    wait: Wait = 30,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Restore the exact earlier values of a plan, a namespace or a workload."""
    from autopilot.cli import delivery_commands

    delivery_commands.rollback(
        _load(config, warehouse, kubeconfig, context),
        yes,
        wait,
        plan_id=plan,
        namespace=namespace,
        workload=workload,
        cluster=cluster,
        everything=everything,
    )


@app.command()
def watch(
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Check recent changes once, roll back the bad ones, and answer OOM kills."""
    from autopilot.cli import delivery_commands

    delivery_commands.watch(_load(config, warehouse, kubeconfig, context))


@app.command()
def stop(
    reason: Annotated[str, typer.Option(help="Shown wherever a change is held.")] = "",
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Hold every change in every cluster. A rollback by hand still works."""
    from autopilot.cli import delivery_commands

    delivery_commands.set_switch(_load(config, warehouse), stopped=True, reason=reason)


@app.command()
def resume(config: ConfigFile = None, warehouse: WarehouseLocation = None) -> None:
    """Undo `autopilot stop`."""
    from autopilot.cli import delivery_commands

    delivery_commands.set_switch(_load(config, warehouse), stopped=False)


def _load(
    config: Path | None, warehouse: str | None, kubeconfig: Path | None = None, context: str | None = None
) -> "Config":
    from autopilot.model import config as configuration
    from autopilot.model import overrides

    return overrides.with_cluster(configuration.load(config, warehouse=warehouse), kubeconfig, context)
