from contextlib import closing
from typing import NamedTuple

import msgspec
import pytest

from longhold.config.settings import Settings
from longhold.file_formats.examiner import Examiner, Summary
from tests.support.format_samples import to_examine


class Results(NamedTuple):
    puids: dict
    findings: list
    events: list

    @property
    def codes(self):
        """Return the codes of the findings, by the name of each file that has any."""
        codes = {}
        for finding in self.findings:
            codes.setdefault(finding.path.decode(), []).append(finding.code)
        return codes


@pytest.fixture(scope="module")
def examiner():
    with closing(Examiner()) as examiner:
        yield examiner


@pytest.fixture
def examine(examiner, tmp_path):
    def examine(files, keep_alive=lambda: None, **formats):
        settings, summary = msgspec.convert({"formats": formats}, Settings), Summary()
        (folder := tmp_path / "work").mkdir(exist_ok=True)
        results = list(examiner.examine(to_examine(files), settings, folder, keep_alive, summary))
        findings = [finding for result in results for finding in result.findings]
        assert not any(folder.iterdir())
        assert str(folder) not in repr(findings)
        return Results({r.file.path.decode(): r.puid for r in results}, findings, summary.events())

    return examine
