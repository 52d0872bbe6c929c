"""Scan a package's files for viruses. A file that was not fully scanned is never reported as clean."""

import zipfile
from collections import Counter

from longhold.config.settings import ScanSettings
from longhold.deposit.clamd import Clamd
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.model import Finding, Scan
from longhold.util.names import count

_MAY_BE_ENCRYPTED = (b"7z\xbc\xaf", b"Rar!")


def scanner_of(settings: ScanSettings) -> Clamd | None:
    return Clamd(settings.clamd, settings.timeout_seconds) if settings.clamd else None


def scan(sip: Sip, settings: ScanSettings) -> tuple[Scan, str]:
    """Return the outcome for the package and a summary. Raise `ScannerDown` if clamd does not answer."""
    scanner = scanner_of(settings)
    if scanner is None:
        _not_scanned(sip, settings, None, "no virus scanner is set up (scan.clamd)")
        return "not-scanned", "no virus scanner is set up"
    version, outcomes = scanner.version(), Counter[Scan]()
    for file in sip.inventory.files():
        outcome, why = _scan_file(sip, scanner, file, settings.max_bytes)
        outcomes[outcome] += 1
        if outcome == "infected":
            sip.findings.fail(
                "infected", file.path, "the virus scanner has found something in it", "clean", why
            )
        elif outcome == "not-scanned":
            _not_scanned(sip, settings, file.path, why)
    if outcomes["clean"] and not scanner.admits_limits():
        why = "clamd calls clean whatever exceeds its limits; set AlertExceedsMax yes in its configuration"
        _not_scanned(sip, settings, None, why)
        outcomes["not-scanned"] += outcomes.pop("clean")
    worst: Scan = (
        "infected" if outcomes["infected"] else "not-scanned" if outcomes["not-scanned"] else "clean"
    )
    parts = (f"{count(number, 'file')} {outcome.replace('-', ' ')}" for outcome, number in outcomes.items())
    return worst, f"{version}: {', '.join(parts)}"


def _scan_file(sip: Sip, scanner: Clamd, file: Member, limit: int) -> tuple[Scan, str]:
    over = f"over {limit:,} bytes (scan.max_bytes)"
    if file.size > limit:
        return "not-scanned", f"it has {over}"
    outcome, why = scanner.scan(sip.chunks(file))
    if outcome != "clean":
        return outcome, why
    start = sip.read(file, 0, 4)
    if start in _MAY_BE_ENCRYPTED and not scanner.admits_encryption():
        return (
            "not-scanned",
            "clamd would not say if it is encrypted; set AlertEncrypted yes in its configuration",
        )
    for member in _zip_members(sip, file) if start == b"PK\x03\x04" else ():
        # clamd truncates such a member at MaxFileSize and says OK, even with AlertExceedsMax.
        if member.file_size > limit:
            return "not-scanned", f"it is a zip with a member of {over}"
        if member.flag_bits & 1:
            return "not-scanned", "it is a zip with an encrypted member"
    return outcome, why


def _zip_members(sip: Sip, file: Member) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(sip.open(file)) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return []


def _not_scanned(sip: Sip, settings: ScanSettings, path: bytes | None, why: str) -> None:
    if settings.not_scanned == "refuse":
        sip.findings.fail("not-scanned", path, f"not scanned, and scan.not_scanned refuses that: {why}")
    else:
        # Without a scanner nobody expects a scan, so the exit code stays 0.
        sip.findings.add(
            Finding("skipped" if settings.clamd else "note", "not-scanned", path, f"not scanned: {why}")
        )
