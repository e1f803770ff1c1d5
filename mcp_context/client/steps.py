"""Each operation is written once, as a generator that yields the calls it needs made. Here they are made.

A step's result is sent back into the generator, and its exception is thrown there.
"""

import inspect
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from anyio import to_thread

from mcp_context.errors import InputError

Outcome = TypeVar("Outcome")
Arguments = ParamSpec("Arguments")


class Step(NamedTuple):
    call: Callable[[], Any]
    blocks: bool = False
    """It waits for the store or the server. Any other step is the host's, and may return an awaitable."""


Steps = Generator[Step, Any, Outcome]


def run(steps: Steps[Outcome]) -> Outcome:
    try:
        step = next(steps)
        advance: Callable[[Any], Step]
        while True:
            try:
                result = step.call()
            except Exception as error:
                advance, result = steps.throw, error
            else:
                advance = steps.send
            if inspect.iscoroutine(result):
                result.close()
                raise InputError("That function is async. Use `AsyncClient`, and await its calls.")
            step = advance(result)
    except StopIteration as end:
        outcome: Outcome = end.value
        return outcome


async def run_async(steps: Steps[Outcome]) -> Outcome:
    try:
        step = next(steps)
        advance: Callable[[Any], Step]
        while True:
            try:
                result = to_thread.run_sync(step.call) if step.blocks else step.call()
                result = await result if inspect.isawaitable(result) else result
            except Exception as error:
                advance, result = steps.throw, error
            else:
                advance = steps.send
            step = advance(result)
    except StopIteration as end:
        outcome: Outcome = end.value
        return outcome


def blocking(operation: Callable[Arguments, Steps[Outcome]]) -> Callable[Arguments, Outcome]:
    @wraps(operation)
    def method(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
        return run(operation(*args, **kwargs))

    return method


def awaitable(operation: Callable[Arguments, Steps[Outcome]]) -> Callable[Arguments, Coroutine[Any, Any, Outcome]]:
    @wraps(operation)
    async def method(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
        return await run_async(operation(*args, **kwargs))

    return method
