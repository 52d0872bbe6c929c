"""Public test packages, checked against the verdicts of their publishers."""

import shutil
import zipfile

import bagit
import pytest

from tests.support import packages
from tests.support.packages import verdict
from tests.support.trees import files_in, noise

VALID = [
    "v1.0/valid/basicBag",
    *(
        f"v0.97/valid/{name}"
        for name in (
            "basic-bag",
            "duplicate-metadata-entries",
            "bag-in-a-bag",
            "bag-with-encoded-names",
            "bag-with-space",
            "bag-with-escapable-characters",
            "bag-with-leading-dot-slash-in-manifest",
            "holey-bag",
            "ISO-8859-1-encoded-tag-files",
            "UTF-16-encoded-tag-files",
            "minimal-bag",
            "uncommon-metadata-separators",
        )
    ),
]
# The finding that each package must get, and some words of its reason.
REFUSED = {
    "v0.97/invalid/baginfo-missing-encoding": ("bad-declaration", "bagit.txt", "Encoding is missing"),
    "v0.97/invalid/bom-in-bagit.txt": ("bad-declaration", "bagit.txt", "byte order mark"),
    "v0.97/invalid/corrupt-data-file": ("checksum", "data/bare-filename", "manifest-md5.txt"),
    "v0.97/invalid/corrupt-tag-file": ("checksum", "bag-info.txt", "tagmanifest-md5.txt"),
    "v0.97/invalid/extra-file-in-bag": ("unlisted", "data/bar", "not listed in any manifest"),
    "v0.97/invalid/invalid-version-number": ("bad-declaration", "bagit.txt", "version that is not supported"),
    "v0.97/invalid/missing-baginfo": ("missing", "bag-info.txt", "tagmanifest"),
    "v0.97/invalid/missing-bagit.txt": ("missing", "bagit.txt", "every bag must have"),
    "v0.97/invalid/same-filename-listed-twice-with-different-hashes": (
        "listed-twice",
        "data/README",
        "different",
    ),
    "v1.0/invalid/same-filename-listed-twice-with-different-hashes": (
        "listed-twice",
        "data/README",
        "different",
    ),
    "v1.0/invalid/same-filename-listed-twice-with-the-same-hash": (
        "listed-twice",
        "data/README",
        "more than once",
    ),
    "v1.0/invalid/bagit-with-invalid-whitespace": ("bad-tag-file", "bagit.txt", "before its colon"),
    "v1.0/invalid/notAllManifestsListAllFiles": (
        "unlisted",
        "data/missingFromManifest.txt",
        "is not listed in",
    ),
    "v0.97/warning/duplicate-file-with-different-case": ("missing", "data/HELLO.txt", "is not in the bag"),
    "v0.97/warning/special-system-files": ("missing", "data/.DS_Store", "is not in the bag"),
}
WARNED = {
    "v0.97/warning/made-with-md5sum-tools": "manifest-style",
    "v0.97/warning/relative-path": "manifest-style",
    "v0.97/warning/same-filename-listed-twice-with-the-same-hash": "listed-twice",
    "v0.97/warning/same-filename-listed-twice-with-different-normalization": "normalised",
}


def test_no_bag_is_left_out(corpora):
    found = {str(path.relative_to(corpora / "bagit")) for path in corpora.glob("bagit/*/*/*")}
    assert found == {*VALID, *REFUSED, *WARNED}


@pytest.mark.parametrize("name", VALID)
def test_a_valid_bag_is_taken_and_comes_back_as_it_was(archive, corpora, name):
    assert archive.deposit(corpora / "bagit" / name, "bag").profile == "bagit"
    assert packages.retrieved(archive, "bag") == files_in(corpora / "bagit" / name)


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_bag_is_refused_for_its_own_reason_even_with_an_id(archive, corpora, name):
    code, path, words = REFUSED[name]
    assert (code, path) in verdict(archive, corpora / "bagit" / name, "bag")
    assert any(
        words in finding.reason
        for finding in archive.findings(1)
        if (finding.code, finding.path) == (code, path.encode())
    )


@pytest.mark.parametrize("name", WARNED)
def test_a_doubtful_bag_is_taken_with_a_note(archive, corpora, name):
    assert WARNED[name] in dict(verdict(archive, corpora / "bagit" / name, severity="note"))
    assert archive.job(1).state == "done"


