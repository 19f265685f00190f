"""What `autopilot doctor` prints."""

import json
from collections import Counter
from collections.abc import Sequence

from rich.console import Group
from rich.text import Text

from autopilot.model.checks import Health, Section
from autopilot.report.wording import printable

_STYLES = {Health.OK: "green", Health.WARNING: "yellow", Health.FAILED: "bold red", Health.UNKNOWN: "dim"}
_INDENT = " " * 11


def counts(sections: Sequence[Section]) -> Counter[Health]:
    return Counter(check.status for section in sections for check in section.checks)


def as_json(sections: Sequence[Section]) -> str:
    found = counts(sections)
    checks = [
        {"part": section.part, "cluster": section.cluster} | check._asdict() | {"fix": check.fix or None}
        for section in sections
        for check in section.checks
    ]
    return json.dumps({"counts": {status: found[status] for status in Health}, "checks": checks}, indent=2)


def as_lines(sections: Sequence[Section]) -> Group:
    """Not a table, whose cells would break a command that is to be copied."""
    lines = []
    for part, cluster, checks in sections:
        lines.append(Text.styled(part.capitalize() + (f", cluster {cluster}" if cluster else ""), "bold"))
        said = set()
        for name, status, detail, fix in checks:
            lines.append(
                Text.assemble("  ", (f"{status:9}", _STYLES[status]), printable(f"{name}: {detail}"))
            )
            # A dozen metrics go missing together, and have one fix.
            if fix and (status, fix) not in said:
                said.add((status, fix))
                lines.append(Text.assemble(_INDENT, ("Fix: ", "cyan"), printable(fix)))
        lines.append(Text())
    found = counts(sections)
    return Group(*lines, Text(", ".join(f"{found[status]} {status}" for status in Health) + "."))
