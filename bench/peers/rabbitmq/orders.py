"""The handler of the Python peers. It prints how many seconds the last four fifths of the healthy messages took."""

import itertools
import os
import time
from typing import Any

COUNT = int(os.environ["BENCH_COUNT"])
calls = itertools.count(1)
began = 0.0


def handle(order: dict[str, Any]) -> int:
    global began
    quantity = int(order["quantity"])
    call = next(calls)
    if call == COUNT // 5:
        began = time.perf_counter()
    elif call == COUNT:
        os.write(1, f"took {time.perf_counter() - began}\n".encode())
    return quantity
