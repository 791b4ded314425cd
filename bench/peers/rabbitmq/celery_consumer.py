"""Celery in its fastest pool for this handler, acknowledging afterwards as the others do."""

import os
from typing import Any

from celery import Celery
from celery.exceptions import Reject
from kombu import Queue
from orders import handle

app = Celery(broker=os.environ["BENCH_SERVER"])
app.conf.update(
    task_acks_late=True,
    task_queues=[Queue(os.environ["BENCH_QUEUE"], no_declare=True)],
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=250,
)


def handle_order(order: dict[str, Any]) -> None:
    try:
        handle(order)
    except ValueError as error:
        raise Reject(error, requeue=False) from error


app.task(name="order")(handle_order)
app.worker_main(["worker", "--pool=solo", "--loglevel=critical", "--without-gossip", "--without-mingle"])
