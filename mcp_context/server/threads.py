"""The engine's methods block, so they run in threads.

Those that write go through `asyncio.to_thread`, and may all be waiting for a lock, long after their callers have given
up. So those that only read have threads of their own.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

CALL_THREADS = 64
"""For each of the two kinds. Calls mostly wait for the disk or the database, so a few slow ones must not take all."""

_readers = ThreadPoolExecutor(CALL_THREADS, "read")


async def to_reading_thread(
    read: Callable[Arguments, Answer], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Answer:
    return await asyncio.get_running_loop().run_in_executor(_readers, partial(read, *args, **kwargs))
