"""The work of the `scripted` example."""

import json
import os
import time

CALL_LOG = os.environ.get("SCRIPTED_LOG")


def work(body: str) -> None:
    order = json.loads(body)
    if CALL_LOG:
        with open(CALL_LOG, "a") as calls:
            print(order["id"], file=calls)
    if pause := order.get("sleep_ms"):
        time.sleep(pause / 1000)
    failure = order.get("fail")
    if failure is None or ("while" in order and not os.path.exists(order["while"])):
        return
    error_class = type(failure["type"], (Exception,), {})
    raise error_class(failure["message"])
