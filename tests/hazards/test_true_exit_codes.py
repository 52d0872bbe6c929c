"""Something fails after a change was committed. The exit code and the message say what has taken effect."""

import errno
import os
from contextlib import closing, contextmanager

import pytest

from longhold import connect
from longhold.catalog import Catalog
from longhold.errors import CatalogUnavailable, JobFailed, RecordNotStored, StoreUnavailable
from longhold.stores.directory import DirectoryStore
from tests.support import trees
from tests.support.commands import Commands
from tests.support.faults import SMALL_PACKS, TWO_STORES, failing, lose_catalog, on, records_in
from tests.support.packages import ID, uof, write
from tests.support.proxy import Proxy

NOT_STORED = "has taken effect, but its change record is not in any store yet"
# Each command, and how to see that it has taken effect. They run in this order.
CHANGES = [
    (["meta", "data", "--tag", "a:b"], lambda archive: archive.holding("data").tags),
    (["rm", "data", "--yes"], lambda archive: not list(archive.holdings())),
    (["undelete", "data"], lambda archive: list(archive.holdings())),
    (["retain", "data", "--hold", "case 7"], lambda archive: archive.holding("data").legal_hold),
    (["retain", "data", "--release"], lambda archive: not archive.holding("data").legal_hold),
    (["retain", "data", "--until", "2999-01-01", "-y"], lambda archive: archive.holding("data").retain_until),
]


@pytest.fixture
def data(tmp_path):
    return trees.build(tmp_path / "data", {f"{number}": b"content %d" % number for number in range(7)})


@pytest.fixture
def refusing(monkeypatch):
    """Return a set of store names. A store whose name is added refuses to write records."""
    names, real = set(), DirectoryStore.write

    def write(self, key, chunks, max_size):
        if self.name in names and key.startswith("records/"):
            raise StoreUnavailable(f"the store '{self.name}' is read-only")
        real(self, key, chunks, max_size)

    monkeypatch.setattr(DirectoryStore, "write", write)
    return names


@pytest.fixture(params=["home", "server"])
def anywhere(request, site, open_archive, longhold, monkeypatch):
    """Return the command line, local or remote, for an archive with two stores and no grace period."""
    open_archive(TWO_STORES + "[deletion]\ngrace_days = 0\n")
    if request.param == "home":
        return longhold
    roles = ["web", "transfer-put"]
    monkeypatch.setenv("LONGHOLD_TOKEN", site.start(roles).account("ada", "admin").token)
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    return Commands(None)


def test_a_change_whose_record_no_store_has_is_done_in_part(anywhere, archive, home, data, refusing):
    anywhere("put", data)
    archive.migrate()
    refusing |= {"one", "two"}
    for words, has_taken_effect in CHANGES:
        result = anywhere(*words, "--json", code=3)
        assert (result.json["label"], NOT_STORED in result.err) == ("data", True)
        assert has_taken_effect(archive)
    refusing.clear()
    archive.migrate()  # As the message advises.
    assert len(records_in(home / "store")) == len(records_in(home / "second")) == 2 + len(CHANGES)


@pytest.mark.parametrize(("lacking", "having"), [("one", "second"), ("two", "store")])
def test_a_change_whose_record_one_store_has_is_done(
    anywhere, archive, home, data, refusing, lacking, having
):
    anywhere("put", data)
    archive.migrate()
    refusing.add(lacking)
    for words, has_taken_effect in CHANGES:
        before = len(records_in(home / having))
        assert f"to every store yet (missing from '{lacking}')." in anywhere(*words).err
        assert has_taken_effect(archive)
        assert len(records_in(home / having)) == before + 1


def test_a_put_says_whether_a_store_has_its_records(anywhere, archive, data, refusing):
    anywhere("put", data)
    archive.migrate()
    refusing.add("one")
    assert "the store 'one' does not have them yet" in anywhere("put", data, "--label", "second").err
    refusing.add("two")
    result = anywhere("put", data, "--label", "third", code=3)
    assert NOT_STORED in result.err
    assert "are kept in version 1 of 'third'. To finish, run the same command again" in result.err
    refusing.clear()
    anywhere("put", data, "--label", "third")
    assert archive.copies().stores[0].records_owed == 0


def test_a_put_is_not_done_while_a_store_that_it_must_wait_for_lacks_its_records(
    open_archive, longhold, data, refusing
):
    (archive := open_archive(TWO_STORES + '[policy]\nwait_for = ["one"]\n')).put(data)
    archive.migrate()
    refusing.add("one")
    assert "the change has taken effect" in longhold("put", data, "--label", "new", code=3).err


@pytest.mark.parametrize(("packs", "code"), [(0, 1), (1, 3)])
def test_a_failed_put_exits_with_1_only_if_it_has_stored_nothing(open_archive, longhold, data, packs, code):
    archive = open_archive(SMALL_PACKS, on("write", failing(StoreUnavailable("it is down"), 99, packs)))
    with pytest.raises(JobFailed):
        archive.put(data)
    assert len(list(archive.holdings())) == packs
    assert ("are kept in version 1" in longhold("status", 1, "--follow", code=code).err) == bool(packs)


