"""The RabbitMQ client. It knows nothing of the catalog or jobs, and is loaded only if a broker is set."""

from longhold.errors import require_extra

require_extra("pika", "rabbitmq")
