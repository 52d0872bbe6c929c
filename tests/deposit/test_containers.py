import gzip
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support import trees
from tests.support.commands import need
from tests.support.packages import ID, bag, retrieved, tar_of, uof, verdict, wrapped, write

APPLE_DOUBLE = b"\x00\x05\x16\x07" + bytes(60)
MAKERS = {
    "a.tar": "tar cf ../a.tar *",
    "dot.tgz": "tar czf ../dot.tgz .",
    "a.tar.bz2": "tar cjf ../a.tar.bz2 --format=pax *",
    "wrapped.tar.xz": "cd ..; tar cJf wrapped.tar.xz sip",
    "twice-wrapped.tar": "tar cf ../twice-wrapped.tar --transform 's,^,home/me/,' *",
    "v7.tar": "tar cf ../v7.tar --format=v7 *",
    "misnamed.zip": "tar cf ../misnamed.zip *",
    "A.ZIP": "zip -qr ../a.zip . && mv ../a.zip ../A.ZIP",
    "zip64.zip": "zip -qr -fz ../zip64.zip .",
    "streamed.zip": "zip -qr - . | cat > ../streamed.zip",
    "no-folders.zip": "cd ..; zip -qrD no-folders.zip sip",
    "deflate64.zip": "7z a -mm=Deflate64 ../deflate64.zip .",
    "a.7z": "7z a ../a.7z .",
    "wrapped.7z": "cd ..; 7z a -ms=off wrapped.7z sip",
    "sip": "true",
}
PROGRAMS = {"zip -": "zip", "7z a": "7z", "tar cj": "bzip2", "tar cJ": "xz"}
FILES = uof(
    {
        "content/text.txt": b"all work and no play " * 200_000,
        "content/maps/Köln 1.tif": trees.noise(70_000),
        "content/empty": b"",
        "content/z": b"last",
    }
)


def make(command, files=FILES):
    need(*(program for word, program in PROGRAMS.items() if word in command))
    subprocess.run(
        command, shell=True, cwd=write("sip", files), check=True, env=os.environ | {"LC_ALL": "C.UTF-8"}
    )


@pytest.mark.parametrize("name", MAKERS)
def test_every_container_from_the_usual_tools_gives_the_same_package(archive, name):
    make(MAKERS[name])
    if name == "deflate64.zip":
        with zipfile.ZipFile(name) as made:
            assert made.getinfo("content/text.txt").compress_type == 9
    before = trees.describe(name)
    assert verdict(archive, name, severity="note", check=False) == []
    assert retrieved(archive) == FILES
    assert trees.describe(name) == before


def test_a_zip_from_finder(archive):
    litter = {"sip/.DS_Store": b"x", "sip/content/.DS_Store": b"x", "__MACOSX/sip/._mets.xml": APPLE_DOUBLE}
    write("finder.zip", wrapped(FILES, "sip") | litter)
    notes = verdict(archive, "finder.zip", severity="note", check=False)
    assert notes == [("litter", ".DS_Store"), ("litter", "__MACOSX"), ("litter", "content/.DS_Store")]
    assert retrieved(archive) == FILES


def test_a_tar_from_a_mac(archive):
    write("mac.tar.gz", {"._sip": APPLE_DOUBLE, "sip/._mets.xml": APPLE_DOUBLE} | wrapped(FILES, "sip"))
    archive.deposit("mac.tar.gz")
    assert retrieved(archive) == FILES


