"""The PREMIS document of a holding, and the list of its events."""

import hashlib
import tracemalloc
from urllib.parse import unquote_to_bytes

import pytest
from lxml import etree

from longhold.catalog import entries
from longhold.deposit import premis
from longhold.errors import StoreError, TryAgain
from longhold.model import Entry, Event, Finding
from longhold.util.clock import now
from tests.support import packages, trees
from tests.support.faults import lose_catalog

NS = {"p": "http://www.loc.gov/premis/v3", "xsi": "http://www.w3.org/2001/XMLSchema-instance"}


@pytest.fixture
def parse(corpora):
    """Return a function that checks a document against the schema, and that its links lead somewhere."""
    schema = etree.XMLSchema(etree.parse(corpora / "schemas/premis-v3-0.xsd"))

    def parse(chunks):
        schema.assertValid(document := etree.fromstring(b"".join(chunks)))
        for kind, links in (
            ("object", "linkingObject relatedObject"),
            ("agent", "linkingAgent"),
            ("event", ""),
        ):
            known = texts(document, f"{kind}IdentifierValue")
            assert len(known) == len(set(known))
            assert {one for link in links.split() for one in texts(document, f"{link}IdentifierValue")} <= {
                *known
            }
        return document

    return parse


def texts(element, name):
    return [found.text for found in element.iterfind(f".//p:{name}", NS)]


def files_in(document):
    return document.xpath("p:object[@xsi:type='file']", namespaces=NS)


def users_by_event(document):
    return [
        (texts(event, "eventType")[0], *(a for a in texts(event, "linkingAgentIdentifierValue") if ":" in a))
        for event in document.iterfind("p:event", NS)
    ]


def test_a_deposit_has_its_files_events_and_agents(open_archive, clamd, parse, monkeypatch, tmp_path):
    monkeypatch.setenv("LONGHOLD_DEPOSIT_IDENTIFY", "true")
    archive, text = open_archive(clamd.start()), b"Plain words.\n"
    md5, strange = hashlib.md5(text).hexdigest(), bytes(range(256))
    bag = {
        "bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        "manifest-md5.txt": f"{md5}  data/a.txt\n{hashlib.md5(strange).hexdigest()}  data/b\n".encode(),
        "data": {"a.txt": text, "b": strange},
    }
    archive.deposit(trees.build(tmp_path / "bag", bag), "urn:bag")
    archive.verify("urn:bag")
    document = parse(archive.premis("urn:bag"))
    files = {texts(file, "originalName")[0]: file for file in files_in(document)}
    assert len(files) == archive.holding("urn:bag").newest.files
    file = files["/package/data/a.txt"]
    assert texts(file, "messageDigestAlgorithm") == ["SHA-256", "MD5"]
    assert texts(file, "messageDigest") == [hashlib.sha256(text).hexdigest(), md5]
    facts = [texts(file, name) for name in ("size", "formatName", "formatRegistryKey")]
    assert facts == [["13"], ["Plain Text File"], ["x-fmt/111"]]
    assert texts(files["/package/data/b"], "formatName") == ["unknown"]
    listed = list(archive.events("urn:bag"))
    assert texts(document, "eventDetail") == [event.detail for event in listed]
    assert [event.type for event in listed] == [
        *(event.type for event in next(iter(archive.packages("urn:bag"))).events),
        "fixity check",
    ]
    assert sorted(texts(document, "agentName")) == sorted(["longhold", "ClamAV", "siegfried", archive.user])
    assert ("ingestion", f"user:{archive.user}") in users_by_event(document)
    stored = parse(archive.read("urn:bag", "/preservation/premis-1.xml"))
    assert texts(stored, "eventIdentifierValue") == texts(document, "eventIdentifierValue")[:-1]


def test_each_put_is_an_ingestion_and_any_name_gives_valid_xml(either, parse, run, tmp_path):
    names = [b"caf\xe9", b"bell\x07\r\n\t", "\uffff".encode(), b"<&]]>%41", "日本\u3000語".encode()]
    top = trees.build(tmp_path / "top", dict.fromkeys(names, b"1"))
    either.put(top, "a <label> & more")
    either.put(trees.build(top, {names[0]: b"22"}), "a <label> & more")
    document = parse([run("events", "a <label> & more", "--premis").out.encode()])
    assert users_by_event(document) == [("ingestion", f"user:{either.user}")] * 2
    found = {
        (
            unquote_to_bytes(texts(file, "objectIdentifierValue")[0].rpartition("/")[2]),
            *texts(file, "contentLocationValue"),
        )
        for file in files_in(document)
    }
    assert found == {
        (names[0], "1 to 1"),
        (names[0], "2 and later"),
        *((n, "1 and later") for n in names[1:]),
    }
    assert {f"{top}/caf\\xe9", f"{top}/日本\u3000語"} <= set(texts(document, "originalName"))
    assert (
        "version 2: archived this version, which has 5 files (6 bytes)"
        in run("events", "a <label> & more").out
    )


