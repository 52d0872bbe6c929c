"""Identify and check the formats of the files in a package, and refuse unknown file types."""

from collections.abc import Callable, Collection
from functools import partial

from longhold.config.settings import Settings
from longhold.deposit.sip import Sip
from longhold.file_formats.examiner import Examiner, FileToExamine, Summary
from longhold.model import Event


class FormatIdentifier:
    def __init__(self) -> None:
        self._examiner = Examiner()

    def identify(self, sip: Sip, settings: Settings) -> list[Event]:
        """Record each file's PRONOM id and its findings, and return the preservation events."""
        summary, keep_alive = Summary(), partial(sip.advance, 0, 0)
        files = (
            FileToExamine(file.path, file.size, partial(sip.chunks, file)) for file in sip.inventory.files()
        )
        for file, puid, findings in self._examiner.examine(files, settings, sip.folder, keep_alive, summary):
            if puid:
                sip.inventory.set_format(file.path, puid)
            for finding in findings:
                record = sip.findings.fail if finding.code in settings.formats.refuse else sip.findings.warn
                record(finding.code, finding.path, finding.reason, finding.expected, finding.found)
        return summary.events()

    def close(self) -> None:
        self._examiner.close()


def refuse_unknown_types(sip: Sip, is_content: Callable[[bytes], bool], known: Collection[str]) -> None:
    """Refuse content whose declared format and PRONOM id are both unknown to the archive.

    The declared media type counts only for a file that has no PRONOM id.
    """
    for file, listed in sip.inventory.with_manifest_entries():
        if not file.is_directory and file.source != "aip" and is_content(file.path):
            declared = (
                type_id
                for entry in listed
                for type_id in (entry.format, None if file.format else entry.media_type)
            )
            types = list(dict.fromkeys(filter(None, (*declared, file.format))))
            if not any(type_id in known for type_id in types):
                why = (
                    "the file's type is not one of the file types that this archive accepts. Convert the "
                    "file, or ask an administrator to add its type (`longhold types add TYPE`)"
                )
                sip.findings.fail(
                    "unknown-type",
                    file.path,
                    why,
                    "a known file type",
                    ", ".join(types) or "no type",
                )
