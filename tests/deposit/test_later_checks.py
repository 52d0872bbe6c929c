"""Identify and scan files that are already stored, and report on some holdings."""

import pytest

from longhold.errors import JobFailed, NotFound, UsageError
from longhold.util.format_names import formats_meant
from tests.support import promises, trees
from tests.support.clamd import MARKER
from tests.support.faults import packs_in
from tests.support.format_samples import picture, saved
from tests.support.packages import write


def test_files_that_were_put_get_their_formats_and_findings(archive, longhold, tmp_path):
    png = saved(picture(), "PNG")
    folder = trees.build(tmp_path / "scans", {"good.png": png, "cut.png": png[:-40], "a.txt": b"words"})
    archive.put(folder, tags={"box": "1"})
    (folder / "cut.png").unlink()
    archive.put(folder, snapshot=True)
    archive.put(trees.build(tmp_path / "other", {"b.dat": b"1"}))
    assert list(archive.find("*", formats="png")) == []
    lines = longhold("identify", "--tag", "box:1").out.splitlines()
    assert "cut.png" in lines[0]
    assert "in version 1, and not in the newest" in lines[0]
    assert lines[1].startswith("Checked 3 files")
    assert "fmt/11 (Portable Network Graphics 1.0)" in longhold("find", "--format", "PNG").out
    assert [match.entry.path for match in archive.find("*", formats="x-fmt/111")] == [bytes(folder / "a.txt")]
    with pytest.raises(UsageError, match="neither a PRONOM id"):
        list(archive.find("*", formats="nonesuch"))
    outcomes = [(event.type, event.outcome) for event in archive.events("scans")]
    assert outcomes[-2:] == [("format identification", "success"), ("validation", "warning")]
    (failure,) = (event for event in archive.events("scans") if event.outcome == "failure")
    assert "cut.png (version 1): the file is damaged" in failure.detail
    counted = [(one.format, one.name, one.files) for one in archive.report(tags={"box": "1"}).formats]
    assert counted == [
        (".png", None, 1),
        ("fmt/11", "Portable Network Graphics 1.0", 1),
        ("x-fmt/111", "Plain Text File", 1),
    ]
    assert archive.put(folder).tally.packs == 0
    promises.check_sound(archive)
    promises.check_store_is_enough(archive)


def test_a_later_scan_names_infected_files_and_clears_the_report(
    open_archive, clamd, longhold, tree, tmp_path, home
):
    archive = open_archive()
    archive.put(tree)
    archive.deposit(write("sip", {"a.txt": b"a"}), "asset")
    archive.put(trees.build(tmp_path / "bad", {"virus": MARKER, "fine": b"1"}))
    with pytest.raises(JobFailed, match="no virus scanner"):
        archive.scan("tree")
    archive = open_archive(clamd.start())
    result = longhold("scan", "--all", code=1).out
    assert "bad/virus: the virus scanner reports" in result
    assert result.count("found no virus") == 2
    unscanned = archive.report().unscanned
    assert (unscanned.aips, unscanned.files_put) == (0, 2)
    assert list(archive.events("bad"))[-1].outcome == "infected"
    promises.check_store_is_enough(archive)
    for pack in packs_in(home / "store"):
        pack.unlink()
    job = archive.scan("asset")
    assert [finding.code for finding in archive.findings(job.id)] == ["damaged"]
    assert list(archive.events("asset"))[-1].outcome == "not scanned"


def test_a_virus_stays_in_the_report_until_it_is_gone_and_a_purge_erases_its_name(
    open_archive, clamd, tmp_path, home
):
    archive = open_archive(clamd.start() + "\n[deletion]\ngrace_days = 0\n")
    archive.put(trees.build(tmp_path / "mail", {"zzattachment": MARKER, "fine": b"1"}))

    def state():
        report = archive.report()
        return any("infected" in concern for concern in report.concerns), report.unscanned.files_put

    archive.scan("mail")
    assert state() == (True, 2)
    assert "zzattachment (version 1)" in list(archive.events("mail"))[-2].detail
    archive.delete("mail", ["zzattachment"])
    archive.scan("mail")
    assert state() == (False, 0)
    archive.undelete("mail")
    assert state()[1] == 2
    promises.check_store_is_enough(archive)
    archive.delete("mail", ["zzattachment"])
    archive.purge()
    assert not [path for path in home.rglob("*") if path.is_file() and b"zzattachment" in path.read_bytes()]


@pytest.mark.parametrize("extension", ["docx", "xlsx", "pptx", "odt", "ods", "mp3", "mp4", "txt"])
def test_a_common_extension_names_a_format(extension):
    known = {"docx": "fmt/412", "xlsx": "fmt/214", "pptx": "fmt/215", "odt": "fmt/291", "ods": "fmt/295"}
    known |= {"mp3": "fmt/134", "mp4": "fmt/199", "txt": "x-fmt/111"}
    assert known[extension] in formats_meant(extension)


def test_a_report_covers_only_the_chosen_holdings(archive, longhold, tree, tmp_path, home):
    archive.put(trees.build(tmp_path / "lost", {"a": b"1"}))
    for pack in packs_in(home / "store"):
        pack.unlink()
    archive.put(tree, tags={"box": "1"})
    archive.verify(repair=True)
    whole, lost, sound = archive.report(), archive.report("lost"), archive.report(tags={"box": "1"})
    assert [one.lost_files for one in (whole, lost, sound)] == [1, 1, 0]
    assert (sound.holdings, sound.incidents, sound.stores[0].damaged) == (1, [], 0)
    assert lost.size + sound.size == whole.size
    assert lost.unscanned.files_put + sound.unscanned.files_put == whole.unscanned.files_put
    assert "report for 'lost'" in longhold("report", "lost", code=1).out
    with pytest.raises(NotFound):
        archive.report(tags={"box": "2"})
