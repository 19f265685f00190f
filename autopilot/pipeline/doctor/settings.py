"""Checks the config, and keeps as much of a faulty one as says where the servers are."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from autopilot.model import config as configuration
from autopilot.model.checks import Check, Health
from autopilot.model.config import MAX_CONFIG_BYTES, Config
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.yaml_files import SettingsFile
from autopilot.pipeline.doctor import attempts

# With one of these at its default, the checks would go to other servers than the user means.
_LOCATING = {
    *("clusters", "namespaces", "warehouse", "s3", "bigquery"),
    *("usage_file", "usage_bigquery", "usage_columns"),
}


def read(path: Path | None, **overrides: Any) -> tuple[Config | None, list[Check]]:
    try:
        config = configuration.load(path, **overrides)
    except InputError as error:
        fault = attempts.failure("settings", error)
        if path and (rest := _without_faults(path, overrides)):
            detail = "The checks below use the defaults in place of the faulty blocks."
            return rest, [fault, Check("the rest", Health.UNKNOWN, detail), *_recommender(rest)]
        detail = "No server was checked, since the config does not say for sure where they are."
        return None, [fault, Check("the rest", Health.UNKNOWN, detail)]
    detail = f"{path} is valid." if path else "No config file is named, so the defaults apply."
    return config, [Check("settings", Health.OK, detail), *_recommender(config)]


def _without_faults(path: Path, overrides: dict[str, Any]) -> Config | None:
    try:
        values = SettingsFile(path, MAX_CONFIG_BYTES).values
        # An unknown key stays in, and fails again: it may be a misspelling of one that locates.
        harmless = values.keys() & Config.model_fields.keys() - _LOCATING
        faulty = [key for key in harmless if not _is_valid({key: values[key]})]
        return configuration.load(path, leave_out=faulty, **overrides)
    except InputError:
        return None


def _is_valid(values: dict[str, Any]) -> bool:
    try:
        return bool(Config.model_validate(values))
    except ValidationError:
        return False


def _recommender(config: Config) -> list[Check]:
    if "recommender" not in config.model_fields_set:
        return []
    # It loads scikit-learn and numba.
    from autopilot.vertical import catalog

    try:
        catalog.find(config.recommender)
    except AutopilotError as error:
        return [attempts.failure("recommender", error)]
    return [Check("recommender", Health.OK, f"{config.recommender} is installed.")]
