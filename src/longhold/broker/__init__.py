"""RabbitMQ. It knows nothing of catalog or jobs, and its modules are loaded only where a broker is set."""

from longhold.errors import require_extra

require_extra("pika", "rabbitmq")
