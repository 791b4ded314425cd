"""One Dramatiq process, which moves a message that fails to its own dead-letter queue."""

import logging
import os
import signal
from typing import Any

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from orders import handle


def handle_order(order: dict[str, Any]) -> None:
    handle(order)


logging.disable()
broker = RabbitmqBroker(url=os.environ["BENCH_SERVER"])
dramatiq.actor(handle_order, actor_name="order", queue_name=os.environ["BENCH_QUEUE"], broker=broker, max_retries=0)
dramatiq.Worker(broker).start()
signal.pause()
