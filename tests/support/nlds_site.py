"""A made-up NLDS site: a SQLite catalog with NLDS's tables, and real objects and tars."""

import io
import json
import os
import secrets
import sqlite3
import tarfile
import uuid
import zlib
from contextlib import closing

import botocore.session

from tests.support.services import PASSWORD

SCHEMA = """
CREATE TABLE holding (id INTEGER PRIMARY KEY, label TEXT, user TEXT, "group" TEXT);
CREATE TABLE tag (id INTEGER PRIMARY KEY, "key" TEXT, value TEXT, holding_id INTEGER);
CREATE TABLE "transaction" (id INTEGER PRIMARY KEY, transaction_id TEXT, ingest_time DATETIME,
    holding_id INTEGER);
CREATE TABLE file (id INTEGER PRIMARY KEY, transaction_id INTEGER, original_path TEXT, path_type TEXT,
    link_path TEXT, size INTEGER, user INTEGER, "group" INTEGER, file_permissions INTEGER);
CREATE TABLE location (id INTEGER PRIMARY KEY, storage_type TEXT, url_scheme TEXT, url_netloc TEXT, root TEXT,
    path TEXT, access_time DATETIME, file_id INTEGER, aggregation_id INTEGER);
CREATE TABLE aggregation (id INTEGER PRIMARY KEY, tarname TEXT, checksum TEXT, algorithm TEXT,
    failed_fl BOOLEAN);
CREATE INDEX transactions_of_holding ON "transaction" (holding_id);
CREATE INDEX tags_of_holding ON tag (holding_id);
CREATE INDEX files_of_transaction ON file (transaction_id);
CREATE INDEX locations_of_file ON location (file_id);
"""


def s3_client(minio):
    return botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=minio.url,
        aws_access_key_id="longhold",
        aws_secret_access_key=PASSWORD,
    )


def write_server_config(path, database, tenancy, tape_url):
    cron = {"access_key": "longhold", "secret_key": PASSWORD, "tenancy": tenancy, "tape_url": tape_url}
    sections = {
        "catalog_q": database,
        "transfer_put_q": {"require_secure_fl": False},
        "cronjob_publisher": cron,
    }
    path.write_text(json.dumps(sections))
    return path


def place_on_tape(xrootd, path, content):
    file = xrootd.folder / "data" / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    owner = (xrootd.folder / "data").stat()  # The server recalls a file by changing its mode.
    os.chown(file, owner.st_uid, owner.st_gid)
    return file


class MadeUpSite:
    """Without servers, the site has only a catalog, whose rows name a closed port."""

    def __init__(self, folder, minio=None, xrootd=None):
        self.database, self.xrootd, self.base = folder / "nlds.db", xrootd, f"/site-{secrets.token_hex(4)}"
        self.s3 = minio and s3_client(minio)
        self.tenancy, self.tape_host = (f"127.0.0.1:{one.port if one else 1}" for one in (minio, xrootd))
        self.files = {}
        with closing(sqlite3.connect(self.database)) as db:
            db.executescript(SCHEMA)
        database = {"db_engine": "sqlite", "db_options": {"db_name": f"/{self.database}"}}
        tape_url = f"root://{self.tape_host}/{self.base}"
        self.config = write_server_config(folder / "server_config", database, self.tenancy, tape_url)

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.database)) as db, db:
            return db.execute(statement, parameters).lastrowid

    def holding(self, label, user="ada", group="climate", id=None):
        return self.sql("INSERT INTO holding VALUES (?, ?, ?, ?)", id, label, user, group)

    def put(self, holding, files, time="2020-05-01 12:00:00.000000"):
        """Add a transaction, and return its UUID. A file whose content is None was never uploaded."""
        name = str(uuid.uuid4())
        number = self.sql('INSERT INTO "transaction" VALUES (NULL, ?, ?, ?)', name, time, holding)
        if self.s3:
            self.s3.create_bucket(Bucket=f"nlds.{name}")
        for path, content in files.items():
            row = "INSERT INTO file VALUES (NULL, ?, ?, 'FILE', NULL, ?, 1001, 1002, 416)"
            self.files[path] = self.sql(row, number, path, len(content or b"")), name, content
            if content is not None:
                self.upload(path, content)
        return name

    def upload(self, path, content):
        id, root, _ = self.files[path]
        self.files[path] = id, root, content
        self.sql("UPDATE file SET size = ? WHERE id = ?", len(content), id)
        row = "INSERT INTO location VALUES (NULL, 'OBJECT_STORAGE', 'http', ?, ?, ?, NULL, ?, NULL)"
        self.sql(row, self.tenancy, root, path, id)
        if self.s3:
            self.set_object(path, content)

    def set_object(self, path, content):
        where = {"Bucket": f"nlds.{self.files[path][1]}", "Key": path}
        if content is None:
            self.s3.delete_object(**where)
        else:
            self.s3.put_object(**where, Body=content)

    def archive(self, *paths):
        """Write the files to a new tar, and return the tar's file."""
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as tar:
            for path in paths:
                member, content = tarfile.TarInfo(path), self.files[path][2]
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        folder, name = f"{self.base}/nlds.1.ada.climate", f"{secrets.token_hex(8)}.tar"
        checksum = str(zlib.adler32(buffer.getvalue()))
        number = self.sql(
            "INSERT INTO aggregation VALUES (NULL, ?, ?, 'ADLER32', 0)", f"{folder}/{name}", checksum
        )
        for path in paths:
            row = "INSERT INTO location VALUES (NULL, 'TAPE', 'root', ?, ?, ?, NULL, ?, ?)"
            self.sql(row, self.tape_host, folder, name, self.files[path][0], number)
        return place_on_tape(self.xrootd, f"{folder}/{name}", buffer.getvalue())

    def evict(self, *paths):
        for path in paths:
            self.set_object(path, None)
            self.sql(
                "DELETE FROM location WHERE storage_type = 'OBJECT_STORAGE' AND file_id = ?",
                self.files[path][0],
            )
