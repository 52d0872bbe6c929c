"""Validate BagIt bags of versions 0.93 to 1.0 (RFC 8493). Nothing in fetch.txt is fetched."""

import codecs
import io
import posixpath
import re
from collections.abc import Iterator

from longhold.deposit import checksum_lines, fixity
from longhold.deposit.findings import PackageError
from longhold.deposit.inventory import ManifestEntry, Member
from longhold.deposit.profiles.base import MAX_DESCRIPTION, Inspection, has_folder, is_number
from longhold.deposit.profiles.tag_files import read_lines
from longhold.deposit.sip import Sip
from longhold.util.names import as_bytes, show
from longhold.util.units import count

_VERSIONS = ("0.93", "0.94", "0.95", "0.96", "0.97", "1.0")
_DECLARATION = b"bagit.txt"
_INFO_FILES = (b"bag-info.txt", b"package-info.txt")
_MANIFEST = re.compile(rb"(tag)?manifest-(.+)\.txt")
_LINE = re.compile(r"[ \t]*(\S+)[ \t]+(\*?)(.+)")
_ESCAPE = re.compile(rb"%(0[AaDd]|25)")
_OXUM = re.compile(r"([0-9]{1,30})\.([0-9]{1,30})")


class Bag:
    name = "bagit"
    title = "a BagIt bag"
    keeps_wrapper = True
    has_own_identifier = False

    def recognises(self, sip: Sip, root: bytes) -> bool:
        names = [_DECLARATION, b"BagIt.txt", b"Bagit.txt", b"BAGIT.TXT", b"bagit.txt.txt"]
        names += [b"tagmanifest-%s.txt" % name.encode() for name in fixity.ALGORITHMS]
        if has_folder(sip, root + b"data"):
            names += [*_INFO_FILES, *(b"manifest-%s.txt" % name.encode() for name in fixity.ALGORITHMS)]
        return any(sip.file(root + name) for name in names)

    def is_content(self, path: bytes) -> bool:
        return path == b"data" or path.startswith(b"data/")

    def inspect(self, inspection: Inspection) -> None:
        _BagValidator(inspection).run()


