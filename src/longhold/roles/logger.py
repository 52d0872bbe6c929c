"""The `logger` role, which collects every worker's log from the broker into rotating files."""

import logging
import threading
from pathlib import Path

from msgspec.structs import replace

from longhold.app.application import App
from longhold.app.log_routing import LogFiles, Sink, central_log_files
from longhold.broker.messaging import Consumer, Logged, Message
from longhold.config.routing import QUEUES
from longhold.errors import BrokerUnavailable
from longhold.roles.base import Role

_IDLE_SECONDS = 0.2

log = logging.getLogger(__name__)


class LoggerRole(Role):
    """A file that is named after a role or its queue gets that role's lines. The other files get the rest."""

    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("logger", app, stop)
        settings, self._files = app.settings, LogFiles()
        by_stem = {stem: role for role in QUEUES for stem in (role, settings.queue_of(role))}
        by_stem |= {"scheduler": "scheduler", "purger": "purger"}
        paths: dict[str, list[str]] = {}
        for path in (all_paths := central_log_files(settings, app.home)):
            paths.setdefault(by_stem.get(Path(path).stem, ""), []).append(path)
        paths.setdefault("", all_paths[:1])
        options = settings.logging_of("logger")
        self._sinks = {
            role: Sink(replace(options, files=files), self._files, None) for role, files in paths.items()
        }
        self._consumer = Consumer(settings, "logger")

    def poll(self) -> float:
        try:
            self._consumer.take(_IDLE_SECONDS, self._write)
        except BrokerUnavailable as outage:
            log.warning("%s; trying again", outage)
        return self._consumer.link.seconds_to_next_try

    def run_due(self) -> None:
        while not self.stop.is_set() and self._consumer.take(0, self._write):
            pass

    def close(self) -> None:
        self._consumer.link.close()
        self._files.close()

    def _write(self, message: Message) -> None:
        if isinstance(message, Logged):
            self._sinks.get(message.line.role, self._sinks[""]).write(message.line)