def test_later_events_name_their_users_and_all_events_survive_a_rebuild(
    open_archive, home, tree, parse, monkeypatch
):
    def as_user(name):
        monkeypatch.setenv("LONGHOLD_USER", name)
        return open_archive("[deletion]\ngrace_days = 0\n")

    ada, bo = as_user("ada"), as_user("bo")
    ada.put(tree)
    ada.put(trees.build(tree, {"new": b"1"}))
    ada.delete("tree", version=1)
    bo.undelete("tree")
    bo.delete("tree", version=1)
    bo.purge()
    bo.set_legal_hold("tree", "a case")
    assert users_by_event(parse(ada.premis("tree"))) == [
        *[("ingestion", "user:ada")] * 2,
        ("deaccession", "user:ada"),
        ("accession", "user:bo"),
        ("deaccession", "user:bo"),
        ("deletion",),
        ("policy assignment", "user:bo"),
    ]
    before = list(ada.events("tree"))
    assert before[0].detail == "version 1: archived this version, which has since been deleted"
    ada.close()
    bo.close()
    lose_catalog(home)
    ada.rebuild()
    assert list(ada.events("tree")) == before
    assert users_by_event(parse(ada.premis("tree")))[1:3] == [
        ("ingestion", "user:ada"),
        ("deaccession", "user:ada"),
    ]


def test_the_api_gives_the_events_in_pages(site):
    ada = site.start(["web"]).account("ada", "admin")
    for title in ("Faust", "Egmont"):
        ticket = site.archive.deposit(packages.write("sip.zip", packages.uof(title=title)))
        site.archive.verify(ticket.identifier)
    listed = [event.detail for event in site.archive.events(ticket.identifier)]
    assert [detail[:9] for detail in listed] == [
        *["version 1"] * 6,
        "the check",
        *["version 2"] * 6,
        "the check",
    ]
    assert [one["detail"] for one in ada.all(f"/holdings/{ticket.job.holding}/events", limit=4)] == listed


def many_files(count, then=lambda: None):
    def beneath(*_):
        for number in range(count):
            yield Entry(b"/%d" % number, "file", sha256=bytes(32), since=1)
        then()

    return beneath


def test_a_document_that_breaks_off_does_not_look_complete(either, run, tree, monkeypatch):
    def fail():
        raise StoreError("broken")

    either.put(tree)
    monkeypatch.setattr(entries, "beneath", many_files(1000, fail))
    result = run("events", "tree", "--premis", code=1)
    assert "<object" in result.out
    assert "</premis>" not in result.out


def test_a_deletion_during_the_listing_ends_the_document_with_an_error(archive, tmp_path):
    archive.put(trees.build(tmp_path / "many", {str(number): b"" for number in range(250)}))
    next(chunks := archive.premis("many"))
    archive.delete("many", ["7"])
    with pytest.raises(TryAgain, match="incomplete"):
        list(chunks)


def test_memory_does_not_grow_with_the_files(archive, tree, monkeypatch):
    archive.put(tree)
    list(archive.premis("tree"))
    monkeypatch.setattr(entries, "beneath", many_files(3000))
    tracemalloc.start()
    size, peak = sum(map(len, archive.premis("tree"))), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2


def test_warnings_are_the_details_of_one_validation_event(parse):
    events = [Event("validation", now(), "success", "checked"), Event("validation", now(), "warning", "two")]
    warnings = [
        Finding("note", "eark", b"a\xff\x01.xml", "it has no size", "a <size>", "none", "CSIP69"),
        Finding("note", "empty", None, "the package is odd"),
    ]
    document = parse([premis.premis_xml("urn:a", "uid/1", events, warnings=warnings)])
    assert texts(document, "eventOutcome") == ["success", "warning"]
    assert texts(document.findall("p:event", NS)[1], "eventOutcomeDetailNote") == [
        "path: a\\xff\\x01.xml; requirement: CSIP69; reason: it has no size; expected: a <size>; found: none",
        "reason: the package is odd",
    ]
