import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clamd import MARKER
from tests.support.packages import ID, uof, verdict, write
from tests.support.trees import noise
from tests.support.waiting import wait_for

MIB = 2**20


def zipped(data, depth=1):
    for _ in range(depth):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("inner", data)
        data = stream.getvalue()
    return data


def marked_as_encrypted(data):
    content = bytearray(data)
    for flags in (6, content.rindex(b"PK\x01\x02") + 8):
        content[flags] |= 1
    return bytes(content)


def scan_of(archive):
    return next(event.outcome for event in next(archive.packages(ID)).events if event.type == "virus check")


@pytest.mark.parametrize("tcp", [False, True], ids=["socket", "tcp"])
def test_a_clean_package_passes_and_a_marked_file_in_a_nested_zip_is_caught(open_archive, clamd, tcp):
    archive = open_archive(clamd.start(tcp))
    hidden = zipped(b"text " * 100 + MARKER, depth=3)
    assert MARKER not in hidden
    assert verdict(archive, write("bad.zip", uof({"content/a.zip": hidden})), check=False) == [
        ("infected", "content/a.zip")
    ]
    assert (archive.ticket(1).scan, list(archive.holdings())) == ("infected", [])
    assert "Own.Marker" in next(archive.findings(1)).found
    assert archive.deposit(write("good.zip", uof())).scan == scan_of(archive) == "clean"


UNSCANNED = {
    "over our own limit": ({}, "max_bytes = 100_000", noise(100_001)),
    "over StreamMaxLength": ({"StreamMaxLength": "1M"}, "", noise(5 * MIB)),
    "over MaxFileSize": ({"MaxFileSize": "1M"}, "", noise(2 * MIB) + MARKER),
    "over MaxRecursion": ({"MaxRecursion": 3}, "", zipped(b"text " * 100 + MARKER, depth=6)),
    "a zip member over MaxFileSize": (
        {"MaxFileSize": "1M"},
        f"max_bytes = {MIB}",
        zipped(bytes(2 * MIB) + MARKER),
    ),
    "an encrypted zip": ({}, "", marked_as_encrypted(zipped(b"text"))),
    "one that clamd reports": ({"AlertEncrypted": "yes"}, "", zipped(marked_as_encrypted(zipped(b"text")))),
    "a 7z, which clamd might not report": ({}, "", b"7z\xbc\xaf\x27\x1c" + noise(100)),
    "a clamd that hides its limits": (
        {"MaxFileSize": "1M", "AlertExceedsMax": "no"},
        "",
        noise(2 * MIB) + MARKER,
    ),
}


@pytest.mark.parametrize("why", UNSCANNED)
def test_not_scanned_is_never_clean_and_a_setting_decides(open_archive, longhold, clamd, why):
    options, setting, data = UNSCANNED[why]
    settings, sip = clamd.start(**options) + setting, write("sip.tar", uof({"content/big": data}))
    refusing = open_archive(f'{settings}\nnot_scanned = "refuse"')
    assert [code for code, _ in verdict(refusing, sip)] == ["not-scanned"]
    archive = open_archive(settings)
    assert "NOT fully scanned for viruses" in longhold("deposit", sip, code=3).out
    assert (archive.ticket(2).job.state, archive.ticket(2).scan, scan_of(archive)) == (
        "done",
        "not-scanned",
        "not scanned",
    )


def test_no_scanner_is_not_scanned_too(open_archive):
    sip = write("sip.zip", uof())
    assert verdict(open_archive('[scan]\nnot_scanned = "refuse"'), sip) == [("not-scanned", "")]
    archive = open_archive("")
    assert (archive.deposit(sip).scan, scan_of(archive)) == ("not-scanned", "not scanned")


def test_a_scanner_that_is_down_holds_the_ticket_until_it_is_back(open_archive, clamd):
    archive = open_archive(clamd.settings)
    with ThreadPoolExecutor() as pool:
        deposit = pool.submit(archive.deposit, write("sip.zip", uof()))
        try:
            assert "virus scanner" in wait_for(
                lambda: next((job.waiting_for for job in archive.jobs()), None)
            )
        finally:
            clamd.start()
        assert deposit.result().scan == "clean"
    assert [step.name for step in archive.steps(1)].count("unpack") == 1
