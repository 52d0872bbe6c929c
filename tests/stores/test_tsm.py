"""Against a stand-in for IBM's library. Its fixture fails any test that makes a call out of order."""

import pytest

from longhold.errors import DiskFull, ObjectMissing, StoreUnavailable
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
    assert "must never expire" in longhold("doctor").out
    with tsm.being("expiring"):
        assert "have a date on which they expire" in longhold("doctor").out
