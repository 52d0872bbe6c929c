"""Fixtures that run a test on SQLite alone, and on each database server with RabbitMQ and Redis."""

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

SERVERS = {"postgresql": services.PostgreSQL, "mariadb": services.MariaDB}

on_every_backend = pytest.mark.usefixtures("backend")


class Cluster(NamedTuple):
    database: object
    url: str
    rabbit: services.RabbitMQ
    redis: services.Redis


@pytest.fixture(scope="session")
def service():
    """Starts each kind of server when it is first asked for."""
    with ExitStack() as closer:

        @cache
        def start(kind):
            try:
                return closer.enter_context(kind())
            except services.NotInstalled as missing:
                pytest.skip(str(missing))

        yield start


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
            database = service(SERVERS[name])
            url = closer.enter_context(database.database())
            cluster = Cluster(database, url, *map(request.getfixturevalue, ("rabbit", "redis")))
            for variable, value in zip(URLS, (url, cluster.rabbit.url, cluster.redis.url), strict=True):
                monkeypatch.setenv(variable, value)
            monkeypatch.setenv("LONGHOLD_BROKER_SWEEP_SECONDS", "0.2")
            return cluster

        yield start


@pytest.fixture(params=["sqlite", *SERVERS])
def backend(request, start_cluster):
    """The cluster, or None."""
    return start_cluster(request.param) if request.param in SERVERS else None


@pytest.fixture(params=SERVERS)
def cluster(request, start_cluster):
    return start_cluster(request.param)


@pytest.fixture
def postgresql_cluster(start_cluster):
    return start_cluster("postgresql")


def is_cluster():
    return "LONGHOLD_BROKER_URL" in os.environ


class ThroughWorkers(Archive):
    """Leaves its puts and gets to roles, which run in threads and are woken by the broker."""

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
