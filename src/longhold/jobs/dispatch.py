"""Tell the workers, through the broker, that tasks are due."""

import logging
from collections.abc import Iterable

from longhold.broker.messaging import Publisher, TaskDue
from longhold.catalog.tasks import Due
from longhold.config.routing import task_key
from longhold.config.settings import Settings
from longhold.errors import BrokerError, BrokerUnavailable

log = logging.getLogger(__name__)


class TaskAnnouncer:
    def __init__(self, settings: Settings) -> None:
        self.publisher = Publisher(settings)
        self._root = settings.broker.routing_root

    def check(self) -> None:
        """Raise if the broker's settings are wrong. Only warn if the broker is down, since tasks can wait."""
        try:
            self.publisher.publish(())
        except BrokerUnavailable as outage:
            log.warning("%s; tasks wait in the catalog until RabbitMQ is back", outage)

    def announce(self, due: Iterable[Due]) -> None:
        try:
            self.publisher.publish(
                (task_key(self._root, task.role, task.step), TaskDue(task.task_id, task.job_id))
                for task in due
            )
        except (BrokerUnavailable, BrokerError) as error:
            log.info("%s; the workers will find the tasks in the catalog later", error)
