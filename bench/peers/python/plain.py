"""A handler with no batch library, whose first bad record fails the invocation."""

from typing import Any

from work import work


def handler(event: dict[str, Any], context: object) -> None:
    for record in event["Records"]:
        work(record["body"])
