"""The findings about formats in a deposit."""

import pytest

from longhold.errors import JobFailed
from tests.support import packages
from tests.support.format_samples import picture, saved

PNG = saved(picture(), "PNG")
FILES = {"good.png": PNG, "cut.png": PNG[:999], "misnamed.jpg": PNG, "empty.tif": b""}


@pytest.fixture(autouse=True)
def identification(monkeypatch):
    monkeypatch.setenv("LONGHOLD_DEPOSIT_IDENTIFY", "true")


def test_a_package_with_flawed_files_is_stored_with_a_warning(open_archive, tmp_path):
    archive = open_archive()
    assert packages.verdict(archive, packages.write(tmp_path / "scans", FILES), "scans", "note", False) == [
        ("damaged-file", "cut.png"),
        ("empty-file", "empty.tif"),
        ("extension-mismatch", "misnamed.jpg"),
    ]
    (event,) = [event for event in next(archive.packages("scans")).events if "Pillow" in event.detail]
    assert (event.type, event.outcome) == ("validation", "warning")


def test_a_setting_refuses_a_package_for_the_chosen_findings(open_archive, tmp_path):
    archive = open_archive('formats.refuse = ["damaged-file"]')
    with pytest.raises(JobFailed, match=r"the package was refused: cut\.png: the file is damaged"):
        archive.deposit(packages.write(tmp_path / "scans", FILES), "scans")
    assert list(archive.holdings()) == []
