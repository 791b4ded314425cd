"""The same work for BACKSTOP_MODE=batch: records run at once, and each failure carries its error."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from app import ship

POOL = ThreadPoolExecutor(10)


def attempt(record: dict[str, Any]) -> dict[str, Any] | None:
    try:
        ship(record)
    except Exception as e:
        error = {"type": type(e).__name__, "message": str(e), "stack": traceback.format_exc()}
        return {"itemIdentifier": record["messageId"], "error": error}
    return None


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return {"batchItemFailures": [failure for failure in POOL.map(attempt, event["Records"]) if failure]}
