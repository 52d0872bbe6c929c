import hashlib
import re
from urllib.parse import quote

import pytest

from tests.support.packages import CONTENT, ID, TITLE, bag, mets_xml, retrieved, uof, verdict, wrapped, write

METS = mets_xml().decode()
ATLAS = hashlib.sha1(CONTENT["content/atlas.pdf"]).hexdigest()
MAP = "content/maps/Köln 1.tif"


def with_mets(text):
    return write("sip.tar", {"mets.xml": text if isinstance(text, bytes) else text.encode(), **CONTENT})


SAME = {
    "a byte order mark": METS.encode("utf-8-sig"),
    "utf-16": METS.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-32": METS.replace("UTF-8", "UTF-32").encode("utf-32"),
    "latin-1": METS.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "windows-1252": METS.replace("UTF-8", "windows-1252").encode("cp1252"),
    "no declaration": METS.partition("\n")[2],
    "a blank line first": "\r\n" + METS.replace("\n", "\r\n"),
    "upper-case digests": re.sub("[0-9a-f]{40}", lambda found: found[0].upper(), METS),
    "sha1": METS.replace("SHA-1", "sha1"),
    "md5": mets_xml(algorithm="MD5"),
    "sha-512": mets_xml(algorithm="SHA-512"),
    "three slashes": METS.replace("file://", "file:///"),
    "a dot": METS.replace("file://", "file://./"),
    "no scheme": METS.replace("file://", ""),
    "no content/": METS.replace("file://content/", ""),
    "percent-encoded": METS.replace(MAP, quote(MAP)),
    "form-encoded": METS.replace(MAP, quote(MAP, safe=" ").replace(" ", "+")),
    "decomposed": METS.replace("Köln", "Ko\u0308ln"),
    "a prefix": re.sub(r"<(/?)(?=[a-zA-Z]+[ >/])", r"<\1m:", METS).replace("xmlns=", "xmlns:m="),
    "values on their own lines": re.sub(r">(urn:nbn[^<]*|3)<", r">\n  \1\n<", METS),
    "an internal entity": METS.replace("<mets ", f'<!DOCTYPE mets [<!ENTITY id "{ID}">]><mets ').replace(
        f">{ID}<", ">&id;<"
    ),
    "a comment in a value": METS.replace(ID, "urn:nbn:<!-- from the catalogue -->de:test-1"),
}


@pytest.mark.parametrize("how", SAME)
def test_mets_as_people_write_it_gives_the_same_result(archive, how):
    assert archive.deposit(with_mets(SAME[how])).identifier == ID
    assert [package.description["title"] for _, package in archive.search(ID)] == [[TITLE]]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('SIZE="3000"', 'SIZE="3001"', [("size", "content/atlas.pdf")]),
        ('SIZE="0"', 'SIZE=""', [("size", "content/empty")]),
        ('SIZE="0"', 'SIZE=" "', [("size", "content/empty")]),
        (ATLAS, "0" * 40, [("checksum", "content/atlas.pdf"), ("xor", "mets.xml")]),
        (f'SHA-1" CHECKSUM="{ATLAS}', f'TIGER" CHECKSUM="{ATLAS}', [("no-checksum", "content/atlas.pdf")]),
        ('checksums">', 'checksums">1', [("xor", "mets.xml")]),
        ("Files>3<", "Files>4<", [("file-count", "mets.xml")]),
        ("atlas.pdf", "../../atlas.pdf", [("missing", "../atlas.pdf"), ("unlisted", "content/atlas.pdf")]),
        (ID, "", [("identifier", "mets.xml")]),
        (ID, "x" * 256, [("identifier", "")]),
        ("</mets>", "", [("bad-xml", "mets.xml")]),
        ("www.loc.gov/METS/", "example.org/", [("bad-mets", "mets.xml")]),
        ("<dc:title>", "<a>" * 300 + "</a>" * 300 + "<dc:title>", [("limit", "mets.xml")]),
        ("<mets ", '<!DOCTYPE mets [<!ENTITY x SYSTEM "outside.txt">]><mets ', [("xml-entity", "mets.xml")]),
        (
            "<mets ",
            '<!DOCTYPE mets [<!ENTITY % x SYSTEM "outside.dtd">%x;]><mets ',
            [("xml-entity", "mets.xml")],
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_fault_in_mets_has_its_own_finding(archive, old, new, expected):
    assert old in METS
    assert verdict(archive, with_mets(METS.replace(old, new))) == expected


def test_entities_that_multiply_are_refused(archive):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    text = METS.replace("<mets ", f'<!DOCTYPE mets [<!ENTITY e0 "x">{entities}]><mets ').replace(
        TITLE, "&e12;"
    )
    assert verdict(archive, with_mets(text)) == [("bad-xml", "mets.xml")]


def test_xml_past_its_size_limit_is_refused(open_archive):
    assert verdict(open_archive("[deposit]\nmax_xml_bytes = 1000"), with_mets(METS)) == [
        ("limit", "mets.xml")
    ]


def test_all_faults_are_reported_at_once_with_what_was_expected_and_found(archive):
    files = uof() | {"content/atlas.pdf": b"other", "content/extra": b""}
    del files[MAP]
    verdict(archive, write("sip.zip", files))
    assert {
        (finding.code, finding.path.decode(), finding.expected, finding.found)
        for finding in archive.findings(1)
        if finding.path
    } == {
        ("size", "content/atlas.pdf", "3000", "5"),
        ("checksum", "content/atlas.pdf", ATLAS, hashlib.sha1(b"other").hexdigest()),
        ("missing", MAP, "a file", "none"),
        ("unlisted", "content/extra", "a file element", "none"),
    }


def test_a_name_is_taken_literally_before_it_is_decoded(archive):
    files = uof({"content/a%20b": b"1", "content/a b": b"2", "content/a+b": b"3"})
    assert verdict(archive, write("sip.tar", files)) == []


def test_the_identifier_is_that_of_the_section_that_the_file_group_points_to(archive):
    other = (
        re.search(r'<techMD ID="O">.*?</techMD>', METS, re.DOTALL)[0]
        .replace('"O"', '"Old"')
        .replace(ID, "old")
    )
    assert archive.deposit(with_mets(METS.replace("<amdSec>", f"<amdSec>{other}"))).identifier == ID


def test_an_id_that_contradicts_mets_is_refused(archive):
    assert verdict(archive, with_mets(METS), "urn:other") == [("identifier", "")]


def without(files, name):
    return {path: data for path, data in files.items() if path != name}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (CONTENT, ("missing", "mets.xml")),
        (wrapped(CONTENT | {"mets.xml.txt": METS.encode()}, "sip"), ("missing", "mets.xml")),
        (uof() | {"mets.xml": b"not xml"}, ("bad-xml", "mets.xml")),
        (without(bag({"a": b"1"}), "bagit.txt"), ("missing", "bagit.txt")),
        (without(bag({"a": b"1"}), "manifest-sha256.txt"), ("missing", "manifest-*.txt")),
        (wrapped(bag({"a": b"1"}), "bag") | {"letter.txt": b"x"}, ("unlisted", "letter.txt")),
    ],
)
def test_a_broken_package_is_never_taken_as_plain_files(archive, files, expected):
    assert verdict(archive, write("sip.zip", files), ID) == [expected]


