"""The options of a client's conversation."""

from collections.abc import Callable
from typing import Any, TypedDict

from mcp_context.api.options import Cache, FitOptions, FormatName, check_names, checked
from mcp_context.client.plain import plain
from mcp_context.errors import InputError
from mcp_context.replies import FitReply

OnFit = Callable[[FitReply], Any]


class ConversationOptions(TypedDict, total=False):
    """The options of `fit_context` that hold for a whole conversation, and two more."""

    owner: str
    parent: str
    model: str
    format: FormatName
    context_window: int
    model_card: dict[str, Any]
    max_output_tokens: int
    max_bytes: int
    keep_tools: list[str]
    cache: Cache
    compaction: bool
    summarize_at_tokens: int
    keep_messages: bool
    shadow: bool
    discover: Any
    """The host's OpenAI or Anthropic client, to read the window from its `/models`."""
    on_fit: OnFit
    """Gets each reply of `fit_context` and `compact_history`, whose `ledger` is the request's row."""


def checked_options(options: ConversationOptions) -> dict[str, Any]:
    """Those for `fit_context`, as JSON."""
    check_names(options, ConversationOptions.__annotations__)
    if options.get("discover") is not None and not hasattr(options["discover"], "with_options"):
        raise InputError("`discover` takes an OpenAI or Anthropic client. For another, pass `model_card`.")
    if options.get("on_fit") is not None and not callable(options["on_fit"]):
        raise InputError("`on_fit` takes a function of one argument, the reply.")
    given = {name: plain(v) for name, v in options.items() if name not in ("discover", "on_fit") and v is not None}
    # The client reads the switches too, and must take a "0" or "false" from the environment as the engine does.
    switches = {name: v for name, v in checked(FitOptions, given).items() if name in given and isinstance(v, bool)}
    return given | switches