def test_a_file_that_is_only_named_like_litter_is_not_dropped(archive):
    assert verdict(archive, write("a.tar", FILES | {"content/._real": b"data"})) == [
        ("unlisted", "content/._real")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_from_windows_with_backslashes_and_names_that_are_not_flagged(archive, encoding):
    files, name = uof({"content/Köln": b"x"}), "content\\Köln".encode(encoding)
    placeholder = "#" * len(name)
    with zipfile.ZipFile("windows.zip", "w") as made:
        for path, data in (
            ("mets.xml", files["mets.xml"]),
            (placeholder, b"x"),
            ("content\\Thumbs.db", b"x"),
        ):
            member = zipfile.ZipInfo(path)
            member.create_system = 0
            made.writestr(member, data)
    Path("windows.zip").write_bytes(Path("windows.zip").read_bytes().replace(placeholder.encode(), name))
    archive.deposit("windows.zip")
    assert retrieved(archive) == files


def test_a_sparse_member(archive):
    files = uof({"content/disk.img": bytes(2**21) + b"end"})
    make("fallocate --dig-holes content/disk.img && tar cSf ../sparse.tar *", files)
    assert Path("sparse.tar").stat().st_size < 2**20
    archive.deposit("sparse.tar")
    assert retrieved(archive) == files


def test_every_member_that_breaks_a_rule_is_named_and_nothing_is_written(archive, home, tmp_path):
    names = {
        f"{tmp_path}/absolute": b"x",
        "../up": b"x",
        "a/../../up": b"x",
        "C:\\x": b"x",
        "./mets.xml": b"x",
    }
    more = [
        ("soft", tarfile.SYMTYPE),
        ("null", tarfile.CHRTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ]
    Path("bad.tar").write_bytes(
        tar_of(uof() | names | {"content/empty/under": b"", "n" * 1021: b""}, more=more)
    )
    assert verdict(archive, "bad.tar") == [
        ("absolute", f"{tmp_path}/absolute"),
        ("absolute", "C:\\x"),
        ("climbs-out", "../up"),
        ("climbs-out", "a/../../up"),
        ("duplicate", "content/empty"),
        ("duplicate", "mets.xml"),
        ("limit", "n" * 1020),
        ("link", "soft"),
        ("special", "null"),
        ("special", "pipe"),
    ]
    assert sorted(os.listdir(tmp_path)) == ["bad.tar", "home"]
    assert os.listdir(home / "work") == ["presence"]


@pytest.mark.parametrize(
    ("name", "command", "code"),
    [
        ("a.zip", "ln -s /etc l; zip -qry ../a.zip .", "link"),
        ("a.7z", "ln -s mets.xml l; 7z a ../a.7z .", "link"),
        ("sip", "ln -s /etc l", "link"),
        ("sip", "mkfifo pipe", "special"),
        ("a.zip", "zip -qr -P secret ../a.zip .", "encrypted"),
        ("a.zip", "7z a -psecret -mem=AES256 ../a.zip .", "encrypted"),
        ("a.7z", "7z a -psecret ../a.7z .", "encrypted"),
        ("a.7z", "7z a -psecret -mhe ../a.7z .", "encrypted"),
        ("a.7z", "7z a ../a.7z .; 7z rn ../a.7z content/z ../z", "climbs-out"),
        ("a.7z", "7z a ../a.7z .; 7z rn ../a.7z content/z mets.xml", "duplicate"),
        ("a.tar", "tar cf - mets.xml > ../a.tar; tar cf - content >> ../a.tar", "bad-container"),
        ("a.tar", "cp mets.xml ../a.tar", "bad-container"),
        ("a.zip", "touch ../a.zip", "bad-container"),
        ("a.rar", "touch ../a.rar", "unknown-ending"),
        ("none.zip", "true", "unreadable"),
    ],
)
def test_containers_that_are_refused(archive, name, command, code):
    make(command)
    assert [found for found, _ in verdict(archive, name)] == [code]


@pytest.mark.parametrize(
    "name", ["a.tar", "dot.tgz", "a.tar.bz2", "wrapped.tar.xz", "A.ZIP", "deflate64.zip", "a.7z"]
)
def test_a_container_that_is_cut_or_has_a_flipped_bit_is_never_taken_as_whole(archive, name):
    make(MAKERS[name])
    whole = Path(name).read_bytes()
    for size in (3, len(whole) // 2, len(whole.rstrip(b"\0")) - 1):
        Path(name).write_bytes(whole[:size])
        assert [code for code, _ in verdict(archive, name)] == ["bad-container"]
    middle = len(whole) // 2
    Path(name).write_bytes(whole[:middle] + bytes([whole[middle] ^ 4]) + whole[middle + 1 :])
    assert verdict(archive, name)[0][0] == ("checksum" if name == "a.tar" else "bad-container")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_tar_that_ends_at_or_in_a_header_is_not_a_shorter_good_one(archive, compress):
    whole = tar_of({"a": b"1", "b": b"2", "c": b"3"})
    for damaged in (whole[:1024], whole[:1100], whole[:1030] + b"X" + whole[1031:]):
        Path("plain.tar").write_bytes(compress(damaged))
        assert verdict(archive, "plain.tar", "id") == [("bad-container", "")]


@pytest.mark.parametrize("setting", ["max_members = 3", "max_bytes = 100_000"])
@pytest.mark.parametrize("name", ["a.tar", "dot.tgz", "A.ZIP", "a.7z", "sip"])
def test_limits(open_archive, name, setting):
    make(MAKERS[name])
    assert verdict(open_archive(f"[deposit]\n{setting}"), name) == [("limit", "")]


@pytest.mark.parametrize(("kind", "size"), [(tarfile.REGTYPE, 2**50), (tarfile.XHDTYPE, 2**32)])
def test_a_header_that_claims_too_much_is_refused_before_anything_is_read(archive, kind, size):
    member = tarfile.TarInfo("huge")
    member.type, member.size = kind, size
    Path("bomb.tgz").write_bytes(gzip.compress(member.tobuf(tarfile.GNU_FORMAT)))
    assert verdict(archive, "bomb.tgz") == [("limit", "")]


def test_a_single_file_needs_an_id_and_is_not_unpacked_even_if_it_is_a_zip(archive):
    letter = write("letter.zip", bag({"a": b"1"})).rename("letter.docx")
    assert archive.deposit(letter, ID).profile == "plain"
    assert retrieved(archive) == {"letter.docx": letter.read_bytes()}


def test_folders_that_are_nested_too_deeply_are_refused(archive):
    for members, found in ((1, []), (10, [("limit", "")])):
        Path("deep.tar").write_bytes(tar_of({f"{top}/{'a/' * 2000}file": b"1" for top in range(members)}))
        assert verdict(archive, "deep.tar", "urn:deep") == found


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_hard_link_of_gnu_tar_becomes_a_file_unless_its_content_is_missing(archive, name):
    folder = write("a", {"one": b"content"})
    os.link(folder / "one", folder / "two")
    subprocess.run(["tar", "caf", name, "./a"], check=True)
    archive.deposit(name, "linked")
    assert retrieved(archive, "linked") == {"a/one": b"content", "a/two": b"content"}
    Path("b.tar").write_bytes(tar_of({"other": b"1"}, more=[("hard", tarfile.LNKTYPE)]))
    assert verdict(archive, "b.tar", "broken") == [("link", "hard")]
