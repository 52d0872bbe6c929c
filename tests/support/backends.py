"""Fixtures that run a test on SQLite alone, and on each database server with RabbitMQ and Redis.

To save time, a test runs on MySQL and through PgBouncer only if it has the mark `every_database`,
or if pytest is given --every-database.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import pytest

from longhold import Archive
from longhold.config.routing import QUEUES
from tests.support import services
from tests.support.promises import URLS

_KINDS = {"postgresql": services.PostgreSQL, "mariadb": services.MariaDB, "mysql": services.MySQL}
SERVERS = [
    "postgresql",
    "mariadb",
    *(pytest.param(name, marks=pytest.mark.extra_database) for name in ("mysql", "pgbouncer")),
]

on_every_backend = pytest.mark.usefixtures("backend")


def pytest_addoption(parser):
    parser.addoption("--every-database", action="store_true", help="use MySQL and PgBouncer for all tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_database: the test also runs on MySQL and through PgBouncer")
    config.addinivalue_line("markers", "extra_database: a variant of a test that is left out by default")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--every-database"):
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("every_database") or not item.get_closest_marker("extra_database")
        ]


class Cluster(NamedTuple):
    database: object
    url: str
    rabbit: services.RabbitMQ
    redis: services.Redis


@pytest.fixture(scope="session")
def service():
    """Yield a function that starts each kind of server when it is first asked for."""
    with ExitStack() as closer:

        @cache
        def start(kind, *arguments, **settings):
            try:
                return closer.enter_context(kind(*arguments, **settings))
            except services.NotInstalled as missing:
                pytest.skip(str(missing))

        yield start


def _database_server(service, name):
    if name == "pgbouncer":
        return service(services.PgBouncer, service(services.PostgreSQL))
    return service(_KINDS[name])


@pytest.fixture(params=SERVERS)
def database_url(request, service):
    """Yield the URL of an empty database on each server. No settings are changed, and no broker starts."""
    with _database_server(service, request.param).database() as url:
        yield url


@pytest.fixture
def rabbit(service):
    server = service(services.RabbitMQ)
    yield server
    with server.client() as channel:
        for queue in QUEUES.values():
            channel.queue_delete(queue)
        channel.exchange_delete("longhold")


@pytest.fixture
def redis(service):
    server = service(services.Redis)
    with server.client() as client:
        client.flushall()
    return server


@pytest.fixture
def start_cluster(request, service, monkeypatch):
    with ExitStack() as closer:

        def start(name):
            database = _database_server(service, name)
            url = closer.enter_context(database.database())
            cluster = Cluster(database, url, *map(request.getfixturevalue, ("rabbit", "redis")))
            for variable, value in zip(URLS, (url, cluster.rabbit.url, cluster.redis.url), strict=True):
                monkeypatch.setenv(variable, value)
            monkeypatch.setenv("LONGHOLD_BROKER_SWEEP_SECONDS", "0.2")
            return cluster

        yield start


@pytest.fixture(params=["sqlite", *SERVERS])
def backend(request, start_cluster):
    """Return the cluster, or None for SQLite."""
    return None if request.param == "sqlite" else start_cluster(request.param)


@pytest.fixture(params=SERVERS)
def cluster(request, start_cluster):
    return start_cluster(request.param)


@pytest.fixture
def postgresql_cluster(start_cluster):
    return start_cluster("postgresql")


def is_cluster():
    return "LONGHOLD_BROKER_URL" in os.environ


class ThroughWorkers(Archive):
    """An archive whose puts and gets are done by roles, which run in threads and are woken by the broker."""

    _roles = None

    def put(self, *arguments, queue=False, progress=None, **options):
        return self._followed(super().put(*arguments, queue=True, **options), queue, progress)

    def get(self, *arguments, queue=False, progress=None, **options):
        return self._followed(super().get(*arguments, queue=True, **options), queue, progress)

    def close(self):
        if self._roles:
            self._stop.set()
            self._roles.result()
            self._roles = None
        super().close()

    def _followed(self, job, queue, progress):
        if queue:
            return job
        if not self._roles:
            self._stop, pool = threading.Event(), ThreadPoolExecutor(1)
            self._roles = pool.submit(self.run, ["index", "transfer-put", "transfer-get"], stop=self._stop)
            pool.shutdown(wait=False)
        return self.follow(job.id, progress=progress)
