"""Plain files, under an identifier that the depositor gives. Checksum lists among them are checked."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from longhold.deposit import checksum_lists
from longhold.deposit.checksum_lists import Listed
from longhold.deposit.fixity import LENIENT_ADVICE
from longhold.deposit.inventory import ManifestEntry, Member
from longhold.deposit.profiles import other_mets
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.repeated import Repeated
from longhold.deposit.sip import Sip, has_litter_name
from longhold.util.names import as_text, is_unicode, show, split
from longhold.util.spill import Spill
from longhold.util.units import count

# A list in such a folder is about the files around the folder. Archivematica has those in objects/.
_LIST_FOLDER = re.compile(rb"(?:\A|(?<=/))(?:metadata|checksums?|md5|fixity)/\Z", re.IGNORECASE)
_SAMPLE = 100  # The number of lines from which the folder that a list's paths start in is found.
_MAX_WRAPPERS = 32


class Plain:
    name = "plain"
    title = "plain files"
    keeps_wrapper = True
    has_own_identifier = False

    def recognises(self, sip: Sip, root: bytes) -> bool:
        return True

    def inspect(self, inspection: Inspection) -> None:
        sip = inspection.sip
        if not sip.inventory.totals()[0]:
            sip.findings.fail("empty", None, "the package contains no files", "at least one", 0)
        top, checked = _top_folder(sip), 0
        for file in sip.inventory.files():
            if checksum_lists.is_list(sip, file):
                is_main = _LIST_FOLDER.sub(b"", split(file.path)[0]) in (b"", top)
                checked += _record(sip, file, checksum_lists.read(sip, file), must_be_complete=is_main)
            elif other_mets.is_mets(sip, file):
                checked += _record(sip, file, other_mets.read(sip, file), must_be_complete=False)
        if checked:
            _report_unlisted(sip, top)

    def is_content(self, path: bytes) -> bool:
        return True


def _top_folder(sip: Sip) -> bytes:
    """Return the first folder, from the root down, that has more in it than one other folder."""
    top = b""
    for _ in range(_MAX_WRAPPERS):
        names = [name for name in islice(sip.inventory.children(top), 10) if not has_litter_name(name)]
        if len(names) != 1 or not names[0].endswith(b"/"):
            break
        top += names[0]
    return top


def _record(sip: Sip, source: Member, checksums: Iterator[Listed], must_be_complete: bool) -> int:
    """Add the checksums to the inventory, report the listed files that are absent, and count the others."""
    sample, found, unnamed = list(islice(checksums, _SAMPLE)), 0, 0
    start = _start_of_paths(sip, source, sample)
    with Spill() as absent:
        for listed in chain(sample, checksums):
            paths = _paths(listed, *start)
            file = _described_file(sip, source, paths) if len(sample) == 1 else None
            if (file := file or _find(sip, source, paths)) and file.path != source.path:
                found += 1
                entry = ManifestEntry(file.path, source.path, listed.algorithm, listed.digest, from_list=True)
                sip.inventory.add_manifest_entry(entry)
            elif not file and not paths:
                unnamed += 1
            elif not file and not has_litter_name(paths[-1]):
                absent.add(paths[-1])
        _report_absent(sip, source, (path for path, _ in absent.items()), found, must_be_complete)
    if unnamed:
        why = f"the list has {count(unnamed, 'checksum')} without a file's name, which could not be checked"
        sip.findings.warn("list-not-checked", source.path, why)
    return found


def _start_of_paths(sip: Sip, source: Member, sample: list[Listed]) -> tuple[bytes, bytes]:
    """Return the folder that the list's paths lead from, and a prefix to remove from them.

    A list that was made from outside its folder has a prefix such as "C:/Users/me/box/" on every path.
    """
    own = split(source.path)[0]
    around = _LIST_FOLDER.sub(b"", own)
    folders = [own] if around == own else [around + b"objects/", around, own]
    shared = posixpath.commonprefix([listed.paths[-1] for listed in sample if listed.paths]) or b""
    prefixes = [b"", *(shared[: slash.end()] for slash in islice(re.finditer(b"/", shared), _MAX_WRAPPERS))]
    best, most = (folders[0], b""), 0
    for start in ((folder, prefix) for prefix in prefixes for folder in folders):
        if (hits := sum(any(map(sip.file, _paths(listed, *start))) for listed in sample)) > most:
            best, most = start, hits
        if most == len(sample):
            break
    return best


def _paths(listed: Listed, folder: bytes, prefix: bytes) -> list[bytes]:
    return [posixpath.normpath(posixpath.join(folder, path.removeprefix(prefix))) for path in listed.paths]


def _find(sip: Sip, source: Member, paths: list[bytes]) -> Member | None:
    if not paths:
        return None
    if file := sip.find(*paths):
        return file
    if file := sip.inventory.named_like(paths[-1]):
        why = f"{show(source.path)} lists the file as {show(paths[-1])}, which differs only in letter case"
        sip.findings.note("normalised", file.path, why)
    return file


def _described_file(sip: Sip, source: Member, paths: list[bytes]) -> Member | None:
    """Return the file that a list with one checksum is named after, if the list names no other file."""
    stem = checksum_lists.sidecar_stem(source)
    if stem is None or any(map(sip.file, paths)):
        return None
    if (file := sip.file(stem)) or paths:
        return file
    endings = islice(sip.inventory.children(stem + b"."), 10)  # a.md5 may stand for a.tif.
    files = filter(None, (sip.file(stem + b"." + ending) for ending in endings))
    others = [file for file in files if not checksum_lists.is_list(sip, file)]
    return others[0] if len(others) == 1 else None


def _report_absent(
    sip: Sip, source: Member, paths: Iterable[bytes], found: int, must_be_complete: bool
) -> None:
    name = show(source.path)
    if not found:
        if example := next(iter(paths), None):
            why = (
                f"none of the files that this list has checksums for, such as {show(example)}, is in the "
                "package, so no file was checked against the list"
            )
            sip.findings.warn("list-not-checked", source.path, why)
        return
    refuses = must_be_complete and not sip.options.lenient
    summary = f"listed in {name} but not in the package"
    with Repeated(sip.findings.fail if refuses else sip.findings.warn, "missing", summary) as report:
        for path in paths:
            why = f"the file is listed in {name} but is not in the package"
            if not is_unicode(as_text(path)):
                why += f". The name is not written in UTF-8, so save {name} as UTF-8 if the file is there"
            report(path, f"{why}. {LENIENT_ADVICE}" if refuses else why)


def _report_unlisted(sip: Sip, top: bytes) -> None:
    others = (
        file
        for file in sip.inventory.unlisted()
        if not (checksum_lists.is_list(sip, file) or other_mets.is_mets(sip, file) or sip.is_litter(file))
        and not file.path.startswith(top + b"metadata/")
    )
    if first := next(others, None):
        files = count(1 + sum(1 for _ in others), "file")
        why = f"the package's checksum lists do not cover {files}, such as {show(first.path)}"
        sip.findings.note("unlisted", None, why)
