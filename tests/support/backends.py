"""Fixtures that run a test on SQLite alone, and on each database server with RabbitMQ and Redis.

To save time, a test runs on MySQL and through PgBouncer only if it has the mark `every_database`,
or if pytest is given --every-database. A third of the other tests, chosen by the seed, run on MariaDB.
"""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import pytest

from longhold import Archive
from longhold.config.routing import QUEUES
from tests.support import services
from tests.support.crash_seed import seed_of
from tests.support.promises import URLS

_KINDS = {"postgresql": services.PostgreSQL, "mariadb": services.MariaDB, "mysql": services.MySQL}
_SHARE_ON_MARIADB = 1 / 3
SERVERS = [
    "postgresql",
    pytest.param("mariadb", marks=pytest.mark.on_mariadb),
    *(pytest.param(name, marks=pytest.mark.extra_database) for name in ("mysql", "pgbouncer")),
]

on_every_backend = pytest.mark.usefixtures("backend")


def pytest_addoption(parser):
    parser.addoption("--every-database", action="store_true", help="run each test on every database")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_database: the test also runs on MySQL and through PgBouncer")
    config.addinivalue_line("markers", "extra_database: a variant of a test that is left out by default")
    config.addinivalue_line("markers", "on_mariadb: a variant of a test that the seed may leave out")


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        if item.get_closest_marker("every_database"):
            return True
        if item.get_closest_marker("on_mariadb"):
            return random.Random(f"{seed_of(config)} {item.nodeid}").random() < _SHARE_ON_MARIADB
        return not item.get_closest_marker("extra_database")

    if not config.getoption("--every-database"):
        items[:] = filter(is_chosen, items)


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
