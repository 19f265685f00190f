"""Remembers that a task's failure was told, so that people do not hear of it every five minutes."""

import re
import time
from typing import Any

from airflow.sdk import Variable

from autopilot.model.text import digest

# A guess: once in each working day, in every time zone.
REMIND_SECONDS = 6 * 3600


def is_news(context: Any) -> bool:
    cause, _, told_at = Variable.get(_key(context), default="").partition(" ")
    return cause != _cause(context) or time.time() - float(told_at) > REMIND_SECONDS


def remember(context: Any) -> None:
    Variable.set(_key(context), f"{_cause(context)} {time.time():.0f}", "The last failure that was told.")


def forget(context: Any) -> None:
    if Variable.get(_key(context), default=""):
        Variable.delete(_key(context))


def _key(context: Any) -> str:
    instance = context["ti"]
    return f"{instance.dag_id}.{instance.task_id}.{instance.map_index}.failure"


def _cause(context: Any) -> str:
    # Times, ports and addresses differ from one try to the next.
    return digest(re.sub(r"0x\w+|\d+", "", repr(context.get("exception"))))
