"""What sets a workload's replicas, and a change to it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec

from autopilot.model.hpa import Hpa
from autopilot.model.kinds import SCALED_OBJECT

#: The settings that Autopilot may write. The two targets are in the order of the resources.
TARGETS = ("cpu_target", "memory_target")
SETTINGS = ("replicas", "min_replicas", "max_replicas", *TARGETS)
#: The name of a move that creates a whole HPA, or deletes it again.
NEW_HPA = "hpa"


@dataclass(frozen=True)
class Slot:
    """Where an object keeps a setting."""

    pointer: str
    #: As it is written, or None where it is left to its default.
    written: Any
    #: What must stand at these other pointers for this one to mean the same thing.
    anchors: dict[str, Any] = field(default_factory=dict)
    #: Whether Autopilot was the last to write it.
    is_ours: bool = False


@dataclass(frozen=True)
class Move:
    setting: str
    pointer: str
    before: Any
    after: Any

    @property
    def waits_for_rollout(self) -> bool:
        """A higher target would let the HPA remove pods while old ones still count their larger requests."""
        if self.setting == NEW_HPA:
            return self.after is not None
        return self.setting in TARGETS and float(self.after) > float(self.before)


@dataclass(frozen=True)
class Scaling:
    """Moves within one object: an HPA, a ScaledObject, or the workload itself."""

    kind: str
    name: str
    #: Empty for an HPA that does not exist yet.
    uid: str
    moves: tuple[Move, ...]
    anchors: dict[str, Any] = field(default_factory=dict)
    #: The HPA that a ScaledObject drives.
    driven_hpa: str = ""
    #: For each resource whose target it sets: the sum of the requests that count, before and after.
    pod_requests: dict[str, tuple[float, float]] = field(default_factory=dict)

    def reversed(self) -> Self:
        moves = tuple(replace(move, before=move.after, after=move.before) for move in self.moves)
        return replace(
            self, moves=moves, pod_requests={key: (b, a) for key, (a, b) in self.pod_requests.items()}
        )


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """A workload's replica settings as a run found them."""

    kind: str
    name: str
    uid: str
    slots: dict[str, Slot]
    hpa: Hpa | None = None
    #: Why none of them can be changed.
    fixed: str = ""
    #: Why the HPA cannot work.
    problems: tuple[str, ...] = ()
    n_ready: int = 0
    #: The fewest replicas at which its disruption budgets let a node drain.
    budget_floor: int = 1

    # The rest comes from the audit.
    #: Its minimum or count as its owner last set it, if Autopilot has moved that since.
    owner_low: int | None = None
    change_age_seconds: float | None = None
    #: Says so, if a rollback or someone else has lately undone Autopilot's last move.
    undone: str = ""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    def moved(self, values: dict[str, int]) -> Scaling:
        moves = []
        anchors: dict[str, Any] = {}
        for setting, value in values.items():
            slot = self.slots[setting]
            # KEDA keeps its targets as text.
            moves.append(
                Move(
                    setting,
                    slot.pointer,
                    slot.written,
                    str(value) if isinstance(slot.written, str) else value,
                )
            )
            anchors |= slot.anchors
        driven_hpa = self.hpa.name if self.hpa and self.kind == SCALED_OBJECT else ""
        return Scaling(self.kind, self.name, self.uid, tuple(moves), anchors, driven_hpa)
