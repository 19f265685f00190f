"""The terminal. Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import typer
from rich import progress as rich_progress
from rich.console import Console, RenderableType

from autopilot.model.errors import AutopilotError, InputError
from autopilot.pipeline.context import Context, Progress
from autopilot.report import wording

# A pipe has no width, and rich would squeeze the table into 80 columns.
_PIPE_WIDTH = 160


def show(view: RenderableType) -> None:
    _console().print(view)


def confirm(view: RenderableType, question: str, yes: bool) -> None:
    _console(stderr=True).print(view)
    try:
        agreed = yes or typer.confirm(question, err=True)
    except typer.Abort:
        raise InputError("There was no answer, so nothing was changed. In a script, give --yes.") from None
    if not agreed:
        raise AutopilotError("Nothing was changed.")


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"Warning: {wording.printable(warning)}", file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    tasks: dict[str, rich_progress.TaskID] = {}
    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}"),
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        rich_progress.TimeElapsedColumn(),
        console=_console(stderr=True),
        redirect_stdout=False,
    ) as bars:

        def advance(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield advance


@contextmanager
def with_progress(context: Context) -> Iterator[Context]:
    with progress_bars() as advance:
        yield replace(context, progress=advance)


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH)
