import gzip
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import need
from tests.support.packages import bag, tar_of, wrapped, write
from tests.support.trees import noise
from tests.support.unpacking import check

APPLE_DOUBLE = b"\x00\x05\x16\x07" + bytes(60)
FILES = bag({"setup.exe": b"MZ" + b"\xe8\0\0\0\0" * 999, "empty": b"", "noise": noise(150_000)})


def make(command):
    need("7z", "zip", "zstd")
    write("box", FILES)
    subprocess.run(command, shell=True, check=True)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.tar.zst", "tar c box | zstd --long=28 > a.tar.zst"),
        ("a.tzst", "tar c box | split -b 99k --filter zstd > a.tzst"),
        ("a.tar", "tar cf a.tar --label 'Tape 1' box"),
        ("a.tar.7z", "tar cf a.tar box; 7z a a.tar.7z a.tar"),
        ("a.tar.7z", "tar c box | 7z a -si a.tar.7z"),
        ("a.tar.zip", "tar c box | zip a.tar.zip -"),
        ("a.zip", "tar czf b.tgz box; mkdir __MACOSX; touch __MACOSX/._b.tgz; zip -r a.zip b.tgz __MACOSX"),
        *(
            ("a.7z", f"7z a a.7z box {how}")
            for how in ("-mf=BCJ2", "-m0=LZMA -mf=BCJ", "-m0=BZip2 -mf=Delta:2")
        ),
        *(("a.zip", f"7z a a.zip box -mm={how}") for how in ("BZip2", "LZMA", "LZMA:eos=off", "PPMd")),
    ],
)
def test_a_sound_container_is_opened_and_a_damaged_one_is_not(name, command):
    make(command)
    result = check(name)
    assert (result.codes("failed"), result.files) == ([], FILES)
    whole = bytearray(Path(name).read_bytes())
    Path(name).write_bytes(whole[: len(whole) // 2])
    assert "cut short" in check(name).refusal()
    whole[len(whole) // 2] ^= 4
    Path(name).write_bytes(whole)
    assert check(name).refusal().startswith(("bad-container", "checksum"))


@pytest.mark.parametrize(("name", "option", "method"), [("a.7z", "-mf=", "BCJ2"), ("a.zip", "-mm=", "PPMd")])
def test_without_the_7zip_program_the_method_is_named(monkeypatch, name, option, method):
    make(f"7z a {name} box {option}{method}")
    monkeypatch.setenv("PATH", "")
    refusal = check(name).refusal()
    assert f"{method}, which is not supported" in refusal
    assert "damaged" not in refusal


def test_a_tar_inside_a_zip_is_stored_from_the_right_place(archive):
    write("box.tar.zip", {"box.tar": tar_of(wrapped({"a": b"first", "b": b"second"}, "box"))})
    archive.deposit("box.tar.zip", "box")
    archive.retrieve("box", target="dip.tar")
    assert check("dip.tar").files == {"box/a": b"first", "box/b": b"second"}


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("a.zip", "zip -r0 -s 64k a.zip box", "last of 3 parts of a split zip"),
        ("b.zip", "zip -r0 -s 64k a.zip box; mv a.z01 b.zip", "first part of a split zip"),
        ("a.7z", "7z a -v64k a.7z box; mv a.7z.001 a.7z", "first volume of a split 7z"),
        ("a.tar", "tar cf a.tar -g snapshot box", "incremental backup"),
        ("a.tar", "tar c --format pax box | head -c 1100 > a.tar", "cut short"),
        ("b.zip", "zip -r a.zip box; cat /bin/true a.zip > b.zip", "self-extracting"),
    ],
)
def test_a_refusal_names_how_the_container_was_made(name, command, cause):
    make(command)
    assert cause in check(name).refusal()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html><title>Sign in</title>", "web page"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "error or sign-in page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"Rar!\x1a\x07\x01\0" + bytes(99), "RAR format"),
        (bytes(20_000), "zeros"),
        (gzip.compress(b"a,b\n" * 999, mtime=0), "its content is not a tar file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_what_the_file_really_is(content, cause):
    Path("a.zip").write_bytes(content)
    assert cause in check("a.zip").refusal()


def test_a_tar_from_bsdtar_on_a_mac():
    with tarfile.open("a.tar", "w", format=tarfile.PAX_FORMAT) as made:
        for name, data in (
            {"._box": APPLE_DOUBLE, "box/data/._noise": APPLE_DOUBLE} | wrapped(FILES, "box")
        ).items():
            member = made.gettarinfo(write("scratch", {"file": data}) / "file", name)
            member.pax_headers = {"SCHILY.xattr.com.apple.provenance": os.fsdecode(b"\x01\0\0\xff")}
            with open("scratch/file", "rb") as content:
                made.addfile(member, content)
    result = check("a.tar")
    assert (result.codes("failed"), result.files) == ([], FILES)


def test_containers_among_the_files_are_reported_and_documents_are_not():
    zipped = write("inner.zip", {"a": b"x"}).read_bytes()
    containers = {
        "a.ZIP": zipped,
        "b/c.rar": b"x",
        "d.iso": b"x",
        "e.7z.001": b"x",
        "f.csv.gz": b"x",
        "g": zipped,
    }
    others = {"letter.docx": zipped, "book.epub": zipped, "._a.ZIP": APPLE_DOUBLE, "README": b"text"}
    assert check(write("a.tar", containers | others)).codes("note") == [
        ("not-opened", name) for name in containers
    ]
    assert check(write("a.tar", bag({"a.zip": zipped}))).codes("note") == [("not-opened", "data/a.zip")]


@pytest.mark.parametrize(("name", "is_reported"), [("a.rar", True), ("a.bin", True), ("a.docx", False)])
def test_a_single_file_that_is_a_container_is_reported(name, is_reported):
    Path(name).write_bytes(b"Rar!\x1a\x07\0" if is_reported else b"PK\3\4")
    assert check(name).codes("note") == [("not-opened", name)] * is_reported


def test_many_containers_are_counted():
    findings = check(write("a.tar", {f"{number}.gz": b"x" for number in range(80)})).findings
    assert (len(findings), findings[-1].reason) == (51, "30 more files are archived as unopened containers")
