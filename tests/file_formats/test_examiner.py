"""The findings about identification, the events, and the limits of the child processes."""

import gzip
import subprocess
import sys
from importlib.metadata import version

import psutil
import pytest
from PIL import Image

from longhold.errors import TryAgain
from tests.support.format_samples import DOCX, endless_tiff, picture, saved, zipped
from tests.support.trees import noise

PNG = saved(picture(), "PNG")


def children(module):
    return [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and f"longhold.file_formats.{module}" in child.cmdline()
    ]


def killer_of(module, times):
    """Return a `keep_alive` that ends this test's own child process."""
    killed = set()

    def keep_alive():
        for child in children(module):
            if len(killed) < times:
                killed.add(child.pid)
                child.kill()

    return keep_alive


def test_doubtful_files_are_reported(examine):
    results = examine(
        {
            "empty.tif": b"",
            "png.jpg": PNG,
            "png.txt": PNG,
            "page.pdf": b"<html><body>Please sign in</body></html>",
            "text.xls": b"a\tb\n",
            "packed.csv": gzip.compress(b"a,b\n"),
            "noise.csv": noise(999),
            "noise": noise(999),
        }
    )
    mismatched = ("png.jpg", "png.txt", "page.pdf", "text.xls", "packed.csv")
    assert results.codes == {
        "empty.tif": ["empty-file"],
        **{name: ["extension-mismatch"] for name in mismatched},
        "noise.csv": ["weak-identification"],
        "noise": ["unidentified-format"],
    }
    assert results.findings[1].expected == "the format of a .jpg file"
    assert results.findings[1].found == "Portable Network Graphics (fmt/11)"
    assert len({finding.reason for finding in results.findings}) == 4
    assert [event.outcome for event in results.events] == ["warning", "warning"]


def test_ordinary_files_have_no_findings(examine):
    text = "name,place\nZoë,Köln\n"
    endings = ("txt", "csv", "tsv", "md", "py", "c", "go", "sh", "tex", "json", "log", "html", "dat")
    files = {f"a.{ending}": text.encode() for ending in endings} | {
        "README": text.encode(),
        "excel.csv": text.encode("cp1252"),
        "notepad.txt": text.encode("utf-16"),
        "coloured.out": b"\x1b[1mdone\x1b[0m\n",
        "page.php": b"<html><body><?php echo 1 ?></body></html>",
        "a.csproj": b'<?xml version="1.0"?><Project/>',
        "a.whl": zipped({"a.py": ""}),
        "a.tgz": gzip.compress(b"a"),
        "scan": PNG,
        "scan.001": PNG,
        "SCAN.PNG": PNG,
        "._scan.jpg": b"\0\5\x16\7\0\2\0\0Mac OS X        \0\2",
        "package/__init__.py": b"",
        "folder/.gitkeep": b"",
    }
    results = examine(files)
    assert results.findings == []
    assert {event.outcome for event in results.events} == {"success"}


def test_a_lock_file_of_word_is_not_a_damaged_document(examine):
    assert examine({"a/~$report.docx": b"\4user".ljust(162, b"\0")}).codes == {
        "a/~$report.docx": ["unidentified-format"]
    }


def test_the_events_name_the_tools_and_count_the_results(examine):
    files = {"a.png": PNG, "b.png": PNG[:999], "c.csv": b"a,b\n", "d.tif": b""}
    identification, validation = examine(files).events
    assert identification.detail.startswith("identified the format of 2 of 4 files with siegfried 1.")
    assert identification.detail.endswith("; 1 only by extension or as plain text")
    assert (validation.type, validation.outcome) == ("validation", "warning")
    tool = f"Pillow {version('pillow')}"
    assert validation.detail == f"tried to open 2 of 4 files with {tool}: 1 opened, 1 empty, 1 damaged"


def test_checks_can_be_turned_off(examine):
    files = {"a.jpg": PNG, "b.docx": zipped(DOCX | {"word/document.xml": "<"}), "c.xml": b"<", "d": b""}
    results = examine(files, check=False)
    assert results.puids["a.jpg"] == "fmt/11"
    assert results.findings == []
    assert [event.type for event in results.events] == ["format identification"]
    assert set(examine(files, open=["xml"]).codes) == {"a.jpg", "c.xml", "d"}


def test_a_check_that_takes_too_long_is_ended(examine):
    (finding,) = examine({"a.tif": endless_tiff()}, timeout_seconds=0.3).findings
    assert (finding.code, "took too long" in finding.reason) == ("format-not-checked", True)
    assert children("checks") == []


def test_a_lack_of_memory_is_not_damage(examine):
    image = Image.new("L", (12_000, 12_000))
    files = {
        "a.png": saved(Image.new("1", (20_000, 15_000)), "PNG"),
        "a.jpg": saved(image, "JPEG", progressive=True),
        "a.tif": saved(image, "TIFF", compression="packbits", strip_size=2**30),
    }
    results = examine(files | {"small.png": PNG}, memory_bytes=2**28)
    assert results.codes == {name: ["format-not-checked"] for name in files}
    assert all("too much memory" in finding.reason for finding in results.findings)
    assert results.events[1].outcome == "warning"


def test_a_crash_of_the_check_affects_only_one_file(examiner, examine):
    examiner.close()
    results = examine({"a.tif": endless_tiff(), "b.png": PNG, "c.png": PNG[:99]}, killer_of("checks", 1))
    assert results.codes == {"a.tif": ["format-not-checked"], "c.png": ["damaged-file"]}
    assert "stopped unexpectedly" in results.findings[0].reason


def test_a_file_on_which_siegfried_stops_does_not_block_the_others(examiner, examine):
    examiner.close()
    results = examine({"a.png": PNG, "b.png": PNG}, killer_of("siegfried", 1))
    assert results.puids == {"a.png": "fmt/11", "b.png": "fmt/11"}
    examiner.close()
    assert examine({"a.png": PNG}, killer_of("siegfried", 1)).codes == {"a.png": ["format-not-checked"]}
    examiner.close()
    with pytest.raises(TryAgain, match="siegfried"):
        examine({"a.png": PNG}, killer_of("siegfried", 99))


def test_a_cancelled_job_leaves_no_check_running(examiner, examine):
    def keep_alive():
        if children("checks"):
            raise InterruptedError

    examiner.close()
    with pytest.raises(InterruptedError):
        examine({"a.tif": endless_tiff()}, keep_alive)
    assert children("checks") == []


def test_libraries_are_loaded_only_when_a_file_needs_them(examiner, examine):
    examiner.close()
    examine({"a.txt": b"words"})
    assert children("checks") == []
    examine({"a.xml": b"<a/>"})
    loaded = " ".join(region.path for region in children("checks")[0].memory_maps())
    assert ("lxml" in loaded, "PIL" in loaded, "pikepdf" in loaded) == (True, False, False)
    code = "import sys, longhold.deposit.ingest; sys.exit(bool({'PIL', 'pikepdf'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
