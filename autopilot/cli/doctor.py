"""The work of `autopilot doctor`."""

import logging
import os
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NoReturn

import typer
from rich.console import Console

from autopilot.cli.options import PlainOutput
from autopilot.model.checks import Check, Health, Section
from autopilot.model.config import Config
from autopilot.pipeline.doctor import examining
from autopilot.report import checkups


def examine(config: Config | None, of_config: list[Check], timeout_seconds: float) -> list[Section]:
    # It logs each retry, and the findings say the same once.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    of_servers = examining.examine(config, datetime.now(UTC), timeout_seconds) if config else []
    return [Section("config", None, of_config), *of_servers]


def show(sections: Sequence[Section], output: PlainOutput) -> None:
    if output is PlainOutput.JSON:
        print(checkups.as_json(sections))
    else:
        Console(soft_wrap=True).print(checkups.as_lines(sections))


def exit_code(sections: Sequence[Section], strict: bool) -> int:
    """As for every command, 2 means that the input is wrong."""
    if checkups.counts(sections[:1])[Health.FAILED]:
        return 2
    found = checkups.counts(sections)
    return int(bool(found[Health.FAILED] or (strict and found[Health.WARNING])))


def leave(code: int) -> NoReturn:
    if examining.is_still_waiting():
        # An orderly exit would wait for that request, or abort in the native code that makes it.
        sys.stdout.flush()
        os._exit(code)
    raise typer.Exit(code)
