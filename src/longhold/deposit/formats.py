"""The PRONOM id of each file, and whether its type is one that the archive knows."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from multiprocessing.connection import wait

from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.errors import TryAgain
from longhold.util.names import count

_COMMAND = (sys.executable, "-P", "-m", "longhold.deposit.siegfried")
_BATCH_FILES = 500
_BATCH_SIZE = 64 * 2**20
_PATIENCE_SECONDS = 3600
_KEPT_SECONDS = 60  # It holds 100 MB.
_ENDING = re.compile(rb"\.[A-Za-z0-9_+-]{1,20}\Z")


class Identifier:
    """Keeps siegfried's process from one package to the next, as it is slow to start; but not for long."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._turn = threading.RLock()
        self._farewell: threading.Timer | None = None

    def identify(self, sip: Sip) -> str:
        """Put each file's id into the inventory, and say what was used."""
        version, known, unknown = "siegfried", 0, 0
        for batch in _batches(sip):
            # siegfried reads only files with names, and also goes by their endings.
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
        return f"{version}: {count(known, 'file')} identified, {unknown:,} not"

    def _ask(self, sip: Sip, paths: list[str]) -> tuple[str, list[str]]:
        with self._turn:
            if self._farewell:
                self._farewell.cancel()
            try:
                if self._process is None or self._process.poll() is not None:
                    self.close()
                    self._process = subprocess.Popen(
                        _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                    )
                assert self._process.stdin
                assert self._process.stdout
                print(json.dumps(paths), file=self._process.stdin, flush=True)
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not wait([self._process.stdout.fileno()], 0.2):
                    sip.advance(0, 0)
                    if time.monotonic() > deadline:
                        raise TimeoutError
                version, ids = json.loads(self._process.stdout.readline())
            except BaseException as error:
                self.close()  # Its next answer would be to this question.
                if isinstance(error, OSError | ValueError):
                    raise TryAgain(
                        "format identification broke off; deposit.identify = false turns it off"
                    ) from error
                raise
            self._farewell = threading.Timer(_KEPT_SECONDS, self.close)
            self._farewell.daemon = True
            self._farewell.start()
            return version, ids

    def close(self) -> None:
        with self._turn:
            if self._farewell:
                self._farewell.cancel()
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
    """By the declared format id or the PRONOM id. The media type counts only where there is no PRONOM id."""
    for file, claims in sip.inventory.with_claims():
        if not file.is_directory and file.source != "aip" and is_content(file.path):
            declared = (
                one for claim in claims for one in (claim.format, None if file.format else claim.media_type)
            )
            types = list(dict.fromkeys(filter(None, (*declared, file.format))))
            if not any(one in known for one in types):
                why = "its type is not known to this archive"
                sip.findings.fail(
                    "unknown-type",
                    file.path,
                    why,
                    "one that `longhold types ls` lists",
                    ", ".join(types) or "no type",
                )
