import socket
from pathlib import Path

import pytest

from longhold.errors import NotFound, UsageError
from tests.support.packages import CONTENT, ID, mets_xml, uof, verdict, write

DC = """<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="http://purl.org/dc/elements/1.1/">
<include schemaLocation="http://127.0.0.1:9/parts/title.xsd"/></schema>"""
TITLE_PART = """<schema xmlns="http://www.w3.org/2001/XMLSchema"
targetNamespace="http://purl.org/dc/elements/1.1/">
<element name="title"><simpleType><restriction base="string">
<maxLength value="20"/></restriction></simpleType>
</element></schema>"""


@pytest.fixture
def with_mets(archive, corpora):
    archive.schemas.add(*corpora.glob("schemas/*.xsd"))
    return archive


def test_the_ticket_says_which_schemas_were_used_or_that_none_was(archive, corpora):
    sip = write("sip.zip", uof())
    assert archive.deposit(sip, check=True).schemas == []
    archive.schemas.add(*corpora.glob("schemas/*.xsd"))
    assert archive.deposit(sip, check=True).schemas == ["mets.xsd", "xlink.xsd"]


@pytest.mark.parametrize("padding", [0, 9 * 2**20], ids=["as a tree", "as a stream"])
def test_every_breach_of_a_schema_is_reported(with_mets, padding):
    valid = mets_xml() + b"<!-- -->\n" * (padding // 9)
    assert verdict(with_mets, write("sip.tar", {"mets.xml": valid, **CONTENT})) == []
    invalid = valid.replace(b'LOCTYPE="URL"', b'LOCTYPE="HERE"')
    assert (
        verdict(with_mets, write("sip.tar", {"mets.xml": invalid, **CONTENT})) == [("schema", "mets.xml")] * 3
    )


def test_embedded_metadata_is_validated_by_its_own_registered_schema(with_mets):
    Path("dc.xsd").write_text(DC)
    Path("title.xsd").write_text(TITLE_PART)
    with_mets.schemas.add("dc.xsd", "title.xsd")
    assert "dc.xsd" in with_mets.deposit(write("sip.zip", uof()), check=True).schemas
    assert verdict(with_mets, write("sip.zip", uof(title="x" * 21))) == [("schema", "mets.xml")]


def test_nothing_that_a_package_points_to_is_fetched(with_mets):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        hints = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
        hints += f' xsi:schemaLocation="http://purl.org/dc/elements/1.1/ {url}"'
        text = mets_xml().replace(b"<mets ", f'<!DOCTYPE mets SYSTEM "{url}"><mets {hints} '.encode())
        assert verdict(with_mets, write("sip.tar", {"mets.xml": text, **CONTENT})) == []
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_schemas_must_always_be_complete(archive, corpora):
    with pytest.raises(UsageError, match=r"Add xlink\.xsd together with mets\.xsd"):
        archive.schemas.add(corpora / "schemas/mets.xsd")
    archive.schemas.add(corpora / "schemas/mets.xsd", corpora / "schemas/xlink.xsd")
    with pytest.raises(UsageError, match="imports the namespace"):
        archive.schemas.remove("xlink.xsd")
    Path("mets.xml").write_bytes(mets_xml())
    with pytest.raises(UsageError, match="not an XML schema"):
        archive.schemas.add("mets.xml")
    with pytest.raises(NotFound, match=r"no schema named 'mets'\. Did you mean 'mets\.xsd'\?"):
        archive.schemas.remove("mets")
    archive.schemas.remove("mets.xsd")
    assert [schema.name for schema in archive.schemas.all()] == ["xlink.xsd"]


def test_a_setting_refuses_unknown_types(open_archive):
    sip = write("sip.zip", uof())
    assert verdict(open_archive(), sip) == []
    archive = open_archive('[deposit]\nunknown_types = "refuse"')
    for number in (0, 2):
        archive.file_types.add(f"urn:format:{number}")
    assert verdict(archive, sip) == [("unknown-type", "content/maps/Köln 1.tif")]
    archive.file_types.add("application/octet-stream", "Anything")
    assert verdict(archive, sip) == []
    with pytest.raises(NotFound, match="Check the list of file types"):
        archive.file_types.remove("typo")
    with pytest.raises(NotFound, match=r"Did you mean 'application/octet-stream'\?"):
        archive.file_types.remove("application/octet-steam")


def test_an_identified_format_counts_as_a_type(open_archive, monkeypatch):
    monkeypatch.delenv("LONGHOLD_DEPOSIT_IDENTIFY")
    archive = open_archive('[deposit]\nunknown_types = "refuse"')
    archive.file_types.add("x-fmt/111", "Plain text")
    files = write("files", {"a.txt": b"Some words.\n", "b.html": b"<html><body>Other words.</body></html>"})
    assert verdict(archive, files, ID) == [("unknown-type", "b.html")]
