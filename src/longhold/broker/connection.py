"""A connection to RabbitMQ that reconnects with back-off, and declares the exchange and the queues."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker, ConnectionClosedByBroker

from longhold.config.routing import QUEUES, routing_keys
from longhold.config.settings import BrokerSettings, Settings
from longhold.config.urls import masked
from longhold.errors import BrokerError, BrokerUnavailable, LongholdError, SettingsError
from longhold.util.names import show

TIMEOUT_SECONDS = 10
_FIRST_DELAY, _LONGEST_DELAY = 0.2, 15

log = logging.getLogger(__name__)


class BrokerConnection:
    """Only one thread may use a link at a time. The connection sends heartbeats from its own thread."""

    def __init__(self, settings: Settings, on_open: Callable[[Channel], None] = lambda _: None) -> None:
        assert settings.broker.url
        self.title = f"the broker at {masked(urlsplit(settings.broker.url)._replace(query='').geturl())}"
        try:
            self._parameters = pika.URLParameters(settings.broker.url)
        except (ValueError, TypeError, KeyError, SyntaxError, OSError):
            raise SettingsError(
                "the setting broker.url contains an unknown or invalid option",
                "Check the part of the URL after the question mark.",
            ) from None
        self._parameters.heartbeat = settings.broker.heartbeat_seconds
        self._parameters.blocked_connection_timeout = TIMEOUT_SECONDS
        self._parameters.client_properties = {"connection_name": "longhold"}
        self._settings = settings
        self._on_open = on_open
        self._closer = ExitStack()
        self._channel: Channel | None = None
        self._fault: LongholdError | None = None
        self._delay = _FIRST_DELAY
        self._not_before = 0.0

    @property
    def seconds_to_next_try(self) -> float:
        return max(0, self._not_before - time.monotonic())

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        if self._fault and self.seconds_to_next_try:
            raise self._fault.with_traceback(None)
        try:
            if not (self._channel and self._channel.is_open):
                self._channel = self._open()
            yield self._channel
        except (AMQPError, AMQPConnectorException, OSError, BrokerError) as error:
            self.close()
            # The jitter keeps the workers from all reconnecting at once.
            self._not_before = time.monotonic() + self._delay * random.uniform(0.5, 1)
            self._delay = min(2 * self._delay, _LONGEST_DELAY)
            self._fault = self._explain(error)
            raise self._fault from None

    def close(self) -> None:
        self._closer.close()
        self._channel = None

    def _open(self) -> Channel:
        if self._channel:
            log.warning("%s closed the connection unexpectedly", self.title)
        self.close()
        channel = declare(self._closer.enter_context(connected(self._parameters)), self._settings)
        self._on_open(channel)
        if self._fault:
            log.info("%s is back", self.title)
        self._fault, self._delay = None, _FIRST_DELAY
        return channel

    def _explain(self, error: Exception) -> LongholdError:
        if isinstance(error, BrokerError):
            return error
        cause = repr(error)
        if "ACCESS_REFUSED" in cause:
            hint = (
                "Check the user name and password in broker.url. The user needs the configure, write and "
                "read permissions in the virtual host."
            )
            return BrokerError(f"{self.title} refused access", hint)
        if "NOT_ALLOWED" in cause:
            hint = (
                "Create the virtual host with `rabbitmqctl add_vhost`, and give the user access with "
                "`rabbitmqctl set_permissions`."
            )
            vhost = show(self._parameters.virtual_host)
            return BrokerError(f"{self.title} has no virtual host '{vhost}' that this user may use", hint)
        return BrokerUnavailable(f"{self.title} does not answer: {_root_cause(error)}")


@contextmanager
def connected(parameters: pika.URLParameters) -> Iterator[pika.Connection]:
    """Open a connection, and afterwards close its event loop, whose descriptors pika would leak."""
    loops, has_ended = [], threading.Event()

    def note_loop(ended: Any, _: BaseException) -> None:
        loops.append((ended.ioloop, threading.current_thread()))
        has_ended.set()

    try:
        connection = pika.Connection(parameters, note_loop, note_loop, timeout=TIMEOUT_SECONDS)
        try:
            yield connection
        finally:
            connection.abort(timeout=2)  # Returns at once if the broker has closed it.
            has_ended.wait(2)
    finally:
        for loop, thread in loops:
            thread.join(TIMEOUT_SECONDS)
            if not thread.is_alive():
                loop.close()


def _root_cause(error: Any) -> str:
    """Return the text of the innermost error. pika wraps the cause in up to three errors of its own."""
    for inner in (*getattr(error, "exceptions", ())[-1:], getattr(error, "exception", None), *error.args[:1]):
        if isinstance(inner, BaseException):
            return _root_cause(inner)
    return show(getattr(error, "strerror", None) or getattr(error, "reply_text", None) or repr(error))


_NOT_FOUND, _MISMATCH = 404, 406
# If no logger is running, the queue drops its oldest lines beyond this number.
_MAX_LOG_LINES = 100_000


def declare(connection: pika.Connection, settings: Settings) -> Channel:
    """Declare the exchange, the queues and their bindings.

    Every process declares all of them, so that no message is sent before its queue exists.
    """
    broker, channel = settings.broker, connection.channel()
    _declare_exchange(channel, broker)
    for role in QUEUES:
        queue = settings.queue_of(role)
        try:
            # A queue that the site has created keeps its type and arguments.
            channel.queue_declare(queue, passive=True)
        except ChannelClosedByBroker as error:
            if error.reply_code != _NOT_FOUND:
                raise
            channel = connection.channel()
            limits = {"x-max-length": _MAX_LOG_LINES} if role == "logger" else None
            channel.queue_declare(queue, durable=True, arguments=limits)
        for key in {*routing_keys(broker.routing_root, role), *settings.role(role).bindings}:
            channel.queue_bind(queue, broker.exchange, key)
    return channel


def _declare_exchange(channel: Channel, broker: BrokerSettings) -> None:
    kind: str = broker.exchange_type
    arguments = {"x-delayed-type": kind} if broker.delayed else None
    try:
        channel.exchange_declare(
            broker.exchange, "x-delayed-message" if arguments else kind, durable=True, arguments=arguments
        )
    except (ChannelClosedByBroker, ConnectionClosedByBroker) as error:
        name = f"the exchange '{broker.exchange}'"
        if "exchange type" in error.reply_text:
            hint = "Set the exchange's delayed setting to false. longhold works without the plug-in."
            raise BrokerError(
                f"the settings describe {name} as delayed, but the broker does not have the plug-in for "
                "delayed messages",
                hint,
            ) from None
        if error.reply_code == _MISMATCH:
            wanted = f"a durable, {'delayed ' * broker.delayed}{kind} exchange"
            hint = (
                "Change the settings to match the existing exchange, or give longhold its own exchange in "
                "a separate virtual host."
            )
            raise BrokerError(
                f"{name} on the broker is not {wanted}: {show(error.reply_text)}", hint
            ) from None
        raise
