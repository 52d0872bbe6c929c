"""These tests use a simulated IBM library. Its fixture fails any test that makes a call out of order."""

from contextlib import nullcontext

import pytest

from longhold.errors import DiskFull, ObjectMissing, StoreUnavailable
from longhold.stores.tsm import layouts, session
from tests.support.store_servers import toml
from tests.support.trees import noise

CONTENT = noise(2**20)


@pytest.mark.parametrize(
    ("state", "error"),
    [("refuse", DiskFull), ("full", DiskFull), ("cut", StoreUnavailable), ("garble", StoreUnavailable)],
)
def test_an_object_is_stored_only_if_code_and_reason_are_0_and_it_reads_back(tsm, make_store, state, error):
    store = make_store(tsm.settings)
    with tsm.being(state), pytest.raises(error):
        store.write("a", [CONTENT], len(CONTENT))
    with pytest.raises(ObjectMissing):
        store.stat("a")
    assert [one.name for one in tsm.folder.iterdir()] == ["registered"]
    store.write("a", [CONTENT], len(CONTENT))
    assert store.read_all("a") == CONTENT


def test_it_signs_on_again_after_the_server_has_ended_its_sessions(tsm, make_store):
    store = make_store(tsm.settings).inner
    store.write("a", [b"kept"], 4)
    with tsm.being("epoch"):
        assert store.read_all("a") == b"kept"


def test_a_wrong_password_or_library_is_named_and_the_password_is_not(tsm, make_store):
    reason = make_store(tsm.settings | {"password": "mistyped"}, create=False).health().reason
    assert ("RC137" in reason, "mistyped" in reason) == (True, False)
    assert (
        "cannot load" in make_store(tsm.settings | {"library": "/no/such.so"}, create=False).health().reason
    )


def test_doctor_warns_about_expiry(tsm, open_archive, longhold, tree):
    open_archive(toml(tsm=tsm.settings)).put(tree)
    assert "keeps archive objects forever" in longhold("doctor").out
    with tsm.being("expiring"):
        assert "have an expiry date" in longhold("doctor").out


def send_as_the_first_release(store, monkeypatch):
    attributes = layouts.Attributes
    with monkeypatch.context() as patch:
        patch.setattr(session, "_DESCRIPTION", b"longhold")
        patch.setattr(layouts, "Attributes", lambda **values: attributes(**values | {"isCompressed": 0}))
        patch.setattr(store.inner, "read_back", lambda *_: None)
        store.write("a", [CONTENT], len(CONTENT))


@pytest.mark.parametrize("is_compressed", [True, False])
def test_a_range_can_be_read_of_what_the_first_release_sent(tsm, make_store, monkeypatch, is_compressed):
    store = make_store(tsm.settings)
    with nullcontext() if is_compressed else tsm.being("raw"):
        send_as_the_first_release(store, monkeypatch)
    for offset, size in (0, None), (0, 5), (299_999, 2), (300_000, 400_000), (700_000, None), (2**20 - 1, 9):
        assert store.read_all("a", offset, size) == CONTENT[offset:][:size]


def test_a_range_of_a_new_object_is_read_without_the_bytes_before_it(tsm, make_store):
    store = make_store(tsm.settings).inner
    store.write("a", [CONTENT], len(CONTENT))
    with tsm.being("cut"):  # Only the first block of a retrieve arrives.
        assert store.read_all("a", 900_000, 5) == CONTENT[900_000:][:5]


def test_a_tape_that_is_checked_out_is_an_outage(tsm, make_store):
    store = make_store(tsm.settings)
    store.write("a", [b"kept"], 4)
    with tsm.being("away"), pytest.raises(StoreUnavailable, match="RC14"):
        store.read_all("a")


@pytest.mark.parametrize("commits", [1, 2], ids=["after the data", "after the label"])
def test_a_replace_that_ends_between_its_transactions_is_unfinished(tsm, make_store, monkeypatch, commits):
    store, transaction, left = make_store(tsm.settings), session.Session.transaction, iter(range(commits))
    store.write("in/a", [b"old"], 3)

    def until_the_server_is_lost(self):
        if next(left, None) is None:
            raise StoreUnavailable("the connection is lost")
        return transaction(self)

    with monkeypatch.context() as patch:
        patch.setattr(session.Session, "transaction", until_the_server_is_lost)
        with pytest.raises(StoreUnavailable):
            store.replace("in/a", [b"newer"], 5)
    assert (list(store.list("in")), list(store.unfinished())) == ([("in/a", 3)], ["in/a"])
    store.discard_unfinished("in/a")
    assert (store.read_all("in/a"), list(store.unfinished())) == (b"old", [])
    assert len(list(tsm.folder.glob("object-*"))) == 2
