"""Take messages from a role's queue, one at a time."""

import logging
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from pika.adapters.thread_safe_connection import Channel

from longhold.broker.link import Link
from longhold.broker.messages import Message, decode, is_from_nlds
from longhold.config.settings import Settings
from longhold.errors import SharedWithNlds

log = logging.getLogger(__name__)

# The AMQP method frame, which has the delivery tag, and the message's body.
_Delivery = tuple[Any, bytes]


class Consumer:
    """Consumes a role's queue, and is subscribed only while its worker is idle.

    No message therefore waits for a busy worker, or stays unacknowledged until the broker's consumer_timeout.
    """

    def __init__(self, settings: Settings, role: str) -> None:
        self.link = Link(settings, self._on_open)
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
                    f"the queue '{self._queue}' holds a message of NLDS's, which was put back",
                    "longhold needs its own vhost: make one, and name it in the settings.",
                )
            else:
                log.warning("dropped a message from '%s' that is not longhold's", self._queue)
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