def test_system_files_that_a_bag_lists_are_kept_with_a_note(archive, corpora, tmp_path):
    copy = shutil.copytree(corpora / "bagit/v0.97/warning/special-system-files", tmp_path / "bag")
    (copy / "data").chmod(0o700)
    (copy / "data/.DS_Store").touch()
    notes = verdict(archive, copy, "bag", severity="note", check=False)
    assert notes == [("litter", "data/.DS_Store"), ("litter", "data/Thumbs.db")]
    archive.retrieve("bag", target="dip.zip")
    shutil.unpack_archive("dip.zip", "dip")
    bagit.Bag("dip").validate()


@pytest.fixture(params=["Simple-EARK-SIP", "6ab98a90-1686-4c74-9855-b2793a6d164d"])
def eark(request, corpora):
    return corpora / "eark" / f"{request.param}.zip"


def test_an_eark_sip_is_taken_with_all_ten_references_checked(archive, corpora, eark):
    archive.schemas.add(*corpora.glob("schemas/*.xsd"))
    # The older package has three empty file groups, as commons-ip wrote them at the time.
    notes = ["METS.xml", *["representations/representation 1/METS.xml"] * 2] if "Simple" in eark.name else []
    assert verdict(archive, eark, severity="note", check=False) == [("requirement", path) for path in notes]
    ticket = archive.ticket(1)
    assert (ticket.job.state, ticket.profile, ticket.schemas) == ("done", "eark", ["mets.xsd", "xlink.xsd"])
    checked = [entry for entry in archive.entries(ticket.identifier) if entry.checksums]
    assert len(checked) == len(packages.read(eark)) - 1 >= 10
    assert packages.retrieved(archive, ticket.identifier, "dip.zip") == packages.read(eark)
    assert archive.deposit("dip.zip").outcome == "duplicate"


def test_a_change_to_any_file_that_an_eark_sip_refers_to_is_found(archive, eark):
    files = packages.read(eark)
    for name, data in files.items():
        if (path := name.partition("/")[2]) != "METS.xml":
            assert ("checksum", path) in verdict(
                archive, packages.write("a.tar", files | {name: data + b" "})
            )
            without = {other: data for other, data in files.items() if other != name}
            missing = [
                one for code, one in verdict(archive, packages.write("a.tar", without)) if code == "missing"
            ]
            assert {name.replace("+", " ") for name in missing} == {path}


def test_an_eark_sip_without_its_mets_is_not_plain_files(archive, eark):
    files = {name: data for name, data in packages.read(eark).items() if name.count("/") > 1}
    assert verdict(archive, packages.write("a.tar", files), "id") == [("missing", "METS.xml")]


def test_an_eark_sip_is_found_by_its_descriptive_metadata_and_gives_that_alone(archive, corpora):
    archive.deposit(corpora / "eark/Simple-EARK-SIP.zip")
    assert "title" in next(archive.search("label:webinar")).package.description
    archive.retrieve("Simple-EARK-SIP", target="metadata.zip", metadata_only=True)
    with zipfile.ZipFile("metadata.zip") as dip:
        assert len(dip.namelist()) == 10
        assert not [name for name in dip.namelist() if name.endswith(".pdf")]


def test_formats_are_identified_by_content_and_the_signature_is_named(open_archive, corpora, monkeypatch):
    monkeypatch.delenv("LONGHOLD_DEPOSIT_IDENTIFY")
    archive = open_archive()
    samples = files_in(corpora / "formats")
    awkward = {"caf\udce9.png": samples["lorem-ipsum.im.png"], "empty": b"", "noise": noise(99)}
    archive.deposit(packages.write("samples", samples | awkward), "samples")
    formats = {
        entry.path.rpartition(b"/")[2]: entry.format for entry in archive.entries("samples", "package")
    }
    assert formats == {
        b"lorem-ipsum.txt": "x-fmt/111",
        b"lorem-ipsum.pdf": "fmt/17",
        b"lorem-ipsum.oo3.2.export-pdfa.pdf": "fmt/95",
        b"lorem-ipsum.doc": "fmt/40",
        b"lorem-ipsum.docx": "fmt/412",
        b"lorem-ipsum.oo3.2.odt": "fmt/291",
        b"lorem-ipsum-pages-09-4.1-923.epub": "fmt/483",
        b"lorem-ipsum.im.png": "fmt/12",
        b"lorem-ipsum.im.jpg": "fmt/43",
        b"testRTF.rtf": "fmt/45",
        b"testWordPerfect_51_52.doc": "x-fmt/394",
        b"caf\xe9.png": "fmt/12",
        b"empty": None,
        b"noise": None,
    }
    (event,) = [
        event for event in next(archive.packages("samples")).events if event.type == "format identification"
    ]
    assert "DROID_SignatureFile_V" in event.detail
