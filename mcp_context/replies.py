"""What the operations return. `vars(reply)` is the structured content of the MCP tool of the same name."""

from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

Action = Literal["send", "summarize", "stop"]
StopReason = Literal["context_overflow", "compaction_failed"]


class Edit(TypedDict):
    """`array[start : start + delete] = insert`."""

    start: int
    delete: int
    insert: list[dict[str, Any]]


class SummaryRequest(TypedDict):
    """What to send to the host's own model; its answer goes to `compact_history`."""

    messages: list[dict[str, Any]]
    max_tokens: int


class LedgerRow(TypedDict):
    """One request in our own count, without us (`before`) and with us (`after`)."""

    model: str | None
    tokens_before: int
    """0 for a read-back or a summary, since without us there would be no such request."""
    tokens_after: int
    cached_before: int
    """The prefix that the provider's cache should still hold."""
    cached_after: int
    overhead: int
    """The system prompt and the tools, which are in both sizes."""
    read_back: bool
    """It brings the model nothing but answers of the retrieval tools."""
    summary: bool
    """It is the `summary_request`."""
    long_cache: bool
    """The array asks for a cache that lasts an hour, which costs more to write."""
    shadow: bool
    """The host sends its own array, so `after` is what would have been."""
    subscription: bool


@dataclass(kw_only=True)
class Reply:
    messages: list[dict[str, Any]]
    """The array to send. Empty when a `cursor` was given, and then absent from the MCP reply."""
    edits: list[Edit] | None
    """Only for a `cursor`: apply in order to the last reply's array followed by the new messages."""
    conversation: str
    cursor: str
    tokens_before: int
    tokens_after: int
    refs: list[str]
    """What this call took out."""
    first_changed: int | None
    """The first index that this call changed, which is where the provider's cached prefix ends."""
    note: str
    ledger: LedgerRow | None = None
    """The row of the request to send. None when there is none."""


@dataclass(kw_only=True)
class PruneReply(Reply):
    target_met: bool


@dataclass(kw_only=True)
class FitReply(Reply):
    action: Action
    summary_request: SummaryRequest | None
    reason: StopReason | None
    """Why the action is `stop`."""
    overflow: bool
    """The `error` or `finish_reason` given was an overflow, so on `send` the last request should be made again."""


@dataclass(kw_only=True)
class Truncation:
    text: str
    truncated: bool
    ref: str | None
    """None when nothing was stored."""
    conversation: str | None


def apply_edits(array: list[dict[str, Any]], edits: list[Edit]) -> None:
    """Bring `array`, the last reply's messages followed by the new ones, up to date in place."""
    for edit in edits:
        array[edit["start"] : edit["start"] + edit["delete"]] = edit["insert"]
