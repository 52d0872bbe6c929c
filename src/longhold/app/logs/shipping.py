"""Send log lines to the logger role, without ever holding up the thread that logs."""

import logging
import threading
from collections import deque

from longhold.broker.messages import Logged
from longhold.broker.publisher import Publisher
from longhold.config.routing import log_key
from longhold.config.settings import Settings
from longhold.errors import LongholdError
from longhold.model import LogLine

# Kept while the broker is down. Beyond that, the oldest go.
_MAX_LINES = 10_000
_SECONDS = 0.2


class Shipper:
    def __init__(self, settings: Settings) -> None:
        self._publisher = Publisher(settings)
        self._root = settings.broker.routing_root
        self._lines: deque[LogLine] = deque(maxlen=_MAX_LINES)
        self._unsent: list[LogLine] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="longhold-logs", daemon=True)
        self._thread.start()

    def ship(self, line: LogLine) -> None:
        self._lines.append(line)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._publisher.close()

    def _keep_sending(self) -> None:
        while not self._stop.wait(_SECONDS):
            self._send()
        self._send()

    def _send(self) -> None:
        while self._unsent or self._lines:
            self._unsent = self._unsent or [self._lines.popleft() for _ in range(len(self._lines))]
            try:
                self._publisher.publish(
                    (log_key(self._root, logging.getLevelName(line.levelno).lower()), Logged(line))
                    for line in self._unsent
                )
            except LongholdError:
                return
            self._unsent = []
