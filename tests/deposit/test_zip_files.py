import os
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

from longhold.errors import JobFailed
from longhold.format.zip_fields import new_member
from tests.support.commands import need
from tests.support.packages import bag, retrieved, wrapped, write
from tests.support.unpacking import UNIX, check, field, raw_zip

WHEN = 1_593_604_801
NAMES = [("cp850", "Smørrebrød.txt"), ("cp866", "отчёт.txt"), ("cp932", "表/表紙ソ"), ("gbk", "档案.txt")]


def encoded(files, encoding):
    return {name.replace("/", "\\").encode(encoding): data for name, data in files.items()}


@pytest.mark.parametrize(("encoding", "name"), NAMES)
def test_names_in_a_code_page_are_refused_until_the_code_page_is_given(encoding, name):
    package = raw_zip(encoded({name: b"x"}, encoding))
    refusal = check(package).refusal()
    assert refusal.startswith("zip-encoding")
    assert "(`--zip-encoding NAME`)" in refusal
    assert f"{name.split('/')[0]}' in {encoding}" in refusal.replace("\\\\表紙ソ", "")
    assert check(package, zip_encoding=encoding).files == {name: b"x"}
    assert check(package, site_encoding=encoding).files == {name: b"x"}


def test_the_option_reaches_the_stored_names(archive):
    package = raw_zip(encoded({"отчёт.txt": b"x"}, "cp866"))
    with pytest.raises(JobFailed, match="local code page"):
        archive.deposit(package, "report")
    archive.deposit(package, "report", zip_encoding="cp866")
    assert retrieved(archive, "report") == {"отчёт.txt": b"x"}


def test_an_encoding_that_cannot_decode_a_name_is_named():
    refusal = check(raw_zip({b"caf\x82": b"x"}), zip_encoding="cp932").refusal()
    assert "cannot be read in the zip encoding cp932" in refusal


def test_a_manifest_can_confirm_the_standard_code_page_but_no_other():
    assert check(raw_zip(encoded(bag({"Köln": b"x"}), "cp437"))).findings == []
    for files in (bag({"Smør": b"x"}), wrapped(bag({"a": b"x"}), "Smør"), bag({"a": b"x"}) | {"Smør": b""}):
        assert check(raw_zip(encoded(files, "cp850"))).refusal().startswith("zip-encoding")


def test_unflagged_utf8_from_a_mac_is_never_read_in_a_code_page():
    result = check(raw_zip({"Ko\u0308ln".encode(): b"x"}, UNIX), zip_encoding="cp850")
    assert (result.files, result.findings) == ({"Ko\u0308ln": b"x"}, [])


def test_names_from_windows_that_are_valid_utf8_are_reported_and_the_option_overrules_them():
    package = raw_zip({"目录".encode("gbk"): b"x"})
    result = check(package, site_encoding="cp850")
    assert (list(result.files), result.codes("note")) == (["Ŀ¼"], [("zip-encoding", "")])
    assert list(check(package, zip_encoding="gbk").files) == ["目录"]


@pytest.mark.parametrize("written", [b"K\x94ln", b"K_ln"])
def test_a_unicode_path_field_gives_the_name(written):
    extra = field(0x7075, struct.pack("<BI", 1, zlib.crc32(written)) + "Köln".encode())
    assert list(check(raw_zip({written: b"x"}, extra=extra)).files) == ["Köln"]
    assert list(check(raw_zip({b"renamed": b"x"}, extra=extra)).files) == ["renamed"]


def test_a_name_that_is_wrongly_flagged_as_utf8():
    assert "marks this name as UTF-8" in check(raw_zip({b"K\x94ln": b"x"}, flags=0x800)).refusal()


def test_zips_from_dropbox_and_onedrive():
    assert check(raw_zip({b"/": b"", b"a": b"x"})).files == {"a": b"x"}
    assert check(raw_zip({b"a": b"x"}, zip64_parts=0)).files == {"a": b"x"}


def test_zstandard_in_a_zip():
    files = {b"a": b"text " * 999, b"empty": b""}
    result = check(raw_zip(files, method=93, compress=zstandard.compress))
    assert result.files == {"a": b"text " * 999, "empty": b""}
    assert (
        "damaged"
        in check(raw_zip(files, method=93, compress=lambda d: zstandard.compress(d.upper()))).refusal()
    )


def test_a_zip_that_is_cut_after_a_zip_inside_it_is_not_read_as_the_inner_zip():
    inner = write("letter.zip", {"word/document.xml": b"<a/>"}).read_bytes()
    whole = raw_zip({b"letter.docx": inner, b"z": bytes(500)}).read_bytes()
    Path("a.zip").write_bytes(whole[:-400])
    assert "cut short" in check("a.zip").refusal()


@pytest.mark.parametrize(
    ("extra", "year", "expected"),
    [
        (field(0x5455, struct.pack("<Bi", 3, WHEN)), 2020, WHEN),
        (field(0x5455, struct.pack("<Bi", 1, -86_400)), 1980, -86_400),
        (field(0x5455, struct.pack("<BI", 1, 2**31 + 1)), 2038, 2**31 + 1),
        (field(0x5855, struct.pack("<ii", 5, WHEN)), 2020, WHEN),
        (field(10, bytes(4) + field(1, struct.pack("<3Q", 132_380_784_019_999_999, 0, 0))), 2020, WHEN),
        (field(10, bytes(4) + field(1, bytes(24))) + field(0x5455, struct.pack("<Bi", 1, 7)), 1980, 7),
    ],
)
def test_exact_times_are_read(extra, year, expected):
    assert check(raw_zip({b"a": b"x"}, extra=extra, year=year)).times == {"a": expected}


def test_times_of_any_age_survive_a_deposit_and_a_download_package(archive):
    need("7z")
    times = {
        "1901": -(2**31) + 1,
        "1969": -1,
        "1975": 2 * 10**8,
        "2020": WHEN,
        "2040": 2**31 + 10**8,
        "2200": 7 * 10**9,
    }
    with zipfile.ZipFile("times.zip", "w") as made:
        for name, mtime in times.items():
            made.writestr(new_member(name, mtime), b"x")
    archive.deposit("times.zip", "times")
    archive.retrieve("times", target="dip.zip")
    assert check("dip.zip").times == times
    subprocess.run(["7z", "x", "-oout", "dip.zip"], check=True, env=os.environ | {"TZ": "EST5"})
    assert {name: Path("out", name).stat().st_mtime for name in times} == times
