"""The table and Redis give the same answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from longhold.catalog import Catalog
from longhold.config.settings import CatalogSettings
from longhold.errors import RedisUnavailable
from longhold.jobs.kv_cache import TableCache
from longhold.jobs.redis_cache import RedisCache
from tests.support.services import PASSWORD
from tests.support.waiting import wait_for


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", "redis"])
def kv_cache(request, start_cluster, home):
    if request.param == "redis":
        with closing(RedisCache(request.getfixturevalue("redis").url)) as kv_cache:
            yield kv_cache
        return
    url = None if request.param == "sqlite" else start_cluster(request.param).url
    with closing(Catalog(CatalogSettings(url=url), home)) as catalog:
        yield TableCache(catalog)


def test_values_are_put_replaced_and_removed(kv_cache):
    kv_cache.put("a", b"first")
    kv_cache.put("a", b"\0\xff")
    kv_cache.put("ab", b"")
    assert [kv_cache.get(name) for name in ("a", "ab", "A", "a ")] == [b"\0\xff", b"", None, None]
    kv_cache.remove("a")
    kv_cache.remove("never there")
    assert kv_cache.starting_with("") == {"ab": b""}


@pytest.mark.parametrize("prefix", ["a%", "a_", "a*", "a?", "a[b]", "a\\", "Ä"])
def test_a_prefix_is_not_treated_as_a_pattern(kv_cache, prefix):
    for name in (f"{prefix}1", "ab1", "ä1", "A1"):
        kv_cache.put(name, b"x")
    assert kv_cache.starting_with(prefix) == {f"{prefix}1": b"x"}


def test_a_value_expires_and_a_counter_starts_afresh(kv_cache):
    kv_cache.put("lasting", b"x")
    kv_cache.put("brief", b"x", seconds=0.05)
    wait_for(lambda: kv_cache.starting_with("") == {"lasting": b"x"})
    assert kv_cache.increment("count", 5, seconds=0.05) == 5
    # A further increment does not extend the expiry.
    wait_for(lambda: kv_cache.increment("count", seconds=60) == 1)


def test_no_increment_is_lost(kv_cache):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: kv_cache.increment("count"), range(40))) == list(range(1, 41))


def test_a_redis_outage_is_reported_without_the_password_and_the_cache_recovers(redis):
    with closing(RedisCache(redis.url)) as kv_cache:
        kv_cache.put("a", b"x")
        with redis.stopped(), pytest.raises(RedisUnavailable, match=str(redis.port)) as raised:
            kv_cache.get("a")
        assert PASSWORD not in str(raised.value)
        assert kv_cache.increment("count") == 1
