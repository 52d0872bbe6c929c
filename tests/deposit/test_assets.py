import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lxml import etree

from longhold.errors import Conflict, JobFailed, NotFound, StoreError, UsageError
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.commands import need
from tests.support.faults import SMALL_PACKS, TWO_STORES, Corrupting, Gate, failing, on, packs_in, rot
from tests.support.packages import CONTENT, ID, bag, mets_xml, read, retrieved, uof, verdict, wrapped, write

OTHER = {"content/second.pdf": b"second edition"}
STEPS = ["unpack", "virus_scan", "validate", "checksum", "store_aip", "update_data_management"]


def found(archive, query, **options):
    return [(identifier, package.aip) for identifier, package in archive.search(query, **options)]


def update(content=CONTENT, **options):
    return write("update.zip", {"mets.xml": mets_xml(content, **options)})


@pytest.fixture
def archive(open_archive):
    archive = open_archive(SMALL_PACKS)
    archive.deposit(write("first.zip", uof()))
    return archive


@on_every_backend
def test_each_step_leaves_a_row_and_a_premis_event_that_is_stored_with_the_aip(archive, home, out):
    steps = archive.steps(1)
    assert [step.name for step in steps] == ["queued", *STEPS, "done"]
    assert [step.time for step in steps] == sorted(step.time for step in steps)
    assert promises.restore_without_longhold(home / "store", out).returncode == 0
    (aip,) = out.glob("OUT/*/*")
    assert trees.files_in(aip / "package") == uof()
    premis = etree.parse(aip / "preservation/premis-1.xml")
    assert premis.getroot().get("version") == "3.0"
    types = [element.text for element in premis.iter("{http://www.loc.gov/premis/v3}eventType")]
    assert types == ["unpacking", "virus check", "validation", "fixity check", "ingestion", "accession"]
    promises.check_with_outside_tools(home / "store")


def test_a_ticket_is_found_by_number_file_name_and_identifier(archive):
    ticket = archive.ticket(1)
    assert list(archive.tickets("first.zip")) == list(archive.tickets(ID)) == [ticket]
    assert ticket.sha256 == hashlib.sha256(Path("first.zip").read_bytes()).hexdigest()


def test_a_check_stores_nothing(archive, home):
    before = promises.objects_in(home / "store")
    assert archive.deposit(write("other.zip", uof(OTHER)), check=True).outcome is None
    assert archive.deposit(update(title="New"), check=True).outcome is None
    assert promises.objects_in(home / "store") == before


@on_every_backend
def test_the_same_package_in_any_container_is_a_duplicate(archive, home):
    before = promises.objects_in(home / "store")
    ticket = archive.deposit(write("again.tar.gz", wrapped(uof(), "folder")))
    assert (ticket.job.state, ticket.outcome, ticket.aip) == ("done", "duplicate", 1)
    assert promises.objects_in(home / "store") == before


def test_a_package_is_never_a_duplicate_of_a_damaged_aip(archive, home):
    rot(home / "store", CONTENT["content/atlas.pdf"])
    assert archive.deposit("first.zip").aip == 2
    assert retrieved(archive) == uof()


def test_plain_files_of_the_same_sizes_are_no_duplicate(archive):
    for aip, data in enumerate([b"one", b"two"], 1):
        assert archive.deposit(write("plain", {"a": data}), "plain").aip == aip
    Path("plain/empty").mkdir()
    assert archive.deposit("plain", "plain").aip == 3


@on_every_backend
def test_other_content_is_a_new_aip_and_both_come_back(archive, home, out):
    ticket = archive.deposit(write("second.zip", uof(OTHER, title="Zweite Auflage")))
    assert (ticket.outcome, ticket.aip) == ("stored", 2)
    assert retrieved(archive) == uof(OTHER, title="Zweite Auflage")
    assert retrieved(archive, aip=1) == uof()
    assert found(archive, "kartografie") == [(ID, 2)]
    assert found(archive, "kartografie", all_versions=True) == [(ID, 1), (ID, 2)]
    promises.restore_without_longhold(home / "store", out)
    assert trees.files_in(next(out.glob("OUT/*/*/package"))) == retrieved(archive)
    promises.check_sound(archive)


