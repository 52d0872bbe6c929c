"""The exchange, one durable queue for each role, and their bindings."""

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from longhold.config.routing import QUEUES, routing_keys
from longhold.config.settings import BrokerSettings, Settings
from longhold.errors import BrokerError
from longhold.util.names import show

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
            hint = "Set delayed to false: longhold needs no plug-in."
            raise BrokerError(
                f"{name} is set to be delayed, and the broker lacks that plug-in", hint
            ) from None
        if error.reply_code == _MISMATCH:
            wanted = f"a durable, {'delayed ' * broker.delayed}{kind} exchange"
            hint = "Make the settings say what it is, or give longhold an exchange in a vhost of its own."
            raise BrokerError(
                f"{name} on the broker is not {wanted}: {show(error.reply_text)}", hint
            ) from None
        raise
