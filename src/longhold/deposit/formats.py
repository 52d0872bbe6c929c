"""Identify each file's PRONOM format, and refuse file types that the archive does not know."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from multiprocessing.connection import wait

from longhold.config.settings import Settings
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.errors import TryAgain
from longhold.model import Event
from longhold.util.clock import now
from longhold.util.units import count

_COMMAND = (sys.executable, "-P", "-m", "longhold.deposit.siegfried")
_BATCH_FILES = 500
_BATCH_SIZE = 64 * 2**20
_TIMEOUT_SECONDS = 3600
_IDLE_SECONDS = 60  # An idle siegfried process uses 100 MB.
_ENDING = re.compile(rb"\.[A-Za-z0-9_+-]{1,20}\Z")


class FormatIdentifier:
    """Identifies formats with siegfried. Its process is slow to start, so it is kept for a short time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.RLock()
        self._idle_timer: threading.Timer | None = None

    def identify(self, sip: Sip, settings: Settings) -> list[Event]:
        """Record each file's PRONOM id in the inventory, and return the preservation events."""
        version, known, unknown = "siegfried", 0, 0
        for batch in _batches(sip):
            # siegfried reads only named files, and also uses their extensions.
            copies = [sip.folder / f"{number}{_ending(file)}" for number, file in enumerate(batch)]
            for file, copy in zip(batch, copies, strict=True):
                with copy.open("wb") as stream:
                    stream.writelines(sip.chunks(file))
            version, ids = self._ask(sip, [str(copy) for copy in copies])
            for file, copy, format_id in zip(batch, copies, ids, strict=True):
                copy.unlink()
                if format_id == "UNKNOWN":
                    unknown += 1
                else:
                    known += 1
                    sip.inventory.set_format(file.path, format_id)
        detail = f"identified the format of {known:,} of {count(known + unknown, 'file')} with {version}"
        return [Event("format identification", now(), "success", detail)]

    def _ask(self, sip: Sip, paths: list[str]) -> tuple[str, list[str]]:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                if self._process is None or self._process.poll() is not None:
                    self.close()
                    self._process = subprocess.Popen(
                        _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                    )
                assert self._process.stdin
                assert self._process.stdout
                print(json.dumps(paths), file=self._process.stdin, flush=True)
                deadline = time.monotonic() + _TIMEOUT_SECONDS
                while not wait([self._process.stdout.fileno()], 0.2):
                    sip.advance(0, 0)
                    if time.monotonic() > deadline:
                        raise TimeoutError
                version, ids = json.loads(self._process.stdout.readline())
            except BaseException as error:
                self.close()  # Otherwise the next request would get the answer to this one.
                if isinstance(error, OSError | ValueError):
                    raise TryAgain(
                        "the program that identifies file formats (siegfried) stopped or did not answer",
                        "If this happens again, an operator can turn format identification off with the "
                        "setting deposit.identify = false.",
                    ) from error
                raise
            self._idle_timer = threading.Timer(_IDLE_SECONDS, self.close)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return version, ids

    def close(self) -> None:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            if self._process:
                self._process.kill()
                self._process.communicate()
                self._process = None


def _ending(file: Member) -> str:
    found = _ENDING.search(file.path)
    return found[0].decode() if found else ""


def _batches(sip: Sip) -> Iterator[list[Member]]:
    batch: list[Member] = []
    size = 0
    for file in sip.inventory.files():
        batch.append(file)
        size += file.size
        if len(batch) >= _BATCH_FILES or size >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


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
