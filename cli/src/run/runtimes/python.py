"""A small Lambda runtime for `backstop run`. It reports errors as AWS's does, and tells the hook of them."""

from __future__ import annotations

import decimal
import http.client
import importlib
import json
import logging
import os
import sys
import time
import traceback
from typing import Any

API = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
ROOT = "/2018-06-01/runtime/"
HOOK = sys.modules.get("backstop_hook")


class Context:
    client_context = identity = tenant_id = None
    function_name = os.environ["AWS_LAMBDA_FUNCTION_NAME"]
    function_version = os.environ["AWS_LAMBDA_FUNCTION_VERSION"]
    memory_limit_in_mb = os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"]
    log_group_name = os.environ["AWS_LAMBDA_LOG_GROUP_NAME"]
    log_stream_name = os.environ["AWS_LAMBDA_LOG_STREAM_NAME"]

    def __init__(self, event: http.client.HTTPResponse) -> None:
        self.aws_request_id = event.headers["Lambda-Runtime-Aws-Request-Id"]
        self.invoked_function_arn = event.headers["Lambda-Runtime-Invoked-Function-Arn"]
        self._deadline = int(event.headers["Lambda-Runtime-Deadline-Ms"])

    def get_remaining_time_in_millis(self) -> int:
        return max(0, self._deadline - int(time.time() * 1000))


def post(path: str, body: str | bytes) -> None:
    API.request("POST", ROOT + path, body.encode() if isinstance(body, str) else body)
    API.getresponse().read()


def report(error: Exception) -> str:
    frames = traceback.format_tb(error.__traceback__)[1:]
    frames = [frame for frame in frames if "importlib" not in frame.partition("\n")[0]]
    return json.dumps({"errorType": type(error).__name__, "errorMessage": str(error), "stackTrace": frames})


def number(value: Any) -> float:
    if isinstance(value, decimal.Decimal):
        return float(value)
    raise TypeError(f"the handler returned a {type(value).__name__}, which is not JSON")


def main() -> None:
    if HOOK:
        HOOK.restore_environment()
    logging.basicConfig(format="[%(levelname)s] %(message)s")
    module, _, name = os.environ["_HANDLER"].removeprefix("./").rpartition(".")
    sys.path[0] = os.environ["LAMBDA_TASK_ROOT"]
    try:
        handler = getattr(importlib.import_module(module.replace("/", ".")), name)
    except Exception as error:
        post("init/error", report(error))
        sys.exit(1)
    while True:
        API.request("GET", ROOT + "invocation/next")
        event = API.getresponse()
        context = Context(event)
        try:
            result = handler(json.loads(event.read()), context)
            kind, body = "response", result if isinstance(result, bytes) else json.dumps(result, default=number)
        except Exception as error:
            if HOOK:
                HOOK.threw(error)
            kind, body = "error", report(error)
        post(f"invocation/{context.aws_request_id}/{kind}", body)


main()
