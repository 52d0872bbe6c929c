"""Run a deposit's checks on a package without an archive, and build zip files byte by byte."""

import os
import struct
import tempfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from longhold.config.deposit import DepositSettings
from longhold.deposit import containers, uploads
from longhold.deposit.findings import Findings
from longhold.deposit.fixity import check_fixity
from longhold.deposit.profiles import find_root
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Schemas, XmlReader
from longhold.errors import Refused
from longhold.model.deposits import DepositOptions

DOS, UNIX = 0, 3


class Checked(NamedTuple):
    findings: list
    files: dict
    times: dict
    checked: int

    def codes(self, severity):
        chosen = (finding for finding in self.findings if finding.severity == severity)
        return sorted((finding.code, os.fsdecode(finding.path or b"")) for finding in chosen)

    def refusal(self):
        (failure,) = (finding for finding in self.findings if finding.severity == "failed")
        return f"{failure.code}: {failure.reason}"


def check(package, site_encoding=None, **options):
    """Check a zip, tar or 7z file. This takes a fraction of the time of a deposit."""
    found, files, times, checked = [], {}, {}, 0
    findings, name = Findings(found.extend), os.fsencode(Path(package).name)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as closer:
        sip = Sip(Path(folder), findings, lambda *_: None, closer, DepositOptions(**options))
        with suppress(Refused), findings.catching_errors():
            path, settings = (
                os.fsencode(Path(package).absolute()),
                DepositSettings(zip_encoding=site_encoding),
            )
            containers.unpack(sip, path, name, containers.open_container(sip, path), settings, None, True)
            findings.refuse_if_failed()
            profile = find_root(sip, uploads.stem_of(name))
            profile.inspect(Inspection(sip, XmlReader(sip, Schemas([]), 2**20), lambda _: None, False))
            checked = check_fixity(sip)[0]
            for file in sip.inventory.files():
                files[os.fsdecode(file.path)] = sip.read(file, 0, file.size)
                times[os.fsdecode(file.path)] = file.mtime
        findings.flush()
    return Checked(found, files, times, checked)


def field(kind, content):
    return struct.pack("<HH", kind, len(content)) + content


def raw_zip(files, system=DOS, flags=0, extra=b"", year=2020, method=0, compress=bytes, zip64_parts=None):
    """Write a.zip with the given bytes as its names, and return its path."""
    body = index = b""
    for name, content in files.items():
        data, date = compress(content), (year - 1980) << 9 | 0x21
        sizes = zlib.crc32(content), len(data), len(content), len(name), len(extra)
        common = struct.pack("<5H3I2H", 20, flags, method, 0, date, *sizes)
        index += b"PK\1\2" + bytes([20, system]) + common + struct.pack("<10xI", len(body)) + name + extra
        body += b"PK\3\4" + common + name + extra + data
    totals = len(files), len(files), len(index), len(body)
    end = b"PK\5\6" + struct.pack("<4x2H2I2x", *totals)
    if zip64_parts is not None:
        locator = b"PK\6\7" + struct.pack("<IQI", 0, len(body + index), zip64_parts)
        end = (
            b"PK\6\6"
            + struct.pack("<Q2H8x4Q", 44, 45, 45, *totals)
            + locator
            + b"PK\5\6"
            + b"\xff" * 16
            + bytes(2)
        )
    Path("a.zip").write_bytes(body + index + end)
    return Path("a.zip")
