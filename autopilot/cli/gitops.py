"""The `autopilot gitops` commands. As in the parent module, heavy libraries load only when one runs."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from autopilot.cli.options import ConfigFile, Namespaces, PlanId, WarehouseLocation, path_option
from autopilot.model.errors import AutopilotError

app = typer.Typer(help="Work with Kustomize, Argo CD and Flux.", no_args_is_help=True)


class Controller(StrEnum):
    ARGOCD = "argocd"
    FLUX = "flux"


@app.command()
def patches(
    plan: PlanId,
    out: Annotated[Path, path_option("A new folder, or one that holds a kustomization.", metavar="FOLDER")],
    advice: Annotated[bool, typer.Option(help="Also cover workloads that have not opted in.")] = True,
    after_rollout: Annotated[
        bool, typer.Option("--after-rollout", help="Also raise HPA targets. The new pods must be running.")
    ] = False,
    namespace: Namespaces = None,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Write a plan as Kustomize patches, with a summary. It touches no cluster, and records nothing."""
    from autopilot.cli import console
    from autopilot.model import config as configuration
    from autopilot.pipeline.context import Context
    from autopilot.pipeline.delivery import exporting
    from autopilot.report import wording
    from autopilot.warehouse import plans
    from autopilot.warehouse.opening import open_warehouse

    loaded = configuration.load(config, warehouse=warehouse)
    context = Context(loaded, open_warehouse(loaded))
    stored = plans.load(context.warehouse, plan)
    changes = exporting.changes_of(context, stored, with_advice=advice)
    changes = [change for change in changes if not namespace or change.namespace in namespace]
    export = exporting.write(context, stored, changes, out.expanduser(), after_rollout=after_rollout)
    if export.written:
        print(f"Patches for {wording.workloads(export.written)} are in {out}. See {exporting.SUMMARY_FILE}.")
    elif not changes:
        print(f"Plan {stored.id} has nothing to patch.")
    console.warn(export.notes)
    if export.refusals:
        raise AutopilotError("\n".join(map(wording.printable, ["These have no patch.", *export.refusals])))


@app.command()
def ignore_rules(
    controller: Annotated[Controller, typer.Option("--for", case_sensitive=False, help="The controller.")],
    plan: PlanId = "latest",
    namespace: Namespaces = None,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Print the rules that let Autopilot's live changes stand."""
    from autopilot.model import config as configuration
    from autopilot.report import exemptions
    from autopilot.warehouse import plans
    from autopilot.warehouse.opening import open_warehouse

    store = open_warehouse(configuration.load(config, warehouse=warehouse))
    containers = store.read("inventory", run_id=plans.load(store, plan).id)
    if namespace:
        containers = containers[containers["namespace"].isin(namespace)]
    if found := exemptions.needed(containers):
        print(
            (exemptions.for_flux if controller is Controller.FLUX else exemptions.for_argocd)(found), end=""
        )
    else:
        print("No rules are needed: no workload of this plan has opted in to live changes.", file=sys.stderr)
