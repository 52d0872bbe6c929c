import hashlib
import zlib

import pytest

from longhold.errors import JobFailed
from tests.support.packages import bag, retrieved, uof, wrapped, write
from tests.support.unpacking import check

NAME = "sub/Köln 1.txt"
WINDOWS_NAME = NAME.replace("/", "\\")
MD5, SHA256 = hashlib.md5(b"right").hexdigest(), hashlib.sha256(b"right").hexdigest()
LINE = f"{MD5}  {NAME}\n"
METS = f"""<mets xmlns="http://www.loc.gov/METS/" xmlns:xlink="http://www.w3.org/1999/xlink"><fileSec><fileGrp>
<file CHECKSUMTYPE="MD5" CHECKSUM="{MD5}"><FLocat xlink:href="{NAME.replace(" ", "%20")}"/></file>
</fileGrp></fileSec></mets>"""
LISTS = {
    "gnu": ("MD5SUMS", LINE),
    "binary mode": ("SHA256SUMS.txt", f"{SHA256} *./{NAME}"),
    "bsd": ("CHECKSUM", f"# Made on Monday\nSHA256 ({NAME}) = {SHA256}\n"),
    "openssl": ("checksums.txt", f"SHA2-256({NAME})= {SHA256}\n"),
    "blake2": ("B2SUMS", f"{hashlib.blake2b(b'right').hexdigest()}  {NAME}\n"),
    "windows": ("checksums.md5", f"\ufeff; comment\r\n{MD5.upper()} *{WINDOWS_NAME}\r\n\r\n"),
    "get-filehash": (
        "hashes.txt",
        f"\r\nAlgorithm  Hash  Path\r\n---------  ----  ----\r\nSHA256     {SHA256.upper()}   "
        f"C:\\Users\\me\\box\\{WINDOWS_NAME}   \r\n".encode("utf-16"),
    ),
    "export-csv": ("hashes.csv", f'"Algorithm","Hash","Path"\n"MD5","{MD5}","D:\\box\\{WINDOWS_NAME}"\n'),
    "hashdeep": ("hashdeep.txt", f"%%%% HASHDEEP-1.0\n## $ hashdeep -r\n5,{MD5},{SHA256},/data/box/{NAME}\n"),
    "name first": ("box_md5.txt", f"{NAME} {MD5}\n"),
    "sfv": ("box.sfv", f"{NAME} {zlib.crc32(b'right'):08X}\n"),
    "made from outside": ("MD5SUMS", f"{MD5}  box/{NAME}\n"),
    "lists itself and litter": ("MD5SUMS", f"{LINE}{MD5}  MD5SUMS\n{MD5}  .DS_Store\n"),
    "signed": (
        "MD5SUMS.asc",
        f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{LINE}-----BEGIN PGP SIGNATURE-----\niQIz\n",
    ),
    "in its own folder": ("sub/MD5SUMS", f"{MD5}  Köln 1.txt\n"),
    "in metadata": ("metadata/checksum.md5", LINE),
    "bare sidecar": (f"{NAME}.sha256", SHA256),
    "sidecar without the ending": ("sub/Köln 1.md5", f"{MD5}  -\n"),
    "sidecar of a renamed file": (f"{NAME}.md5", f"{MD5}  /tmp/scan.txt\n"),
    "certutil": (
        f"{NAME}.md5.txt",
        f"MD5 hash of a.txt:\r\n{MD5}\r\nCertUtil: -hashfile command completed.\r\n",
    ),
    "another producer's mets": ("mets.xml", METS),
}


