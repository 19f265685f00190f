"""Daily work on an extraction that must not cost a plan. A failure becomes one of the plan's warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd

from autopilot.pipeline.context import Context
from autopilot.warehouse import plans

#: Takes a row of `extractions`, and a list for the causes of failures that it has itself contained.
Chore = Callable[[pd.Series, list[str]], None]


def attempt(context: Context, run_id: str, name: str, chore: Chore, warning: str) -> None:
    warehouse = context.warehouse
    extractions = warehouse.read("extractions", run_id=run_id, extraction=name, error="")
    if extractions.empty:
        return
    causes: list[str] = []
    with contained(causes):
        chore(extractions.iloc[0], causes)
    stored = list(extractions["warnings"].iloc[0])
    # A retried task replaces its earlier warnings.
    warnings = [text for text in stored if not text.startswith(warning)]
    warnings += [f"{warning} {cause}" for cause in dict.fromkeys(causes)]
    if warnings != stored and not plans.is_committed(warehouse, run_id):
        warehouse.replace(
            "extractions", extractions.assign(warnings=[warnings]), run_id=run_id, extraction=name
        )


@contextmanager
def contained(causes: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a plan without the chore is better than none, whatever the cause
        causes.append(f"{type(error).__name__}: {error}")