@pytest.mark.parametrize("version", ["0.93", "0.94", "0.95", "0.96", "0.97", "1.0"])
def test_every_version_of_bagit(archive, version):
    assert archive.deposit(write("bag.zip", bag({"a": b"1"}, version))).identifier == "bag-1"


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("Icon\r", "Icon%0D"),
        ("a\nb", "a%0Ab"),
        ("100%", "100%25"),
        ("a", "a  "),
        ("a ", "a "),
        ("file%0A1", "file%0A1"),
        ("Th\udce9se", "Th\udce9se"),
    ],
)
def test_awkward_names_in_a_bag(archive, name, listed):
    files = without(bag({listed: b"1"}), f"data/{listed}") | {f"data/{name}": b"1"}
    archive.deposit(write("bag.tar", files))
    assert retrieved(archive, "bag-1") == files


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"bag-info.txt": b"Payload-Oxum: 2.1\n"}, ("oxum", "bag-info.txt")),
        ({"bag-info.txt": "Label: x\n".encode("utf-16")}, ("bad-tag-file", "bag-info.txt")),
        ({"manifest-md5.txt": b""}, ("unlisted", "data/a")),
        ({"tagmanifest-md5.txt": b"00 ../../outside\n"}, ("bad-tag-file", "tagmanifest-md5.txt")),
        ({"tagmanifest-md5.txt": b"0" * 2**17}, ("limit", "tagmanifest-md5.txt")),
        (
            {"bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: zip\n"},
            ("bad-declaration", "bagit.txt"),
        ),
    ],
)
def test_faults_in_a_bag(archive, change, expected):
    assert verdict(archive, write("bag.zip", bag({"a": b"1"}) | change)) == [expected]


def test_what_fetch_txt_lists_is_not_fetched(archive):
    files = without(bag({"a": b"1", "far": b"2"}), "data/far") | {
        "fetch.txt": b"http://127.0.0.1:9/far 1 data/far\n"
    }
    assert verdict(archive, write("bag.zip", files)) == [("missing", "data/far")]


def test_litter_that_a_bag_does_not_list_is_left_out_so_that_its_dip_is_valid(archive):
    files = bag({"a": b"1"}, info="Payload-Oxum: 1.1\n")
    assert archive.deposit(write("theses.tar.gz", files | {"data/.DS_Store": b"x"})).identifier == "theses"
    assert retrieved(archive, "theses") == files


def test_plain_files_need_an_id_and_keep_everything(archive):
    files = wrapped({"a.txt": b"1", ".DS_Store": b"2", "data/b": b"3"}, "letters")
    assert verdict(archive, write("plain.zip", files)) == [("identifier", "")]
    archive.deposit("plain.zip", ID)
    assert retrieved(archive) == files
    assert verdict(archive, write("nothing.zip", {}), ID) == [("empty", "")]


def test_a_folder_around_plain_files_is_data_unless_it_has_the_containers_name(archive):
    files = {"scan.tif": b"x"}
    archive.deposit(write("box.zip", wrapped(files, "1901")), "box")
    assert archive.deposit(write("box.zip", wrapped(files, "1902")), "box").outcome == "stored"
    assert retrieved(archive, "box") == wrapped(files, "1902")
    archive.deposit(write("1903.zip", wrapped(files, "1903")), "years")
    assert archive.deposit(write("1904.zip", wrapped(files, "1904")), "years").outcome == "stored"


def test_bags_side_by_side_are_not_taken_unchecked(archive):
    bags = wrapped(bag({"a": b"1"}), "first") | wrapped(bag({"b": b"2"}), "second")
    assert verdict(archive, write("two.zip", bags), "both") == [
        ("several-packages", "first"),
        ("several-packages", "second"),
    ]
