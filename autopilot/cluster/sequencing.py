"""Makes a change in an order that never lets capacity dip.

An HPA's target takes effect at once, while pods roll slowly. So a lower target goes first, then the template,
and a higher target only once the rollout is complete. Between the steps the HPA runs too many pods, never too
few. Each step looks at the live objects, so repeating a change goes on from wherever it stopped.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import tenacity

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import patching, rescaling, resizing, rollouts
from autopilot.model.changes import Change, Status
from autopilot.model.errors import ServerError

Result = tuple[Status, str]


@dataclass(frozen=True)
class _Step:
    write: Callable[..., Result]
    #: What it is waiting for, if anything.
    wait: Callable[[], str] = lambda: ""
    is_late: bool = False


def carry_out(
    client: Kubernetes,
    change: Change,
    *,
    undoing: bool = False,
    sizes_patched: bool = False,
    look_only: bool = False,
) -> Result:
    """With `look_only`, it stops short of any write and answers STARTED.

    Once `sizes_patched`, the template is never written again, whatever has become of it.
    """
    if change.resizes_pods:
        return _resize(client, change, look_only)
    if change.scaling is None:
        # A single step has nothing to look ahead for, and makes its own checks.
        return _guarded(partial(patching.write, client, change, look_only=look_only))
    steps = _steps(client, change, undoing)
    if sizes_patched:
        steps = [step for step in steps if step.is_late]
    looks = [_guarded(partial(step.write, look_only=True)) for step in steps]
    if stopped := [look for look in looks if look[0] in (Status.REFUSED, Status.FAILED)]:
        return stopped[0]
    left = [step for step, (status, _) in zip(steps, looks, strict=True) if status is Status.STARTED]
    for step in left:
        status, detail = _guarded(partial(_take, step, look_only))
        if status is Status.REFUSED and steps.index(step) > 0:
            return _after_a_refusal(client, change, detail)
        if status not in (Status.DONE, Status.UNCHANGED):
            return status, detail
    return (Status.DONE, "") if left else looks[-1]


def is_half_made(client: Kubernetes, change: Change) -> bool:
    if change.resizes_pods:
        return resizing.has_begun(client, change)
    looks = {_guarded(partial(step.write, look_only=True))[0] for step in _steps(client, change, False)}
    return looks == {Status.STARTED, Status.UNCHANGED}


def _resize(client: Kubernetes, change: Change, look_only: bool) -> Result:
    status, detail = _guarded(partial(resizing.write, client, change, look_only=look_only))
    # A quota may run out after some of the pods, so a refusal does not mean that nothing was made.
    return (Status.FAILED if status is Status.REFUSED and not look_only else status), detail


def _steps(client: Kubernetes, change: Change, undoing: bool) -> list[_Step]:
    resize = partial(patching.write, client, change)
    if (scaling := change.scaling) is None:
        return [_Step(resize)]
    late = [move for move in scaling.moves if move.waits_for_rollout]
    early = [move for move in scaling.moves if move not in late]
    rescale = partial(rescaling.write, client, change.namespace, scaling, undoing=undoing)

    def for_keda() -> str:
        reached = rescaling.has_reached_the_hpa(client, change, early)
        return "" if reached else "The new sizes wait for KEDA to pass the lower target on to its HPA."

    def for_rollout() -> str:
        left = rollouts.what_is_left(client, change)
        return left and f"The sizes are patched. The HPA's part waits for the rollout: {left}."

    return [
        *([_Step(partial(rescale, early))] if early else []),
        *([_Step(resize, for_keda)] if change.edits else []),
        *([_Step(partial(rescale, late), for_rollout, is_late=True)] if late else []),
    ]


def _take(step: _Step, look_only: bool) -> Result:
    if reason := step.wait():
        return Status.PATCHED if step.is_late else Status.WAITING, reason
    return (Status.STARTED, "") if look_only else step.write(look_only=False)


def _after_a_refusal(client: Kubernetes, change: Change, detail: str) -> Result:
    """A target that was lowered for a template that cannot follow is put back."""
    assert change.scaling
    undo = change.scaling.reversed()
    raises = [move for move in undo.moves if move.waits_for_rollout]
    with suppress(ServerError):
        if raises and patching.write(client, change, look_only=True)[0] is Status.STARTED:
            status, _ = rescaling.write(
                client, change.namespace, undo, raises, undoing=False, look_only=False
            )
            if status is Status.DONE:
                return Status.REFUSED, f"{detail} The HPA's target was put back."
    return (
        Status.FAILED,
        f"{detail} The change is half made, with more pods than it needs. Repeat it, or roll it back.",
    )


# An HPA can move the generation between our read and our patch, which fails the precondition.
@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: getattr(error, "status", None) in (409, 422, 429)),
    stop=tenacity.stop_after_attempt(3),
    wait=tenacity.wait_exponential(multiplier=0.2),
    reraise=True,
)
def _retried(attempt: Callable[[], Result]) -> Result:
    return attempt()


def _guarded(attempt: Callable[[], Result]) -> Result:
    try:
        return _retried(attempt)
    except ServerError as error:
        if error.status == 404:
            return Status.REFUSED, "It no longer exists, or this is not the cluster that was planned for."
        # After a 5xx or a lost reply, the patch may have landed.
        return Status.REFUSED if error.status in (403, 422) else Status.FAILED, str(error)
