"""The files that are written from the settings. scripts/describe-settings runs this to refresh them."""

import json

from autopilot.model import config_schema
from autopilot.report import settings_reference
from tests.support.processes import ROOT

SCHEMA, PAGE = ROOT / "autopilot/model/autopilot.schema.json", ROOT / "docs/configuration.md"
MARK = "<!-- scripts/describe-settings writes the rest, from the docstrings in autopilot/model. -->"


def fresh():
    by_hand = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return {
        SCHEMA: json.dumps(config_schema.build(), indent=1, ensure_ascii=False) + "\n",
        PAGE: f"{by_hand}{MARK}\n\n{settings_reference.tables()}",
    }


if __name__ == "__main__":
    for path, text in fresh().items():
        path.write_text(text, encoding="utf-8")
