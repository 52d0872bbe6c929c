"""PostgreSQL behind a real PgBouncer that pools transactions."""

from contextlib import ExitStack, closing

import pytest

from longhold.catalog import Catalog
from longhold.config.settings import CatalogSettings
from longhold.errors import CatalogError
from tests.support import promises
from tests.support.services import PgBouncer, PostgreSQL

SESSION_STATE = """
    SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')  -- PgBouncer sets these for each client.
    UNION ALL SELECT statement FROM pg_prepared_statements
    UNION ALL SELECT statement FROM pg_cursors WHERE is_holdable
    UNION ALL SELECT pg_listening_channels()
    UNION ALL SELECT 'advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@pytest.fixture
def pooler(service):
    return service(PgBouncer, service(PostgreSQL))


@pytest.fixture
def url(pooler):
    with pooler.database() as url:
        yield url


def settings_in(tx, names):
    return {name: tx.exec_driver_sql(f"SHOW {name}").scalar() for name in names}


@pytest.mark.parametrize("way", ["direct", "pooled"])
def test_each_transaction_has_its_settings_whatever_the_database_sets(service, home, way):
    postgresql = service(PostgreSQL)
    # With these settings, PgBouncer resets the session after each transaction.
    server = service(PgBouncer, postgresql, server_reset_query_always=1) if way == "pooled" else postgresql
    always = {"idle_in_transaction_session_timeout": "40s", "lock_timeout": "20s", "enable_seqscan": "off"}
    always |= {"jit": "off", "max_parallel_workers_per_gather": "0"}
    reading = always | {"transaction_isolation": "repeatable read", "statement_timeout": "50s"}
    writing = always | {"transaction_isolation": "read committed", "synchronous_commit": "on"}
    with server.database() as url:
        for setting in ("synchronous_commit = off", "default_transaction_isolation = serializable"):
            postgresql.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")
        with closing(Catalog(CatalogSettings(url=url, query_seconds=50), home, 40)) as catalog:
            with catalog.reading() as tx:
                assert settings_in(tx, reading) == reading
            with catalog.writing() as tx:
                assert settings_in(tx, writing) == writing
            # A statement outside a transaction has only the session's settings.
            assert catalog.supports_autocommit == (way == "direct")
            if catalog.supports_autocommit:
                with catalog.autocommit() as tx:
                    assert settings_in(tx, writing) == writing


def test_other_clients_of_the_pool_find_nothing_left_in_its_sessions(
    pooler, url, open_archive, tree, monkeypatch
):
    def state_of_each_session(count):
        with ExitStack() as closer:
            clients = [closer.enter_context(pooler.client(name)) for _ in range(count)]
            for client in clients:
                closer.enter_context(client.transaction())  # Each client now holds another session.
            return [client.execute(SESSION_STATE).fetchall() for client in clients]

    name = url.rpartition("/")[2]
    assert state_of_each_session(3) == [[]] * 3
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", url)
    archive = open_archive()
    archive.put(tree)
    promises.check_round_trip(archive, "tree", tree)
    assert archive.backup_catalog().state == "done"
    archive.upgrade_catalog()
    ((count,),) = pooler.execute(f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'")
    assert state_of_each_session(count) == [[]] * count


def test_a_startup_option_that_the_pooler_refuses_is_no_outage(url, home):
    with (
        closing(Catalog(CatalogSettings(url=f"{url}?options=-cjit%3Doff"), home)) as catalog,
        pytest.raises(CatalogError, match=r"cannot be used: .*unsupported startup parameter"),
        catalog.reading(),
    ):
        pass


def test_statement_pooling_is_no_outage(service, url, home, pooler):
    other = service(PgBouncer, pooler.postgresql, pool_mode="statement")
    url = url.replace(f":{pooler.port}/", f":{other.port}/")
    with (
        closing(Catalog(CatalogSettings(url=url), home)) as catalog,
        pytest.raises(CatalogError, match=r"cannot be used: .*statement pooling"),
        catalog.reading(),
    ):
        pass
