"""Powertools' batch utility, with the AWS SDK sending invalid messages to the dead-letter queue."""

import json
import os
from typing import Any

import boto3
from batch import process
from work import work

SQS = boto3.client("sqs")


def run(record: Any) -> None:
    try:
        work(record.body)
    except Exception as error:
        if type(error).__name__ != "ValidationError":
            raise
        reason = json.dumps({"id": record.message_id, "type": type(error).__name__, "message": str(error)})
        SQS.send_message(
            QueueUrl=os.environ["DLQ_URL"],
            MessageBody=record.body,
            MessageAttributes={"reason": {"DataType": "String", "StringValue": reason}},
        )


def handler(event: dict[str, Any], context: object) -> Any:
    return process(event, context, run)
