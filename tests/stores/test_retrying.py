import pytest

from longhold.errors import StoreError, StoreUnavailable
from longhold.stores.base import CHUNK_SIZE
from longhold.stores.directory import DirectoryStore
from longhold.stores.wrapper import RetryingStore, StoreWrapper
from tests.support.faults import failing, on
from tests.support.trees import noise

CONTENT = noise(5 * CHUNK_SIZE)


class DropsAfterOneItem(StoreWrapper):
    def read(self, *arguments):
        return self._dropping(self.inner.read(*arguments))

    def list(self, *arguments):
        return self._dropping(self.inner.list(*arguments))

    def _dropping(self, items):
        for item in items:
            yield item
            raise StoreUnavailable("the connection dropped")


@pytest.fixture
def inner(tmp_path):
    store = DirectoryStore("disk", tmp_path / "store")
    store.create()
    for key in ("packs/a", "packs/b", "packs/c"):
        store.write(key, [CONTENT], len(CONTENT))
    return store


def test_reads_and_listings_go_on_where_they_broke_off_for_as_long_as_they_make_progress(inner):
    store = RetryingStore(DropsAfterOneItem(inner), delays=[0])
    assert store.read_all("packs/a", 3, len(CONTENT) - 9) == CONTENT[3:-6]
    assert list(store.list("packs")) == list(inner.list("packs"))


def test_a_call_is_tried_once_more_for_each_delay(inner):
    def store(failures):
        return RetryingStore(on("stat", failing(StoreUnavailable("down"), failures))(inner), delays=[0, 0])

    assert store(2).stat("packs/a").size == len(CONTENT)
    with pytest.raises(StoreUnavailable):
        store(3).stat("packs/a")


def test_a_permanent_error_is_not_tried_again(inner):
    with pytest.raises(StoreError):
        RetryingStore(on("read", failing(StoreError("bad sector"), 1))(inner), delays=[0]).read_all("packs/a")
