"""Powertools' batch utility, as its guide sets it up."""

from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    SqsFifoPartialProcessor,
    process_partial_response,
)
from work import work

STANDARD = BatchProcessor(event_type=EventType.SQS)
FIFO = SqsFifoPartialProcessor()


def process(event: dict[str, Any], context: object, each: Callable[[Any], None]) -> Any:
    processor = FIFO if event["Records"][0]["eventSourceARN"].endswith(".fifo") else STANDARD
    return process_partial_response(event=event, record_handler=each, processor=processor, context=context)


def run(record: Any) -> None:
    work(record.body)


def handler(event: dict[str, Any], context: object) -> Any:
    return process(event, context, run)
