"""Google's subscriber with its default settings, parking invalid orders by hand: subscriber.py PROJECT COUNT.

Like the other sides, it prints the seconds from its first message to its last, and ends with its standard input.
"""

import itertools
import json
import os
import sys
import threading
import time
from typing import Any

from google.auth.credentials import AnonymousCredentials
from google.cloud import pubsub_v1


def main(project: str, count: int) -> None:
    if "PUBSUB_EMULATOR_HOST" not in os.environ:
        sys.exit("this runs only against an emulator")
    publisher = pubsub_v1.PublisherClient(credentials=AnonymousCredentials())
    subscriber = pubsub_v1.SubscriberClient(credentials=AnonymousCredentials())
    numbers = itertools.count(1)
    times: list[float] = []
    parks: list[Any] = []
    finished = threading.Event()

    def handle(message: Any) -> None:
        if "fail" in json.loads(message.data):
            park = publisher.publish(f"projects/{project}/topics/failed", message.data, error="ValidationError")
            park.add_done_callback(lambda _: message.ack())
            parks.append(park)
        else:
            message.ack()
        number = next(numbers)
        if number in (1, count):
            times.append(time.monotonic())
        if number == count:
            finished.set()

    stream = subscriber.subscribe(f"projects/{project}/subscriptions/orders", handle)
    finished.wait()
    for park in parks:
        park.result()
    print(times[-1] - times[0], flush=True)
    sys.stdin.read()
    stream.cancel()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