class _BagValidator:
    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._sip = inspection.sip
        self._findings = inspection.sip.findings
        self._is_strict = False  # True for BagIt 1.0.
        self._encoding = "utf-8-sig"

    def run(self) -> None:
        sip = self._sip
        with self._findings.catching_errors():
            self._declaration()
        if not has_folder(sip, b"data"):
            self._findings.fail(
                "missing",
                b"data",
                "the bag does not have this folder, which every bag must have",
                "a folder",
                "none",
            )
        manifests = self._manifests()
        for path, manifest, agree in sip.inventory.listed_twice():
            why = f"the file is listed more than once in {show(manifest)}"
            if not agree:
                self._findings.fail(
                    "listed-twice", path, f"{why}, with different checksums", "one line", "several"
                )
            elif self._is_strict:
                self._findings.fail("listed-twice", path, why, "one line", "several")
            else:
                self._findings.note("listed-twice", path, why)
        self._check_complete(manifests)
        for info in filter(None, map(sip.file, _INFO_FILES)):
            with self._findings.catching_errors():
                self._info(info)

    def _declaration(self) -> None:
        file = self._sip.file(_DECLARATION)
        if file is None:
            raise PackageError(
                "missing",
                _DECLARATION,
                "the bag does not have this file, which every bag must have under exactly this name"
                + self._sip.why_missing(_DECLARATION),
                "a file",
                "none",
            )
        text = self._sip.read(file, 0, 4096)
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            why = "the file is written in UTF-16, but BagIt requires UTF-8 here. Save the file as UTF-8"
            raise PackageError("bad-declaration", file.path, why, "UTF-8", "UTF-16")
        if text.startswith(codecs.BOM_UTF8):
            self._findings.fail(
                "bad-declaration",
                file.path,
                "the file begins with a byte order mark (BOM), which BagIt does not allow here. Save the "
                "file as UTF-8 without a BOM",
                "none",
                "a BOM",
            )
        lines = [line.partition(":") for line in text.decode("utf-8-sig", "replace").splitlines()]
        values = {label.strip(): value.strip() for label, _, value in lines}
        version = values.get("BagIt-Version")
        self._is_strict = version == "1.0"
        if version not in _VERSIONS:
            self._findings.fail(
                "bad-declaration",
                file.path,
                "the line BagIt-Version is missing, or names a version that is not supported",
                "0.93 to 0.97, or 1.0",
                version or "none",
            )
        for label, _, _ in lines:
            self._check_label(file, label)
        encoding = values.get("Tag-File-Character-Encoding", "")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except (LookupError, ValueError):
            why = "the line Tag-File-Character-Encoding is missing, or names an unknown encoding"
            raise PackageError(
                "bad-declaration", file.path, why, "an encoding such as UTF-8", encoding or "none"
            ) from None
        if codecs.lookup(encoding).name != "utf-8":
            self._encoding = encoding

    def _check_label(self, file: Member, label: str) -> None:
        if self._is_strict and label.strip() and label != label.rstrip():
            why = "a label in the file has a space before its colon, which BagIt 1.0 does not allow"
            self._findings.fail("bad-tag-file", file.path, why, f"{label.rstrip()}:", f"{label}:")

    def _manifests(self) -> list[bytes]:
        """Read all manifests, and return the names of the payload manifests."""
        found = []
        for named in list(filter(None, map(_MANIFEST.fullmatch, self._sip.inventory.children(b"")))):
            file, algorithm = self._sip.file(named[0]), fixity.algorithm_named(named[2].decode("latin-1"))
            if file and algorithm:
                found += [] if named[1] else [file.path]
                with self._findings.catching_errors():
                    self._manifest(file, algorithm, of_tags=bool(named[1]))
            else:
                self._findings.note(
                    "no-checksum",
                    named[0],
                    "the manifest uses a checksum algorithm that is not supported, so its checksums were "
                    "not checked",
                )
        if not found:
            why = (
                "the bag has no payload manifest with a supported checksum algorithm. Every bag needs a "
                "manifest that lists the files in data/"
            )
            self._findings.fail("missing", b"manifest-*.txt", why, "such as manifest-sha512.txt", "none")
        return found

    def _manifest(self, manifest: Member, algorithm: str, of_tags: bool) -> None:
        quirks, name = set[str](), show(manifest.path)
        for number, line in read_lines(self._sip, manifest, self._encoding):
            if not (parts := _split_line(line, algorithm, quirks)):
                self._findings.fail(
                    "bad-tag-file",
                    manifest.path,
                    f"line {number} of the manifest is not a checksum of the type {algorithm.upper()} "
                    "followed by a path",
                    "a checksum and a path",
                    line,
                )
                continue
            written = as_bytes(parts[1])
            if written.startswith(b"./"):
                quirks.add("the manifest has './' before its paths. The './' is ignored")
            paths = self._spellings(written)
            if paths[0].startswith((b"/", b"../")) or paths[0].startswith(b"data/") == of_tags:
                place = "a tag file" if of_tags else "a path under data/"
                allowed = "files of the bag that are outside data/" if of_tags else "files inside data/"
                self._findings.fail(
                    "bad-tag-file",
                    manifest.path,
                    f"line {number} has a path that is not allowed, because this manifest may list only "
                    f"{allowed}",
                    place,
                    written,
                )
            elif file := self._sip.find(*paths):
                digest = show(as_bytes(parts[0])).lower()
                self._sip.inventory.add_manifest_entry(
                    ManifestEntry(file.path, manifest.path, algorithm, digest)
                )
                if self._sip.is_litter(file):
                    self._findings.note(
                        "litter",
                        file.path,
                        f"macOS or Windows added this file automatically, but it is archived because {name} "
                        "lists it",
                    )
            else:
                why = f"the file is listed in {name} but is not in the bag{self._sip.why_missing(paths[0])}"
                if self._sip.file(b"fetch.txt"):
                    why += ". The archive does not download the files that fetch.txt lists"
                self._findings.fail("missing", paths[0], why, "a file", "none")
        for quirk in sorted(quirks):
            self._findings.note("manifest-style", manifest.path, quirk)

    def _spellings(self, written: bytes) -> list[bytes]:
        """Return the paths that a manifest line may mean. Many tools write % where BagIt 1.0 requires %25."""
        forms = [written]
        if b"%" in written:
            forms.insert(
                0 if self._is_strict else 1, _ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), written)
            )
        if written.startswith(b"data\\"):
            forms.insert(0, written.replace(b"\\", b"/"))
        if written.endswith((b" ", b"\t")):
            forms.append(written.rstrip())
        return [posixpath.normpath(form) for form in forms]

    def _check_complete(self, manifests: list[bytes]) -> None:
        """Check that every file is listed: in each manifest since BagIt 1.0, and in any manifest before."""
        for manifest in manifests if self._is_strict else [None] * bool(manifests):
            for file in self._inspection.unlisted(manifest):
                if file.path.startswith(b"data/"):
                    where = show(manifest) if manifest else "any manifest"
                    why = f"the file is in the bag but is not listed in {where}"
                    self._findings.fail("unlisted", file.path, why, "a line in the manifest", "none")

    def _unfolded_lines(self, file: Member) -> Iterator[tuple[int, str]]:
        """Join each indented line to the line before it, because it continues that line's value."""
        first, parts, length = 0, list[str](), 0
        for number, line in read_lines(self._sip, file, self._encoding):
            if line[0] in " \t" and parts:
                if length <= MAX_DESCRIPTION:  # No more than this is kept of a description.
                    parts.append(line.strip())
                    length += len(parts[-1]) + 1
                continue
            if parts:
                yield first, " ".join(parts)
            first, parts, length = number, [line.rstrip()], 0
        if parts:
            yield first, " ".join(parts)

    def _info(self, file: Member) -> None:
        for number, line in self._unfolded_lines(file):
            label, colon, value = line.partition(":")
            if not colon:
                self._findings.fail(
                    "bad-tag-file",
                    file.path,
                    f"line {number} of the file has no colon between a label and a value",
                    "Label: value",
                    line,
                )
                continue
            self._check_label(file, label)
            label, value = label.strip().lower(), value.strip()
            if label == "payload-oxum":
                self._check_oxum(file, value)
                continue
            if label == "external-identifier":
                self._inspection.identifier = self._inspection.identifier or value or None
            self._inspection.describe(label, value)

    def _check_oxum(self, file: Member, declared: str) -> None:
        files, size = self._sip.inventory.totals(b"data")
        octets, _, streams = declared.partition(".")
        if not (is_number(octets, size) and is_number(streams, files)):
            actual = _contents(files, size)
            if numbers := _OXUM.fullmatch(declared):
                stated = _contents(int(numbers[2]), int(numbers[1]))
                why = (
                    f"the bag declares {stated}, but holds {actual}. This happens when a file is missing, "
                    "added or changed. The line Payload-Oxum has the declared numbers"
                )
            else:
                why = f"the line Payload-Oxum does not have the form BYTES.FILES. The bag holds {actual}"
            self._findings.fail("oxum", file.path, why, declared, f"{size}.{files}")


def _split_line(line: str, algorithm: str, quirks: set[str]) -> tuple[str, str] | None:
    """Return the checksum and the path. Add to `quirks` what BagIt does not provide for."""
    if (bsd := checksum_lines.parse_bsd(line)) and bsd.path:
        quirks.add(
            "the manifest has lines in the BSD style, 'ALGORITHM (path) = checksum'. They are accepted"
        )
        return (bsd.digest, bsd.path) if fixity.algorithm_named(bsd.tag or "") == algorithm else None
    if not (parts := _LINE.fullmatch(line)):
        return None
    if parts[2]:
        quirks.add("the manifest has '*' before its paths, as md5sum writes them. The '*' is ignored")
    if parts[1].startswith("\\"):
        quirks.add("the manifest has lines with backslash escapes, as md5sum writes them. They are accepted")
        return parts[1][1:], checksum_lines.unescape(parts[3])
    return parts[1], parts[3]


def _contents(files: int, size: int) -> str:
    return f"{count(files, 'file')} ({count(size, 'byte')})"
