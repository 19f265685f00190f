"""The command that a pod runs: one method of `tasks`, with what it needs of Airflow taken from the call."""

import logging
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from autopilot import __version__
from autopilot.airflow import sharing, tasks
from autopilot.airflow.approval import UnclearReplyError
from autopilot.airflow.audience import TEAM_KEY, Audience
from autopilot.airflow.compat import AirflowFailException, AirflowSkipException, redact
from autopilot.airflow.pods import wire
from autopilot.model.config import Config
from autopilot.model.errors import AutopilotError
from autopilot.model.notices import Notice
from autopilot.warehouse.base import Warehouse

_ENDINGS: dict[type[BaseException], Any] = {
    AirflowSkipException: "skip",
    UnclearReplyError: "unclear",
    AirflowFailException: "fail",
    AutopilotError: "error",
}

log = logging.getLogger(__name__)


class _Relay(Audience):
    """Keeps notices for the worker, which has the notifiers but does not know the pod's secrets."""

    def __init__(self, notices: list[Notice]) -> None:
        super().__init__()
        self._notices = notices

    def tell(self, context: Any, notice: Notice, page: str = "") -> bool:
        lines = tuple(map(_masked, notice.lines))
        self._notices.append(replace(notice, subject=_masked(notice.subject), lines=lines))
        return True


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that no text from a cluster can start a line and pass for the result.
        return _masked(super().format(record)).replace("\n", "\n  ")


def answer(call: wire.Call) -> wire.Result:
    result = wire.Result()
    events = {"": [SimpleNamespace(extra=extra) for extra in call.event_extras]}
    context: dict[str, Any] = {
        "dag_run": SimpleNamespace(**call.run),
        "params": call.params,
        "triggering_asset_events": events,
    }

    def open_warehouse(config: Config) -> Warehouse:
        if "://" in config.warehouse:
            return sharing.open_shared(config)
        warehouse, result.warehouse_identity = sharing.open_folder(
            config, call.warehouse_key, call.warehouse_identity
        )
        return warehouse

    try:
        own = tasks.load(call.dag)(call.config, _Relay(result.notices), open_warehouse)
        own._airflow = context
        result.value = getattr(own, call.method)(*call.arguments)
    except tuple(_ENDINGS) as error:
        result.ending = next(ending for kind, ending in _ENDINGS.items() if isinstance(error, kind))
        result.cause = _masked(str(error))
    except Exception as error:
        log.exception("The stage failed.")
        # Its text may quote whatever a library was handed, so it stays out of the notices.
        result.ending, result.cause = "error", f"It ended with {type(error).__name__}. See its log."
    result.team = context.get(TEAM_KEY, "")
    return result


def main(version: str, *arguments: str) -> int:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_MaskingFormatter("%(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    if version == __version__:
        result = answer(wire.from_arguments(list(arguments)))
    else:
        cause = (
            f"The DAGs come from Autopilot {version}, but the image holds {__version__}. Use the matching "
            "image, or delete the folder autopilot_dags and run this version's `autopilot init --pods`."
        )
        result = wire.Result(ending="fail", cause=cause)
    print(wire.to_line(result), flush=True)
    return int(result.ending in ("fail", "error"))


def _masked(text: str) -> str:
    return str(redact(text))


if __name__ == "__main__":
    # The first process of a container ignores SIGTERM unless it has a handler. This one frees the Lease.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main(*sys.argv[1:]))
