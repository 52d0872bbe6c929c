"""Send persistent messages, and wait until the broker has confirmed them."""

import threading
from collections.abc import Iterable
from typing import Any

import pika
from pika.adapters.thread_safe_connection import Channel

from longhold.broker.link import TIMEOUT_SECONDS, Link
from longhold.broker.messages import Message, encode
from longhold.config.settings import Settings

_PROPERTIES = pika.BasicProperties(
    content_type="application/json", delivery_mode=pika.DeliveryMode.Persistent, app_id="longhold"
)


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._exchange = settings.broker.exchange
        self._link = Link(settings, self._on_open)
        self._confirms = _Confirms()
        self._lock = threading.Lock()
        self.title = self._link.title

    def publish(self, messages: Iterable[tuple[str, Message]]) -> None:
        """Publish pairs of routing key and message. With no messages, this only checks the connection."""
        with self._lock, self._link.channel() as channel:
            for key, message in messages:
                self._confirms.expect()
                channel.basic_publish(self._exchange, key, encode(message), _PROPERTIES)
            self._confirms.wait(channel)

    def close(self) -> None:
        with self._lock:
            self._link.close()

    def _on_open(self, channel: Channel) -> None:
        self._confirms = _Confirms()
        channel.confirm_delivery(self._confirms.receive)


class _Confirms:
    def __init__(self) -> None:
        self._sent = 0
        self._awaited: set[int] = set()
        self._is_refused = False
        self._changed = threading.Condition()

    def expect(self) -> None:
        with self._changed:
            self._sent += 1
            self._awaited.add(self._sent)

    def receive(self, frame: Any) -> None:
        answer = frame.method
        with self._changed:
            self._is_refused |= isinstance(answer, pika.spec.Basic.Nack)
            if answer.multiple:
                self._awaited = {tag for tag in self._awaited if tag > answer.delivery_tag}
            self._awaited.discard(answer.delivery_tag)
            self._changed.notify()

    def wait(self, channel: Channel) -> None:
        with self._changed:
            for _ in range(10 * TIMEOUT_SECONDS):
                if self._changed.wait_for(lambda: not self._awaited or not channel.is_open, 0.1):
                    break
            if self._awaited or self._is_refused:
                raise ConnectionError(0, "it did not confirm a message")