@on_every_backend
def test_a_metadata_update_replaces_the_metadata_and_keeps_the_earlier(archive):
    ticket = archive.deposit(update(title="Wege und Seen"))
    assert (ticket.outcome, ticket.aip, ticket.job.version, ticket.job.tally.files) == ("updated", 1, 2, 1)
    assert retrieved(archive) == retrieved(archive, aip=1) == uof(title="Wege und Seen")
    assert retrieved(archive, version=1) == uof()
    assert (found(archive, "seen"), found(archive, "flusse")) == ([(ID, 1)], [])
    assert found(archive, hashlib.sha1(b"").hexdigest()) == [(ID, 1)]
    assert archive.deposit("update.zip").outcome == "duplicate"
    promises.check_sound(archive)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (CONTENT | OTHER, {}, [("missing", "content/second.pdf")]),
        (dict(list(CONTENT.items())[1:]), {}, [("unlisted", "content/atlas.pdf")]),
        (CONTENT | {"content/atlas.pdf": bytes(3000)}, {}, [("checksum", "content/atlas.pdf")]),
        (CONTENT, {"identifier": "urn:new"}, [("no-asset", "")]),
        (CONTENT, {"algorithm": "MD5"}, [("checksum", path) for path in sorted(CONTENT)]),
        (CONTENT, {"algorithm": "SHA-256"}, []),
    ],
)
def test_the_file_list_of_an_update_must_match(archive, content, options, expected):
    assert verdict(archive, update(content, **options), check=False) == expected


@pytest.mark.parametrize(
    ("query", "is_found"),
    [
        ("STRASSEN flusse", True),
        ("Flu\u0308sse", True),
        ("karto*", True),
        ("karto", False),
        ("title:strassen", True),
        ('title:"straßen und" publisher:landes*', True),
        ("publisher:strassen", False),
        ("strassen berge", False),
        (ID.upper(), True),
        (f"id:{ID}", True),
        ("urn:nbn:de:test-2", False),
        (f"checksum:{hashlib.sha1(b'').hexdigest().upper()[:8]}*", True),
        ("karto%", False),
    ],
)
def test_search(archive, query, is_found):
    assert found(archive, query) == [(ID, 1)] * is_found


def test_invisible_characters_stay_in_the_description_and_do_not_hide_a_word(archive):
    title = "Land\u00adkarte \U0001f469\u200d\U0001f52c"
    archive.deposit(update(title=title))
    assert [package.description["title"] for _, package in archive.search("landkarte")] == [[title]]


def test_search_in_bags_and_other_scripts(archive):
    info = "External-Identifier: bag-1\nSource-Organization: Łódź\n  Ørsted 東京大学\n"
    archive.deposit(write("bag.zip", bag({"a": b"1"}, info=info)))
    assert found(archive, "source-organization:lodz orsted 東京") == [("bag-1", 1)]
    for query in ("*", "a " * 3000, " ".join(map(str, range(65)))):
        with pytest.raises(UsageError):
            archive.search(query)


@on_every_backend
def test_a_failed_step_leaves_store_catalog_and_index_as_they_were(archive, open_archive, home):
    before = promises.objects_in(home / "store"), promises.contents(archive)
    broken = open_archive(wrap_store=on("write", failing(StoreError("broken"), 1, after=1)))
    with pytest.raises(JobFailed, match="broken"):
        broken.deposit(write("second.zip", uof(CONTENT | OTHER, title="Nachtrag")))
    assert archive.job(2).state == "error"
    assert (promises.objects_in(home / "store"), promises.contents(archive)) == before
    assert found(archive, "nachtrag") == []
    assert archive.retry(2).state == "done"
    assert found(archive, "nachtrag") == [(ID, 2)]


def test_what_the_writer_corrupts_is_never_called_done(open_archive, home):
    archive = open_archive(wrap_store=lambda store: Corrupting(store, b"second edition", times=99))
    with pytest.raises(JobFailed, match="differs from what was just written"):
        archive.deposit(write("sip.zip", uof(OTHER)))
    assert packs_in(home / "store") == []


