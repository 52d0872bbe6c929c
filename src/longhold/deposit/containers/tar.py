"""Unpack tar files, either plain or compressed with gzip, bzip2, xz or Zstandard."""

import io
import re
import tarfile
import zlib
from functools import partial

from longhold.deposit.containers.decompress import BY_MAGIC
from longhold.deposit.containers.intake import BoundedReader, Intake, cut_short, damaged, reading
from longhold.deposit.findings import PackageError
from longhold.deposit.unopened import kind_by_content
from longhold.fs.reading import CHUNK_SIZE
from longhold.util.names import as_bytes

_BLOCK = tarfile.BLOCKSIZE
# Matches a header of type 0 with octal numbers and no name prefix.
_ORDINARY = re.compile(
    rb"(?P<name>.{100})(?P<mode>[0-7]{7})\0.{16}(?P<size>[0-7]{11})\0(?P<mtime>[0-7]{11})\0"
    rb"(?P<sum>[0-7]{6})\0 0.{188}\0.{166}",
    re.DOTALL,
)
_NOT_SELF_CONTAINED = {b"D": "an incremental backup", b"M": "a later volume of a split tar file"}
_MAX_HEADER = 16 * 2**20
_MAX_PADDING = 64 * 2**20


def unpack(intake: Intake, file: io.RawIOBase, start: bytes) -> str:
    """`start` has the first bytes of `file`."""
    ending, decompress = next((how for magic, how in BY_MAGIC.items() if start.startswith(magic)), ("", None))
    kind = f"tar.{ending}" if decompress else "tar"
    with reading(kind), BoundedReader(decompress(file) if decompress else file, _MAX_HEADER) as stream:
        try:
            tar = tarfile.TarFile(fileobj=stream, encoding="utf-8")
        except tarfile.ReadError as error:
            if kind_by_content(start) == "tar":
                raise cut_short(kind, error) if _ends_early(error) else damaged(kind, error) from error
            raise _not_a_tar(ending, error) from error
        while member := _next_member(kind, tar):
            _add_member(intake, tar, member, is_plain=not decompress)
            if not tar.pax_headers:
                tar.offset = _add_ordinary_files(intake, stream, tar.offset, is_plain=not decompress)
        _check_end(kind, tar, stream)
    return kind


def _not_a_tar(ending: str, error: tarfile.ReadError) -> PackageError:
    why = (
        f"the file is compressed as a .{ending} file, but its content is not a tar file. It may be a single "
        "compressed file, or have been compressed twice. Unpack it, and deposit the result"
        if ending
        else "the file is not a tar, zip or 7z file, although its name ends like one. The file may be "
        "damaged or wrongly named, or be a later part of a split file"
    )
    return PackageError("bad-container", None, why, "a tar, zip or 7z file", error)


def _next_member(kind: str, tar: tarfile.TarFile) -> tarfile.TarInfo | None:
    tar.members.clear()  # type: ignore[attr-defined]  # Otherwise it keeps all in memory.
    try:
        return tar.next()
    except tarfile.ReadError as error:
        if _ends_early(error):
            raise cut_short(kind, error) from error
        raise


def _ends_early(error: tarfile.ReadError) -> bool:
    return str(error).startswith(("unexpected end", "truncated", "empty"))


def _add_ordinary_files(intake: Intake, stream: io.BufferedReader, offset: int, is_plain: bool) -> int:
    """Add regular files that have one plain header each, faster than `tarfile`. Return the end offset."""
    while True:
        stream.seek(offset)
        header = stream.peek(_BLOCK)[:_BLOCK]
        if not (fields := _ORDINARY.fullmatch(header)):
            return offset
        name = fields["name"].partition(b"\0")[0]
        # With a start of 0, the low half of ADLER32 is the sum of the bytes. ASCII keeps it below the
        # modulus.
        total = zlib.adler32(header[:148] + b" " * 8 + header[156:], 0) & 0xFFFF
        if not header.isascii() or total != int(fields["sum"], 8) or name.endswith(b"/"):
            return offset
        size, metadata = int(fields["size"], 8), (int(fields["mode"], 8), int(fields["mtime"], 8))
        if is_plain:
            intake.in_place(name, size, *metadata, offset + _BLOCK)
        else:
            stream.seek(offset + _BLOCK)
            intake.file(
                name,
                size,
                *metadata,
                (stream.read(min(CHUNK_SIZE, size - at)) for at in range(0, size, CHUNK_SIZE)),
            )
        offset += _BLOCK + size + -size % _BLOCK


def _add_member(intake: Intake, tar: tarfile.TarFile, member: tarfile.TarInfo, is_plain: bool) -> None:
    name, metadata = as_bytes(member.name), (member.mode, int(member.mtime))
    if member.size < 0:
        raise ValueError("a negative size")
    if member.isdir():
        intake.directory(name, *metadata)
    elif member.type == b"V":  # The label that `tar --label` writes is not a file.
        pass
    elif member.type in _NOT_SELF_CONTAINED:
        why = (
            f"the tar file is {_NOT_SELF_CONTAINED[member.type]}, so it may not have all of its files. "
            "Unpack it with GNU tar, and deposit the resulting folder"
        )
        raise PackageError("bad-container", None, why, "an ordinary tar file", name)
    elif member.islnk():
        intake.hard_link(name, as_bytes(member.linkname))
    elif not member.isreg():
        intake.refuse(name, "a symbolic link" if member.issym() else "a device or FIFO")
    elif is_plain and not member.issparse():
        intake.in_place(name, member.size, *metadata, member.offset_data)
    else:
        content = tar.extractfile(member)
        assert content
        intake.file(
            name, member.size, *metadata, iter(partial(content.read, min(member.size, CHUNK_SIZE)), b"")
        )


def _check_end(kind: str, tar: tarfile.TarFile, stream: io.BufferedReader) -> None:
    """Raise unless the tar really ends here. `tarfile` treats a truncated or damaged header as the end."""
    if stream.tell() != tar.offset + _BLOCK:
        raise cut_short(kind, "no end-of-archive mark")
    stream.seek(tar.offset)
    while chunk := stream.read(CHUNK_SIZE):
        if chunk.count(0) != len(chunk) or stream.tell() > tar.offset + _MAX_PADDING:
            raise damaged(kind, f"a bad header, or more data, after byte {tar.offset:,}")
