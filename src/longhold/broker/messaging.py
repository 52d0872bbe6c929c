"""Publish and consume persistent messages. Each is a JSON object with the key "longhold"."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
import pika
from msgspec import Struct
from pika.adapters.thread_safe_connection import Channel

from longhold.broker.connection import TIMEOUT_SECONDS, BrokerConnection
from longhold.config.settings import Settings
from longhold.errors import SharedWithNlds
from longhold.model import LogLine


class _LongholdMessage(Struct, tag_field="longhold"):
    pass


class TaskDue(_LongholdMessage, tag="task"):
    task: int
    job: int


class Logged(_LongholdMessage, tag="log"):
    line: LogLine


class _NldsMessage(Struct):
    details: dict[str, Any]


Message = TaskDue | Logged

encode = msgspec.json.encode
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)


def decode(body: bytes) -> Message | None:
    with suppress(*_UNREADABLE):
        message: Message = msgspec.json.decode(body, type=Message)
        return message
    return None


def is_from_nlds(body: bytes) -> bool:
    with suppress(*_UNREADABLE):
        msgspec.json.decode(body, type=_NldsMessage)
        return True
    return False


_PROPERTIES = pika.BasicProperties(
    content_type="application/json", delivery_mode=pika.DeliveryMode.Persistent, app_id="longhold"
)


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._exchange = settings.broker.exchange
        self._link = BrokerConnection(settings, self._on_open)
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
                raise ConnectionError(0, "the broker did not confirm that it received a message")


log = logging.getLogger(__name__)

# The AMQP method frame, which has the delivery tag, and the message's body.
_Delivery = tuple[Any, bytes]


class Consumer:
    """Consumes a role's queue, and is subscribed only while its worker is idle.

    No message therefore waits for a busy worker, or stays unacknowledged until the broker's consumer_timeout.
    """

    def __init__(self, settings: Settings, role: str) -> None:
        self.link = BrokerConnection(settings, self._on_open)
        self._queue = settings.queue_of(role)
        self._inbox: SimpleQueue[_Delivery | None] = SimpleQueue()
        self._subscription: str | None = None

    def take(self, seconds: float, use: Callable[[Message], None] = lambda _: None) -> bool:
        """Pass one message to `use` and then acknowledge it. Return False if none arrived in time."""
        with self.link.channel() as channel:
            if (delivery := self._next(channel, seconds)) is None:
                return False
            method, body = delivery
            if message := decode(body):
                use(message)
                channel.basic_ack(method.delivery_tag)
            elif is_from_nlds(body):
                channel.basic_reject(method.delivery_tag, requeue=True)
                raise SharedWithNlds(
                    f"the queue '{self._queue}' is also used by NLDS: longhold found an NLDS message there "
                    "and put it back",
                    "longhold needs its own virtual host in RabbitMQ. Create one, and name it in the "
                    "settings.",
                )
            else:
                log.warning(
                    "discarded a message from the queue '%s', because it is not a longhold message",
                    self._queue,
                )
                channel.basic_reject(method.delivery_tag, requeue=False)
            return True

    def _next(self, channel: Channel, seconds: float) -> _Delivery | None:
        inbox = self._inbox
        if self._subscription is None:
            method, _, body = channel.basic_get(self._queue)
            if method:
                return method, body or b""
            if not seconds:
                return None
            self._subscription = channel.basic_consume(
                self._queue, lambda _, method, __, body: inbox.put((method, body))
            )
        try:
            delivery = inbox.get(timeout=seconds)
        except Empty:
            return None
        if delivery is None:
            raise ConnectionError(0, f"the queue '{self._queue}' was deleted")
        channel.basic_cancel(self._subscription)
        self._subscription = None
        return delivery

    def _on_open(self, channel: Channel) -> None:
        inbox = self._inbox = SimpleQueue()
        self._subscription = None
        channel.basic_qos(prefetch_count=1)
        channel.add_on_cancel_callback(lambda _: inbox.put(None))
