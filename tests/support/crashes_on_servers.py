"""Run a scenario of the crash harness with its catalog in PostgreSQL and its stores in S3.

The checks read stores as folders, so each bucket is downloaded into the home before they run.
"""

import shutil
from contextlib import closing, suppress
from functools import cache

import botocore.session
import psycopg

from tests.support import scenarios
from tests.support.store_servers import toml

_PROBE = ".incoming/overwrite-test"  # This empty object stays in every bucket.
_CONTENTS = {}  # By ETag, which is a digest of the content.


@cache
def _s3(url, access_key, secret_key):
    keys = {"aws_access_key_id": access_key, "aws_secret_access_key": secret_key}
    return botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=url, **keys)


class _Bucket:
    def __init__(self, settings):
        self._client = _s3(settings["url"], settings["access_key"], settings["secret_key"])
        self._name, self._saved = settings["bucket"], settings["bucket"] + "-saved"

    def save(self):
        for name in (self._name, self._saved):
            with suppress(self._client.exceptions.BucketAlreadyOwnedByYou):
                self._client.create_bucket(Bucket=name)
        self._make_equal(self._name, self._saved)

    def restore(self):
        self._make_equal(self._saved, self._name)

    def download(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        for key, etag in self._etags(self._name).items():
            if key == _PROBE:
                continue
            if etag not in _CONTENTS:
                with closing(self._client.get_object(Bucket=self._name, Key=key)["Body"]) as body:
                    _CONTENTS[etag] = body.read()
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(_CONTENTS[etag])

    def unfinished_uploads(self):
        return self._client.list_multipart_uploads(Bucket=self._name).get("Uploads", [])

    def _etags(self, name):
        return {
            one["Key"]: one["ETag"] for one in self._client.list_objects_v2(Bucket=name).get("Contents", [])
        }

    def _make_equal(self, source, target):
        wanted, present = self._etags(source), self._etags(target)
        for key in present.keys() - wanted.keys():
            self._client.delete_object(Bucket=target, Key=key)
        for key, _ in wanted.items() - present.items():
            self._client.copy_object(Bucket=target, Key=key, CopySource={"Bucket": source, "Key": key})


class OnServers:
    """Mix this into a scenario. `folders` gives each store's name with the folder that the checks read."""

    folders = (("one", "store"), ("two", "second"))
    other_settings = "[packs]\nmax_entries = 6\n"

    def __init__(self, minio, database_url):
        self._database_url = database_url
        self._stores = {name: minio.settings() for name, _ in self.folders}
        self.settings = f"[catalog]\nurl = '{database_url}'\n{self.other_settings}{toml(**self._stores)}"

    def save_servers(self):
        self._copy_database("{name}", "{name}_saved")
        for settings in self._stores.values():
            _Bucket(settings).save()

    def restore_servers(self):
        self._copy_database("{name}_saved", "{name}")
        for settings in self._stores.values():
            _Bucket(settings).restore()

    def download_stores(self, home):
        for name, folder in self.folders:
            _Bucket(self._stores[name]).download(home / folder)

    def check(self, archive, folder):
        super().check(archive, folder)
        assert [upload for one in self._stores.values() for upload in _Bucket(one).unfinished_uploads()] == []

    def _copy_database(self, source, target):
        server, _, name = self._database_url.rpartition("/")
        source, target = source.format(name=name), target.format(name=name)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {target} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {target} TEMPLATE {source}")


class PutOnServers(OnServers, scenarios.FirstPut):
    folders = (("one", "store"),)


class MigrateOnServers(OnServers, scenarios.Migrate):
    pass


class PurgeOnServers(OnServers, scenarios.Purge):
    other_settings = "[deletion]\ngrace_days = 0\n"
