"""Reload the stores and the policy when the settings file changes, while a process runs."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.structs import replace

from longhold.config.load import Source, digests_of, load_configuration
from longhold.config.settings import Settings
from longhold.errors import SettingsError, as_longhold_error
from longhold.util.names import show

T = TypeVar("T")

# A file counts as completely written once it has stayed the same for this long.
_QUIET_SECONDS = 0.1
# A refused change is tried again, as the cause may lie outside the file, such as a disk that is not mounted.
_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class Reloader(Generic[T]):
    """Keeps what was built from the settings, and builds it again when the stores or the policy change.

    `build` raises an error to refuse the new settings. The previous ones then stay in force.
    """

    def __init__(self, source: Source, settings: Settings, built: T, build: Callable[[Settings], T]) -> None:
        self.settings = settings
        self.fault: str | None = None  # Why the present settings file was refused.
        self._source = source
        self._built = built
        self._build = build
        self._seen = self._accepted = source.digests
        self._retry_at = 0.0
        self._reloading = threading.Lock()

    def current(self) -> T:
        is_changed = self._digests() != self._seen
        if (is_changed or self._may_retry()) and self._reloading.acquire(blocking=is_changed):
            try:
                if self._digests() != self._seen or self._may_retry():
                    self._reload()
            finally:
                self._reloading.release()
        return self._built

    def _digests(self) -> dict[str, str]:
        return digests_of(self._source.digests)

    def _may_retry(self) -> bool:
        return self.fault is not None and time.monotonic() >= self._retry_at

    def _reload(self) -> None:
        digests = self._digests()
        try:
            settings = self._read(digests)
            if settings != self.settings:
                self._built, self.settings = self._build(settings), settings
                log.info("this process now uses the changed stores and policy from the settings")
            self._accepted, self.fault = digests, None
        except Exception as error:
            if (fault := str(as_longhold_error(error))) != self.fault:
                log.error(
                    "this process keeps its previous stores and policy, as it cannot use the new ones: %s",
                    fault,
                )
            self.fault, self._retry_at = fault, time.monotonic() + _RETRY_SECONDS
        self._seen = digests

    def _read(self, digests: dict[str, str]) -> Settings:
        source = self._source
        if digests != self._seen:
            time.sleep(_QUIET_SECONDS)
        for path, digest in digests.items():
            # An editor may remove or empty the file before it writes it. That must not select the defaults.
            if self._accepted[path] and not digest:
                raise SettingsError(f"the settings file {show(path)} is missing, empty or unreadable")
        found = load_configuration(Path(source.home), source.config, source.environ, source.flags).settings
        if self._digests() != digests:
            raise SettingsError("the settings file is still being written")
        if found.catalog.url != self.settings.catalog.url:
            raise SettingsError("catalog.url has changed, which takes effect only after a restart")
        return replace(self.settings, stores=found.stores, policy=found.policy)