def package(files):
    return write(
        "a.tar", {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    )


@pytest.mark.parametrize("how", LISTS)
def test_a_list_as_people_make_it_is_checked(how):
    name, text = LISTS[how]
    result = check(package({name: text, NAME: "right"}))
    assert (result.findings, result.checked) == ([], 1)
    assert check(package({name: text, NAME: "wrong"})).codes("failed") == [("checksum", NAME)]


@pytest.mark.parametrize("prefix", ["", "../objects/", "objects/", "./"])
def test_an_archivematica_transfer(prefix):
    files = {"metadata/checksum.md5": f"{MD5}  {prefix}a\n", "objects/a": "wrong"}
    assert check(package(wrapped(files, "transfer"))).codes("failed") == [("checksum", "transfer/objects/a")]


def test_escaped_names_and_names_in_another_case():
    files = {"MD5SUMS": f"\\{MD5}  a\\nb\\\\c\n{MD5}  SCAN.TIF\n", "a\nb\\c": "right", "scan.tif": "right"}
    result = check(package(files))
    assert (result.checked, result.codes("note"), result.codes("failed")) == (
        2,
        [("normalised", "scan.tif")],
        [],
    )


def test_an_absent_file_refuses_only_for_the_main_list():
    files = {"MD5SUMS": f"{LINE}{MD5}  lost\n", NAME: "right"}
    assert check(package(files)).codes("failed") == [("missing", "lost")]
    assert "(`--lenient`)" in check(package(wrapped(files, "box"))).refusal()
    assert check(package(files), lenient=True).codes("note") == [("missing", "lost")]
    deep = check(package(wrapped(files, "old") | {"new.txt": "x"}))
    assert (deep.codes("failed"), deep.codes("note")) == ([], [("missing", "old/lost"), ("unlisted", "")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("box.zip.md5", f"{MD5}  box.zip\n"),
        ("MD5SUMS", f"{LINE}{MD5[1:]}  other\n"),
        ("MD5SUMS", ""),
        ("checksum.md5", MD5),
        ("B3SUMS", f"{SHA256}  {NAME}\n"),
        ("checksums.xlsx", b"PK\3\4\0\xff"),
        ("mets.xml", "<mets"),
    ],
)
def test_a_list_that_is_not_checked_is_reported_and_does_not_refuse(name, text):
    result = check(package({name: text, NAME: "right"}))
    assert (result.codes("failed"), result.codes("note")) == ([], [("list-not-checked", name)])


def test_files_that_are_not_lists_cause_no_finding():
    files = {"md5.c": "int x;", "sha256.py": "", "Shanghai.txt": "", "._MD5SUMS": b"\0\5\x16\7"}
    assert check(package(files)).findings == []


def test_a_lenient_deposit_keeps_the_file_but_not_the_wrong_checksum(archive):
    files = {"MD5SUMS": f"{MD5}  bad\n{MD5}  good\n".encode(), "bad": b"wrong", "good": b"right"}
    with pytest.raises(JobFailed, match="does not match the MD5 checksum"):
        archive.deposit(write("box", files), "box")
    archive.deposit("box", "box", lenient=True)
    assert retrieved(archive, "box") == files
    recorded = {entry.path.rpartition(b"/")[2]: entry.checksums for entry in archive.entries("box")}
    assert (recorded[b"bad"], recorded[b"good"]) == ((), (f"md5:{MD5}",))


def test_a_list_in_a_bag_is_reported():
    assert check(package(bag({"MD5SUMS": b"x"}))).codes("note") == [("list-not-checked", "data/MD5SUMS")]


def test_only_a_mets_file_with_no_sign_of_koala_is_taken_as_plain():
    content = {f"content/{NAME}": "right"}
    assert check(package(content | {"mets.xml": METS.replace('"sub/', '"content/sub/')})).findings == []
    assert check(package(content | {"mets.xml": METS[:99]})).codes("failed") == [("bad-xml", "mets.xml")]
    cut = uof()["mets.xml"].decode().replace("UTF-8", "UTF-16")[:400].encode("utf-16")
    assert check(package({"mets.xml": cut, "a": "x"})).codes("failed") == [("bad-xml", "mets.xml")]


def test_bsd_lines_in_a_bag():
    files = bag({"a": b"right"}) | {"manifest-sha256.txt": f"SHA256 (data/a) = {SHA256}\n"}
    assert check(package(files)).codes("failed") == []
    assert check(package(files | {"data/a": "wrong"})).codes("failed") == [("checksum", "data/a")]


@pytest.mark.parametrize(
    ("declared", "written", "expected"),
    [
        ("UTF-8", "cp1252", [("note", "tag-encoding")]),
        ("ISO-8859-1", "utf-8", [("note", "tag-encoding")]),
        ("ISO-8859-1", "latin-1", []),
        ("UTF-8", "utf-8-sig", []),
        ("UTF-8", "utf-16", [("failed", "bad-tag-file")]),
    ],
)
def test_a_tag_file_that_is_not_in_its_declared_encoding(declared, written, expected):
    files = bag({"a": b"x"}) | {"bag-info.txt": "Title: Köln\r\nPlace: Münster\r\n".encode(written)}
    files["bagit.txt"] = files["bagit.txt"].replace(b"UTF-8", declared.encode())
    assert [(finding.severity, finding.code) for finding in check(package(files)).findings] == expected


@pytest.mark.parametrize(
    ("listed", "found", "cause"),
    [
        (b"a\r\nb\r\n", b"a\nb\n", "from CRLF to LF"),
        (b"a\n" * 2**20, b"a\r\n" * 2**20, "from LF to CRLF"),
        (b"a\n", b"\xef\xbb\xbfa\n", "byte order mark"),
        (b"a", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mismatch_says_how_the_file_was_changed(listed, found, cause):
    assert cause in check(package(bag({"a": listed}) | {"data/a": found})).refusal()


def test_a_name_that_differs_only_in_case_is_named():
    files = bag({"Scan.TIF": b"x"})
    files["data/scan.tif"] = files.pop("data/Scan.TIF")
    assert "data/scan.tif has the same name except for upper" in check(package(files)).findings[0].reason
