"""Describes an exception as JSON. Libraries are known by their attributes, so none is imported."""

from __future__ import annotations

import errno
import json
import time
import traceback
from typing import Any, cast

MAX_ERRORS = 32
MAX_TEXT = 8192
MAX_FRAMES = 40
# Powertools gives these to the records behind a failure on a FIFO queue, which it never ran.
NOT_RUN = ("SQSFifoCircuitBreakerError", "SQSFifoMessageGroupCircuitBreakerError")


def thrown_line(error: BaseException) -> str:
    records_errors = batch_members(error)
    return line({"thrown": whole(records_errors[0] if len(records_errors) == 1 else error)})


def record_line(record: Any, exc_info: Any) -> str:
    error = exc_info[1]
    if type(error).__name__ in NOT_RUN:
        return ""
    return line({"record": {"id": first(record, str, "messageId", "message_id"), "error": whole(error)}})


def line(note: dict[str, Any]) -> str:
    return json.dumps(note) + "\n"


def whole(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__, -MAX_FRAMES)
    own_frames = [frame for frame in frames if "awslambdaric" not in frame.filename and frame.filename != "<string>"]
    stack = well_formed("".join(traceback.format_list(own_frames)).rstrip())
    # The type stays as the runtime client spells it.
    return {**describe(error, set()), "type": type(error).__name__, "fullType": full_type(error), "stack": stack}


def describe(error: BaseException, seen: set[int]) -> dict[str, Any]:
    seen.add(id(error))
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    members = batch_members(error) or first(error, tuple, "exceptions") or []

    def is_new(other: Any) -> bool:
        return isinstance(other, BaseException) and id(other) not in seen and len(seen) < MAX_ERRORS

    return {
        "type": full_type(error),
        "message": text(error),
        "code": code(error),
        "status": status(error),
        "retryAfter": retry_after(error),
        "errors": [describe(member, seen) for member in members if is_new(member)],
        "cause": describe(cause, seen) if cause is not None and is_new(cause) else None,
    }


def batch_members(error: BaseException) -> list[BaseException]:
    """The records' errors, if this is how Powertools says that all of them failed."""
    children = first(error, list, "child_exceptions") or []
    return [child for _, child, _ in children if type(child).__name__ not in NOT_RUN]


def full_type(error: BaseException) -> str:
    kind = type(error)
    name = kind.__qualname__.replace("<locals>.", "")
    return name if kind.__module__ == "builtins" else f"{kind.__module__}.{name}"


def text(error: BaseException) -> str:
    # The text of Powertools' error repeats each record's traceback.
    own = first(error, str, "msg") if batch_members(error) else str(error)
    return well_formed("\n".join([own, *map(str, first(error, list, "__notes__") or [])]))


def well_formed(words: str) -> str:
    return words[:MAX_TEXT].encode(errors="replace").decode()


def code(error: BaseException) -> str | None:
    # Other subclasses, such as SSLError, keep numbers of their own in errno.
    if isinstance(error, OSError) and type(error).__module__ == "builtins":
        return errno.errorcode.get(first(error, int, "errno"))
    if callable(first(error, object, "trailing_metadata")):
        return str(first(error, object, "code")().name)  # gRPC
    found: str | None = first(error, str, "response.Error.Code", "sqlstate", "pgcode")
    # SQLAlchemy's code names a page of its manual, and aiohttp's warns when it is read.
    if found or full_type(error).startswith(("sqlalchemy.", "aiohttp.")):
        return found
    return cast("str | None", first(error, str, "code"))


def status(error: BaseException) -> int | None:
    paths = ["response.ResponseMetadata.HTTPStatusCode", "response.status_code", "response.status"]
    found = first(error, int, *paths, "status_code", "status")
    return int(found) if found and 300 <= found < 600 else None


def retry_after(error: BaseException) -> float | None:
    """In seconds, from a header that holds either seconds or a date."""
    holders = ["response.ResponseMetadata.HTTPHeaders", "response.headers", "headers"]
    paths = [f"{holder}.{name}" for holder in holders for name in ("retry-after", "Retry-After")]
    header = (first(error, str, *paths) or "").strip()
    if header.replace(".", "", 1).isdecimal():
        return min(float(header), 1e9)
    if not header:
        return None
    from email.utils import mktime_tz, parsedate_tz  # Slow to import, and seldom needed.

    date = parsedate_tz(header)
    return max(0.0, mktime_tz(date) - time.time()) if date else None


def first(root: Any, kind: type, *paths: str) -> Any:
    """The first value of this kind at any of the paths, whose steps are attributes or keys."""
    for path in paths:
        value = root
        try:
            for step in path.split("."):
                value = getattr(value, step) if hasattr(value, step) else value[step]
        except Exception:
            continue
        if isinstance(value, kind):
            return value
    return None
