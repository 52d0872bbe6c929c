"""The table and Redis give the same answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from longhold.catalog import Catalog
from longhold.config.settings import CatalogSettings
from longhold.control.board import TableBoard
from longhold.control.redis_board import RedisBoard
from longhold.errors import RedisUnavailable
from tests.support.services import PASSWORD
from tests.support.waiting import wait_for


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", "redis"])
def board(request, start_cluster, home):
    if request.param == "redis":
        with closing(RedisBoard(request.getfixturevalue("redis").url)) as board:
            yield board
        return
    url = None if request.param == "sqlite" else start_cluster(request.param).url
    with closing(Catalog(CatalogSettings(url=url), home)) as catalog:
        yield TableBoard(catalog)


def test_values_are_put_replaced_and_removed(board):
    board.put("a", b"first")
    board.put("a", b"\0\xff")
    board.put("ab", b"")
    assert [board.get(name) for name in ("a", "ab", "A", "a ")] == [b"\0\xff", b"", None, None]
    board.remove("a")
    board.remove("never there")
    assert board.starting_with("") == {"ab": b""}


@pytest.mark.parametrize("prefix", ["a%", "a_", "a*", "a?", "a[b]", "a\\", "Ä"])
def test_a_prefix_is_no_pattern(board, prefix):
    for name in (f"{prefix}1", "ab1", "ä1", "A1"):
        board.put(name, b"x")
    assert board.starting_with(prefix) == {f"{prefix}1": b"x"}


def test_a_value_expires_and_a_counter_starts_afresh(board):
    board.put("lasting", b"x")
    board.put("brief", b"x", seconds=0.05)
    wait_for(lambda: board.starting_with("") == {"lasting": b"x"})
    assert board.increment("count", 5, seconds=0.05) == 5
    # Counting on does not put the end off.
    wait_for(lambda: board.increment("count", seconds=60) == 1)


def test_no_increment_is_lost(board):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: board.increment("count"), range(40))) == list(range(1, 41))


def test_an_outage_of_redis_is_named_without_the_password_and_passes(redis):
    with closing(RedisBoard(redis.url)) as board:
        board.put("a", b"x")
        with redis.stopped(), pytest.raises(RedisUnavailable, match=str(redis.port)) as raised:
            board.get("a")
        assert PASSWORD not in str(raised.value)
        assert board.increment("count") == 1