def test_a_deposit_ends_although_no_store_takes_its_records(archive, longhold, home, refusing):
    package = write("sip.zip", uof())
    refusing.add("disk")
    assert NOT_STORED in longhold("deposit", package, code=3).err
    refusing.clear()
    assert "already stored" in longhold("deposit", package).out
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    assert len(list(archive.packages(ID))) == 1


def test_a_purge_counts_the_deletions_that_it_has_made_final(open_archive, longhold, home, data, refusing):
    (archive := open_archive("[deletion]\ngrace_days = 0\n")).put(data)
    archive.delete("data")
    refusing.add("disk")
    result = longhold("purge", code=3)
    assert ("made 1 deletion permanent" in result.out, NOT_STORED in result.err) == (True, True)
    assert list(home.glob("store/packs/*/*"))
    refusing.clear()
    longhold("purge")
    assert not list(home.glob("store/packs/*/*"))


def test_a_store_that_is_away_beforehand_means_that_nothing_changes(archive, longhold, home, data):
    archive.put(data)
    before = archive.holding("data")
    (home / "store").rename(home / "away")
    for words, _ in CHANGES:
        longhold(*words, code=1)
    assert archive.holding("data") == before


def test_retain_says_that_the_date_is_set_if_the_hold_is_refused(archive, longhold, data):
    archive.put(data)
    archive.set_legal_hold("data", "case 7")
    result = longhold("retain", "data", "--until", "2999-01-01", "--hold", "case 8", "--yes", code=3)
    assert "the retention date was set, but the command then failed" in result.err


@pytest.mark.parametrize("fault", [errno.EPIPE, errno.ENOSPC], ids=["closed-pipe", "full-disk"])
def test_output_that_cannot_be_written_does_not_hide_the_change(archive, longhold, data, fault):
    archive.put(data)
    if fault == errno.EPIPE:
        reader, output = os.pipe()
        os.close(reader)
    else:
        output = os.open("/dev/full", os.O_WRONLY)
    process = longhold.start("rm", "data", "--yes", "--json", stdout=output)
    os.close(output)
    assert "the deletion was made, but" in longhold.finish(process, 3).err


def test_the_api_the_pages_and_nlds_say_that_no_store_has_the_record(site, nlds_for, data, refusing):
    ada = site.start(["web"], user="ada").account("ada", "admin")
    site.archive.put(data, group="climate")
    refusing.add("disk")
    assert ada("PATCH", "/holdings/1", 202, json={"label": "new"}).json()["label"] == "new"
    assert ada.get("/copies")["stores"][0]["records_owed"] == 1
    on_the_page = "has taken effect, but no store has its record yet"
    assert on_the_page in site.reader("bo").post("/holdings/1/legal-hold", reason="case 7").text_content()
    asked = {"user": "ada", "group": "climate", "label": "new"}
    answer = ada("POST", f"{site.url}/api/1.0.0/catalog/meta/", params=asked, json={"new_label": "newer"})
    assert NOT_STORED in answer.text
    with connect(site.url, token=ada.token) as remote, pytest.raises(RecordNotStored) as raised:
        remote.set_legal_hold("newer", None)
    assert raised.value.result == site.archive.holding("newer")


@pytest.mark.parametrize("is_committed", [True, False])
def test_the_catalog_is_asked_whether_a_commit_without_an_answer_went_through(
    archive, home, data, monkeypatch, is_committed
):
    archive.put(data)
    real, lose_answer = Catalog.writing, failing(CatalogUnavailable("the connection has broken"), 1)

    @contextmanager
    def writing(self, patient=False):
        with real(self, patient) as tx:
            yield tx
            if patient and not is_committed:
                lose_answer()
        if patient:
            lose_answer()

    monkeypatch.setattr(Catalog, "writing", writing)
    if is_committed:
        archive.update("data", new_label="new")
    else:
        with pytest.raises(CatalogUnavailable):
            archive.update("data", new_label="new")
    assert [holding.label for holding in archive.holdings()] == ["new" if is_committed else "data"]
    assert len(records_in(home / "store")) == 2 + is_committed


def test_a_lost_answer_of_the_server_is_not_taken_for_a_refusal(site, data, monkeypatch):
    monkeypatch.setenv("LONGHOLD_TOKEN", site.start(["web"], user="ada").account("ada").token)
    site.archive.put(data, group="climate")
    with closing(Proxy(site.port)) as proxy:
        monkeypatch.setenv("LONGHOLD_URL", f"http://127.0.0.1:{proxy.port}")
        proxy.alter = lambda sent, is_upward: None if b"renamed" in sent and not is_upward else sent
        result = Commands(None)("meta", "data", "--label", "renamed", "--json", code=3)
    assert (result.json["error"]["code"], site.archive.holding("renamed").id) == ("outcome-unknown", 1)