def test_a_package_that_changes_after_its_checks_is_not_stored(open_archive):
    sip = write("sip.tar", uof(OTHER))

    def alter():
        with sip.open("r+b") as file:
            file.seek(sip.read_bytes().lower().index(b"second edition"))
            file.write(b"SECOND")

    archive = open_archive(wrap_store=on("write", alter))
    with pytest.raises(JobFailed, match="changed while longhold was reading it"):
        archive.deposit(sip)
    assert list(archive.holdings()) == []


@on_every_backend
def test_loaders_with_the_same_identifier_take_turns(open_archive):
    sips = [write(f"{n}.zip", uof({"content/a": bytes(n)})) for n in range(4)]
    archives = [open_archive() for _ in sips]
    with ThreadPoolExecutor() as pool:
        aips = list(pool.map(lambda archive, sip: archive.deposit(sip).aip, archives, sips))
    assert [retrieved(archives[0], aip=aip) for aip in aips] == [read(sip) for sip in sips]
    promises.check_sound(archives[0])


def test_put_and_deposit_never_write_to_each_others_holdings(archive, tree):
    with pytest.raises(JobFailed, match="holds deposited packages"):
        archive.put(tree, ID)
    with pytest.raises(Conflict, match="cannot be renamed"):
        archive.update(ID, new_label="other")
    archive.put(tree, "mine")
    assert verdict(archive, write("plain", OTHER | {"x": b""}), "mine") == [("identifier", "")]
    with pytest.raises(NotFound, match="longhold get"):
        archive.retrieve("mine", target="dip.zip")


@pytest.mark.parametrize("ending", ["zip", "tar"])
def test_a_dip_is_valid_under_its_own_profile_and_for_the_usual_tools(archive, ending):
    need("unzip")
    assert retrieved(archive, target=f"dip.{ending}") == uof()
    subprocess.run({"zip": ["unzip", "-tq"], "tar": ["tar", "-tf"]}[ending] + [f"dip.{ending}"], check=True)
    assert archive.deposit(f"dip.{ending}").outcome == "duplicate"
    assert retrieved(archive, target=f"dip.{ending}", metadata_only=True) == {"mets.xml": mets_xml()}
    with pytest.raises(Conflict, match="--overwrite"):
        archive.retrieve(ID, target=f"dip.{ending}")


@pytest.mark.parametrize("ending", ["zip", "tar"])
def test_a_dip_takes_the_good_copy_of_a_damaged_file_and_is_not_made_without_one(
    open_archive, home, out, ending
):
    archive, large = open_archive(TWO_STORES), trees.noise(3 * 2**20)
    files = uof(CONTENT | {"content/large": large, "content/later": b"x"})
    archive.deposit(write("sip.tar", files))
    archive.migrate()
    rot(home / "store", large)
    assert retrieved(archive, target=f"dip.{ending}") == files
    assert Path(f"dip.{ending}").stat().st_size < 4 * 2**20
    rot(home / "second", large)
    with pytest.raises(JobFailed, match="no undamaged copy") as raised:
        archive.retrieve(ID, target=out / f"dip.{ending}")
    assert [finding.path for finding in archive.findings(raised.value.job_id)] == [b"content/large"]
    assert list(out.iterdir()) == []


def test_a_name_that_a_zip_cannot_hold_asks_for_a_tar(archive):
    archive.deposit(write("old", {"caf\udce9": b"1"}), "old")
    with pytest.raises(JobFailed, match=r"Retrieve the package as a \.tar"):
        archive.retrieve("old", target="dip.zip")
    assert retrieved(archive, "old") == {"caf\udce9": b"1"}


def test_an_update_removes_a_mets_file_with_another_spelling(archive):
    newer = mets_xml(title="Second thoughts")
    assert archive.deposit(write("update.zip", {"Mets.xml": newer})).outcome == "updated"
    assert retrieved(archive) == {"Mets.xml": newer, **CONTENT}


def test_a_ticket_past_its_commit_point_cannot_be_cancelled(archive, open_archive):
    gate = Gate()
    depositor = open_archive(wrap_store=on("write", gate, prefix="records/"))
    with ThreadPoolExecutor() as pool:
        deposit = pool.submit(depositor.deposit, write("sip.zip", uof(OTHER)))
        gate.wait()
        try:
            with pytest.raises(Conflict, match="its package is already stored"):
                archive.cancel(2)
        finally:
            gate.open()
    assert deposit.result().job.state == "done"
