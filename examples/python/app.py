"""An SQS handler that knows nothing of Backstop. Try it with the orders in the folder above."""

import json
from typing import Any


class ValidationError(Exception):
    pass


def ship(record: dict[str, Any]) -> None:
    order = json.loads(record["body"])
    if any(line["quantity"] < 1 for line in order["lines"]):
        raise ValidationError("quantity must be at least 1")
    # A warehouse that is down for the first three deliveries.
    if order.get("warehouse") == "north" and int(record["attributes"]["ApproximateReceiveCount"]) <= 3:
        raise ConnectionRefusedError("north.example.com refused the connection")


def handler(event: dict[str, Any], context: object) -> None:
    for record in event["Records"]:
        ship(record)
