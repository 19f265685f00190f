"""Spares hundreds of tests the making of the same empty tables."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from autopilot.warehouse.delta import DeltaWarehouse

# It holds a warehouse's identity, so each makes its own.
_OWN_TABLE = "schema_version"


@contextmanager
def copied_from_one(folder):
    """Only a warehouse in a new folder is copied. One in a folder that exists, or on S3, is made in full."""
    create, template = DeltaWarehouse._create, folder / "template"
    DeltaWarehouse(template, create=True)
    shutil.rmtree(template / _OWN_TABLE)

    def copy_to(location):
        if "://" in location or Path(location).exists():
            return False
        draft = Path(tempfile.mkdtemp(dir=folder), "draft")
        shutil.copytree(template, draft, copy_function=shutil.copyfile)
        try:
            return draft.rename(location)
        except OSError:
            return False

    def create_quickly(warehouse):
        tables = [_OWN_TABLE] if copy_to(warehouse.location) else warehouse._schema.tables()
        with mock.patch.object(warehouse._schema, "tables", lambda: tables):
            create(warehouse)

    with mock.patch.object(DeltaWarehouse, "_create", create_quickly):
        yield
