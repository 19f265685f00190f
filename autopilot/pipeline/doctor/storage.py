"""Checks that the warehouse can be reached, has this version's schema, and may be written to."""

import os
from collections.abc import Iterator
from pathlib import Path

from autopilot.model.checks import Check, Health
from autopilot.model.config import Config
from autopilot.model.errors import InputError, NoWarehouseError, SchemaVersionError
from autopilot.pipeline.doctor import attempts
from autopilot.warehouse.opening import open_warehouse
from autopilot.warehouse.schema import SCHEMA_VERSION, Schema


def checks(config: Config) -> Iterator[Check]:
    location, exists = config.warehouse, True
    schema = Check("schema", Health.OK, f"Version {SCHEMA_VERSION}.")
    try:
        open_warehouse(config)
    except NoWarehouseError:
        schema, exists = Check("schema", Health.OK, "Nothing is stored yet. The first run creates it."), False
    except SchemaVersionError as error:
        schema = attempts.failure("schema", error)
    except Exception as error:
        yield from attempts.unreachable(error, "schema and writing")
        return
    if location.startswith("s3://") and not exists and not _has_bucket(config):
        missing = InputError(f"The bucket of {location} was not found. Create it, or check `s3.endpoint`.")
        yield from attempts.unreachable(missing, "schema and writing")
        return
    yield Check("connection", Health.OK, location)
    yield schema
    if location.startswith("bigquery://"):
        yield from attempts.guarded("writing", _to_bigquery(config, exists))
    elif location.startswith("s3://"):
        fix = "Allow s3:GetObject, s3:PutObject and s3:DeleteObject under the prefix, and s3:ListBucket."
        yield Check(
            "writing", Health.UNKNOWN, "On S3 only a write would show it, and doctor makes none.", fix
        )
    else:
        yield from attempts.guarded("writing", _to_folder(Path(location)))


def _has_bucket(config: Config) -> bool:
    from autopilot.warehouse.delta import has_bucket

    return has_bucket(config.warehouse, config.s3)


def _to_folder(root: Path) -> Iterator[Check]:
    # What is missing would be made in its nearest parent. A table's log may have an owner of its own.
    wanted = [root / table / "_delta_log" for table in Schema().tables()]
    folders = {_nearest(path) for log in wanted for path in (log, log.parent)}
    fix = "Give the user that runs Autopilot a folder that it may write to, or name another as warehouse."
    for folder in sorted(folders):
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            problem = "is not writable" if folder.is_dir() else "is not a folder"
            yield Check("writing", Health.FAILED, f"{folder} {problem}.", fix)
            return
    yield Check("writing", Health.OK, "This user may write there.")


def _nearest(path: Path) -> Path:
    return next(found for found in (path, *path.parents) if os.path.lexists(found))


def _to_bigquery(config: Config, exists: bool) -> Iterator[Check]:
    from autopilot.clients.bigquery import BigQuery

    project, dataset = config.warehouse.removeprefix("bigquery://").split("/")
    client = BigQuery(config.bigquery, project)
    if exists:
        client.statement_type(f"DELETE FROM `{project}.{dataset}.schema_version` WHERE FALSE")
        yield Check("writing", Health.OK, "BigQuery accepts a dry run of a write.")
    else:
        client.statement_type("SELECT 1")
        fix = "Grant BigQuery Data Editor on the dataset, or on its project if Autopilot is to create it."
        yield Check("writing", Health.UNKNOWN, "It may run jobs, but there is no table to try yet.", fix)
