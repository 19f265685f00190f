"""Puts the changes that are pending from earlier plans into a new one."""

import numpy as np
import pandas as pd

from autopilot.decide import carrying
from autopilot.model.columns import Integers
from autopilot.model.inventory import CONTAINER_KEY, Inventory
from autopilot.model.sizes import SIZE_COLUMNS, Sizes
from autopilot.pipeline.backlog import Backlog
from autopilot.pipeline.context import Context

_PLANNED = [*(f"planned_{column}" for column in SIZE_COLUMNS), "planned_monthly_saving"]


def into(
    context: Context, containers: pd.DataFrame, inventory: Inventory, verdicts: pd.DataFrame
) -> Integers:
    """Edits `verdicts` in place. It gives 1 where a change carries over, and -1 where one was turned down."""
    backlog = Backlog(context)
    declined = backlog.turned_down.loc[backlog.turned_down["resizes"], "target_uid"]
    standing = -containers["target_uid"].isin(declined).to_numpy(int)
    pending = backlog.pending[backlog.pending["resizes"]].drop_duplicates("target_uid", keep="last")
    if pending.empty:
        return standing

    rows = pd.concat(
        context.warehouse.read("verdicts", run_id=run_id) for run_id in pending["run_id"].unique()
    )
    earlier = verdicts[CONTAINER_KEY].merge(
        rows.merge(pending[["run_id", "change_id"]]).drop_duplicates(CONTAINER_KEY), "left"
    )
    current = Sizes.from_frame(containers)
    is_pending = earlier["change_id"].notna().to_numpy()
    is_outdated = is_pending & Sizes.from_frame(earlier, "current_").differs_from(current).any(axis=1)
    sizes = current.replaced(is_pending, Sizes.from_frame(earlier, "planned_"))
    carried = carrying.still_sound(inventory, current, sizes, Sizes.from_frame(verdicts, "planned_"))
    carried &= inventory.pod_total(is_outdated) == 0

    kept = sizes.to_frame("planned_").assign(
        planned_monthly_saving=earlier["planned_monthly_saving"].fillna(0)
    )
    verdicts.loc[carried, _PLANNED] = kept.loc[carried, _PLANNED]
    verdicts["reasons"] = [
        [f"It carries over from plan {run_id}.", *reasons] if is_carried else reasons
        for reasons, run_id, is_carried in zip(
            verdicts["reasons"], earlier["run_id"], carried & is_pending, strict=True
        )
    ]
    return np.where(carried, 1, standing)
