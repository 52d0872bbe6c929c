"""Identify and check any files whose bytes can be read, whether they are in a package or in the archive."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from longhold.config.formats import FormatSettings
from longhold.config.settings import Settings
from longhold.errors import TryAgain
from longhold.file_formats import identification, validators
from longhold.file_formats.findings import Problem
from longhold.file_formats.identification import Check, Identification
from longhold.file_formats.processes import ChildProcess, Deadline, KeepAlive, NoAnswer, TimeIsUp
from longhold.file_formats.summary import Summary
from longhold.model import Finding
from longhold.util.iterate import by_size

__all__ = ["Examined", "Examiner", "FileToExamine", "Summary"]

_BATCH_FILES = 500
_BATCH_SIZE = 64 * 2**20
_IDENTIFY_SECONDS = 3600


class FileToExamine(NamedTuple):
    path: bytes
    size: int
    chunks: Callable[[], Iterable[bytes]]


class Examined(NamedTuple):
    file: FileToExamine
    puid: str | None
    findings: list[Finding]


class Examiner:
    """Keeps its child processes for a short time after each use, because they are slow to start."""

    def __init__(self) -> None:
        self._siegfried = ChildProcess("longhold.file_formats.siegfried")
        self._opener = ChildProcess("longhold.file_formats.checks")

    def examine(
        self,
        files: Iterable[FileToExamine],
        settings: Settings,
        folder: Path,
        keep_alive: KeepAlive,
        summary: Summary,
    ) -> Iterator[Examined]:
        """Yield the result for each file, in order. `chunks` is called once, and its errors pass through.

        `folder` holds copies of up to 64 MiB of files at a time, or of one larger file.
        """
        run = _Run(self._siegfried, self._opener, settings.formats, keep_alive, summary)
        for batch in by_size(files, lambda file: file.size, _BATCH_SIZE, _BATCH_FILES):
            try:
                with TemporaryDirectory(dir=folder) as copies:
                    results = run.examine(batch, Path(copies).absolute())
            finally:
                self._siegfried.close_when_idle()
                self._opener.close_when_idle()
            yield from results

    def close(self) -> None:
        self._siegfried.close()
        self._opener.close()


class _Run:
    def __init__(
        self,
        siegfried: ChildProcess,
        opener: ChildProcess,
        settings: FormatSettings,
        keep_alive: KeepAlive,
        summary: Summary,
    ) -> None:
        self._siegfried = siegfried
        self._opener = opener
        self._settings = settings
        self._keep_alive = keep_alive
        self._summary = summary
        self._identifier = "siegfried"
        self._validator_versions: dict[str, str] = {}

    def examine(self, batch: list[FileToExamine], folder: Path) -> list[Examined]:
        copies = [_copy(file, folder, number) for number, file in enumerate(batch)]
        return list(map(self._examine_file, batch, copies, self._identify(copies)))

    def _identify(self, copies: list[Path]) -> list[Identification | None]:
        """Return None for a file on which siegfried stops, so that the file does not block the others."""
        try:
            paths = list(map(str, copies))
            self._identifier, matches = self._siegfried.ask(paths, _IDENTIFY_SECONDS, self._keep_alive)
            return [Identification(*match) for match in matches]
        except NoAnswer as error:
            if not copies:
                raise TryAgain(
                    "the program that identifies file formats (siegfried) stopped or did not answer",
                    "If this happens again, an operator can turn format identification off with the "
                    "setting deposit.identify = false.",
                ) from error
        self._identify([])  # If this fails too, no file is the cause.
        return [None] if len(copies) == 1 else [self._identify([copy])[0] for copy in copies]

    def _examine_file(self, file: FileToExamine, copy: Path, answer: Identification | None) -> Examined:
        match = answer or Identification()
        doubt, problems = None, list[Problem | None]()
        if self._settings.check and file.size:
            doubt, problems = self._check(copy, match)
        elif self._settings.check and not identification.is_meant_to_be_empty(file.path):
            doubt = Problem("empty")
        doubt = Problem("identifier-crash") if answer is None else doubt
        self._summary.add_file(self._identifier, match, doubt)
        findings = [problem.finding(file.path) for problem in (doubt, *problems) if problem]
        return Examined(file, match.puid, findings)

    def _check(self, copy: Path, match: Identification) -> tuple[Problem | None, list[Problem | None]]:
        """Return the doubt about the file's format, and the result of each check."""
        with copy.open("rb", buffering=0) as stream:
            head = stream.read(identification.HEAD_SIZE)
        extension, problems = copy.suffix[1:], []
        doubt = identification.doubt_about(match, extension, head)
        check = identification.check_for(match, extension, head)
        if check and check.name in self._settings.open:
            problems.append(problem := self._open(copy, check))
            # The check says more about a file without a signature than the lack of the signature does.
            if not match.is_by_signature and problem and problem.cause == "damaged":
                doubt = None
        for name, validator in self._settings.validators.items():
            if match.puid in validator.puids:
                problems.append(self._validate(copy, name, validator))
        return doubt, problems

    def _open(self, copy: Path, check: Check) -> Problem | None:
        seconds = self._settings.timeout_seconds
        request = check.name, str(copy), seconds, self._settings.memory_bytes
        try:
            cause, words, tools = self._opener.ask(request, seconds, self._keep_alive)
        except NoAnswer as error:
            cause, words, tools = "time" if isinstance(error, TimeIsUp) else "crash", None, []
        if cause in ("memory", "crash"):
            self._opener.close()  # A library may be left in a bad state.
        problem = Problem(cause, check.expected, words) if cause else None
        self._summary.add_opened(tools, problem)
        return problem

    def _validate(self, copy: Path, name: str, validator: validators.AnyValidator) -> Problem | None:
        if name not in self._validator_versions:
            self._validator_versions[name] = validators.version_of(validator, copy.parent, self._deadline())
        problem = validators.validate(name, validator, copy, self._deadline())
        self._summary.add_validated(name, self._validator_versions[name], problem)
        return problem

    def _deadline(self) -> Deadline:
        return Deadline(self._settings.timeout_seconds, self._keep_alive)


def _copy(file: FileToExamine, folder: Path, number: int) -> Path:
    """The tools read only named files. Of the file's own name, they get nothing but the extension."""
    extension = identification.extension_of(file.path)
    copy = folder / (f"{number}.{extension}" if extension else str(number))
    with copy.open("wb") as stream:
        stream.writelines(file.chunks())
    return copy
