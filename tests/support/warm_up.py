"""The crash harness's fork server imports this, so that its children need not load or compile anything."""

import gc
import os
import tempfile
import threading
from pathlib import Path
from unittest import mock

import pika  # noqa: F401
import psycopg  # noqa: F401
import pytest  # noqa: F401
import redis  # noqa: F401
import sqlalchemy.dialects.postgresql  # noqa: F401

from longhold import Archive
from longhold.config.stores import S3
from longhold.stores import s3_bucket
from tests.support import packages, scenarios, shared_cache, trees  # noqa: F401

_VARIABLES = {"LONGHOLD_DEPOSIT_IDENTIFY": "false", "LONGHOLD_DEPOSIT_QUIET_SECONDS": "0"}

with (
    tempfile.TemporaryDirectory() as scratch,
    mock.patch.dict(os.environ, _VARIABLES, clear=True),
    Archive(Path(scratch, "home")) as archive,
):
    archive.put(trees.build(Path(scratch, "tree"), trees.SAMPLE))
    archive.get("tree", target=Path(scratch, "out"))
    packages.write(archive.home / "upload/sip.zip", packages.uof())
    packages.ingest_uploads(archive)
s3_bucket._connect(S3(url="http://127.0.0.1", bucket="any", access_key="a", secret_key="b")).close()
for thread in set(threading.enumerate()) - {threading.main_thread()}:
    thread.join()
gc.freeze()
