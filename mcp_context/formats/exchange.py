"""What passes between a host and a provider besides the array: replies, usage, and the calls that we answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]


class Reply(NamedTuple):
    """A provider's raw reply, opened. Nothing in it has been checked."""

    messages: list[Json]
    finish_reason: Any
    usage: Any
    calls_tools: bool = False
    """Whether it has calls that are not in `messages`."""


class Usage(NamedTuple):
    """The tokens of one request. What the provider did not report is 0."""

    input: int
    """All of it, cached or not."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    long_cache_write: int = 0
    """Of the writes, those that last an hour."""


class ToolCall(NamedTuple):
    """One call, with its fields as the model wrote them."""

    id: str | None
    name: str | None
    arguments: Any


class Image(NamedTuple):
    mime: str
    data: str
    """Base64."""

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"


class Retrieved(NamedTuple):
    """What a retrieval tool gives the model."""

    text: str
    images: Sequence[Image] = ()
    is_error: bool = False


def count(usage: Any, *names: str) -> int:
    """The sum of the counts with these names; 0 where there are none, or the sum is beyond belief."""
    if not isinstance(usage, dict):
        return 0
    total = sum(value for name in names if isinstance(value := usage.get(name), int))
    return total if 0 < total < 10**12 else 0
