"""What a client does with one conversation, the loop around a model call included. No I/O: see `steps`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack

from mcp_context.api.options import (
    ArrayOptions,
    Cache,
    CompactOptions,
    FitOptions,
    FoldOptions,
    FormatName,
    PruneOptions,
    check_names,
    checked,
)
from mcp_context.client.connection import Connection
from mcp_context.client.cursor import Exchange, exchange
from mcp_context.client.discovery import Windows
from mcp_context.client.errors import CompactionFailed
from mcp_context.client.plain import plain, plain_messages
from mcp_context.client.request import Messages, Request, provider_error, raw_reply
from mcp_context.client.steps import Step, Steps
from mcp_context.client.tools import declarations, read_arguments, read_call
from mcp_context.config.policy import RETRIEVAL
from mcp_context.errors import ContextError, InputError
from mcp_context.formats.answers import read_answer
from mcp_context.formats.exchange import Retrieved
from mcp_context.formats.overflow import is_cut_off
from mcp_context.replies import FitReply, PruneReply, Reply, Truncation

AnyReply = TypeVar("AnyReply", bound=Reply)


class ConversationOptions(TypedDict, total=False):
    """The options of `fit_context` that hold for a whole conversation, and one more."""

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
    discover: Any
    """The host's OpenAI or Anthropic client, to read the window from its `/models`."""


def checked_options(options: ConversationOptions) -> dict[str, Any]:
    """The options for `fit_context`, as JSON, without `discover`."""
    check_names(options, ConversationOptions.__annotations__)
    if options.get("discover") is not None and not hasattr(options["discover"], "with_options"):
        raise InputError("`discover` takes an OpenAI or Anthropic client. For another, pass `model_card`.")
    given = {name: plain(value) for name, value in options.items() if name != "discover" and value is not None}
    checked(FitOptions, given)
    return given


@dataclass
class Memory:
    """What a client keeps between calls. Losing it costs one full request and one uncorrected count."""

    exchange: Exchange | None = None
    usage: dict[str, Any] | None = None


class Operations:
    def __init__(
        self, id: str, connection: Connection, memory: Memory, windows: Windows, options: ConversationOptions
    ) -> None:
        self.id = id
        self._connection = connection
        self._memory = memory
        self._windows = windows
        self._provider = options.get("discover")
        self._options = checked_options(options)
        checked(ArrayOptions, {"conversation": id})

    def tools(self, format: FormatName | None = None) -> list[Any]:
        """The declarations of `grep_history` and `read_history`, to send with every request from the first."""
        return declarations(format or self._options.get("format"))

    def observe(self, response: Any) -> None:
        """Note the usage in a whole reply that the client did not see, such as the end of a stream."""
        self._observe(raw_reply(response))

    def _observe(self, raw: dict[str, Any] | None) -> str | None:
        """Returns the finish reason."""
        with suppress(InputError):  # the host's function may return anything
            if raw:
                _, finish_reason, self._memory.usage, _ = read_answer(raw)
                return finish_reason
        return None

    def turn(self, request: Request) -> Steps[Any]:
        """Fit, call, recover and summarise, until the model has answered. The server bounds the repeats."""
        reply = yield from self._fit(request.messages, request.options, {})
        # Our count is an estimate, so without compaction even a `stop` is left for the provider to refuse.
        reply = yield from self._compacted(request, reply)
        while True:
            try:
                response = yield Step(partial(request.send, reply.messages))
            except Exception as error:
                if mended := (yield from self.recover(request, error)):
                    reply = mended
                    continue
                raise
            finish_reason = self._observe(request.raw(response))
            if not is_cut_off(finish_reason):
                return response
            reply = yield from self._fit(request.messages, request.options, {"finish_reason": finish_reason})
            if not reply.overflow or reply.action == "stop":
                return response
            reply = yield from self._compacted(request, reply)

    def recover(self, request: Request, error: Exception) -> Steps[FitReply | None]:
        """What to send after `error`, or None when the error is the host's to handle."""
        try:
            reply = yield from self._fit(request.messages, request.options, {"error": provider_error(error)})
        except ContextError:
            return None  # our own failure must not hide the host's; the next call reports it
        if not reply.overflow:
            return None
        reply = yield from self._compacted(request, reply, error)
        return reply if reply.action == "send" else None

    def _compacted(self, request: Request, reply: FitReply, cause: Exception | None = None) -> Steps[FitReply]:
        while reply.action == "summarize":
            reply = yield from self._summarize(request, reply)
        if reply.action == "stop" and (self._options.get("compaction") or self._options.get("summarize_at_tokens")):
            raise CompactionFailed(reply.note) from cause
        return reply

    def _summarize(self, request: Request, reply: FitReply) -> Steps[FitReply]:
        assert reply.summary_request is not None
        compact = partial(self._array, "compact_history", FitReply, CompactOptions, request.messages, request.options)
        asked = reply.summary_request
        try:
            response = yield Step(partial(request.summarize, plain_messages(asked["messages"]), asked["max_tokens"]))
        except Exception as error:
            reply = yield from compact({"error": provider_error(error)})
            if not reply.overflow:
                raise
            if reply.action == "stop":
                raise CompactionFailed(reply.note) from error
            return reply
        if response is None or isinstance(response, str):
            return (yield from compact({"summary": response or ""}))
        raw = request.raw(response)
        if raw is None:
            kind = type(response).__name__
            raise InputError(f"For a summary the function must return the whole reply or its text, not a {kind}.")
        return (yield from compact({"response": raw}))

    def _fit(self, messages: Messages, inferred: dict[str, Any], given: dict[str, Any]) -> Steps[FitReply]:
        stated = self._options | given
        if stated.get("context_window") or stated.get("model_card"):
            inferred = inferred | {"context_window": None}  # a framework's figure is for the model, not for this server
        elif self._provider is not None:
            model = stated.get("model") or inferred.get("model")
            if not model:
                raise InputError("`discover` needs the `model`.")
            if window := (yield from self._windows.discover(self._provider, model)):
                inferred = inferred | {"context_window": window}
        usage, self._memory.usage = self._memory.usage, None
        given = {"usage": usage} | given if usage else given
        return (yield from self._array("fit_context", FitReply, FitOptions, messages, inferred, given))

    def _array(
        self,
        tool: str,
        kind: type[AnyReply],
        accepted: type,
        messages: Messages,
        inferred: dict[str, Any],
        given: dict[str, Any],
    ) -> Steps[AnyReply]:
        """One array tool. The reply always holds the whole array, in objects that the host may change."""
        if "cursor" in given:
            raise InputError("The client keeps the `cursor` itself. Pass the whole array.")
        defaults = {k: v for k, v in (inferred | self._options).items() if k in accepted.__annotations__}
        arguments = defaults | plain(given) | {"conversation": self.id}

        def call(array: dict[str, Any]) -> dict[str, Any]:
            return self._connection.call(tool, arguments | array)

        done = yield Step(partial(exchange, call, messages, self._memory.exchange), blocks=True)
        if self._connection.sends_arrays:
            self._memory.exchange = done
        return kind(**done.reply | {"messages": plain_messages(done.reply["messages"]), "edits": None})

    def _call(self, tool: str, arguments: dict[str, Any]) -> Step:
        return Step(partial(self._connection.call, tool, arguments | {"conversation": self.id}), blocks=True)

    def _fit_context(self, messages: Iterable[Any], **options: Unpack[FitOptions]) -> Steps[FitReply]:
        """The tool `fit_context`, for a host that runs the loop itself."""
        return self._fit(plain_messages(messages), {}, dict(options))

    def _compact_history(self, messages: Iterable[Any], **options: Unpack[CompactOptions]) -> Steps[FitReply]:
        """The tool `compact_history`, for a host that runs the loop itself."""
        return self._array("compact_history", FitReply, CompactOptions, plain_messages(messages), {}, dict(options))

    def _fold_history(self, messages: Iterable[Any], **options: Unpack[FoldOptions]) -> Steps[Reply]:
        """The tool `fold_history`."""
        return self._array("fold_history", Reply, FoldOptions, plain_messages(messages), {}, dict(options))

    def _prune_results(self, messages: Iterable[Any], **options: Unpack[PruneOptions]) -> Steps[PruneReply]:
        """The tool `prune_results`."""
        return self._array("prune_results", PruneReply, PruneOptions, plain_messages(messages), {}, dict(options))

    def _truncate_output(
        self, text: str, *, max_bytes: int | None = None, tool: str | None = None
    ) -> Steps[Truncation]:
        """The tool `truncate_output`."""
        limit = self._options.get("max_bytes") if max_bytes is None else max_bytes
        arguments = {"text": text, "tool": tool} | ({} if limit is None else {"max_bytes": limit})
        return Truncation(**(yield self._call("truncate_output", arguments)))

    def _delete(self) -> Steps[None]:
        """Remove the conversation and its originals for good."""
        yield self._call("delete_conversation", {})
        self._memory.exchange = self._memory.usage = None

    def retrieval(self, tool: str, arguments: Any) -> Steps[Retrieved]:
        """Run `grep_history` or `read_history` on this conversation alone. A failure is text for the model."""
        if tool not in RETRIEVAL:
            raise InputError(f"The retrieval tools are {' and '.join(RETRIEVAL)}.")
        try:
            bound = read_arguments(tool, arguments) | {"conversation": self.id}
            retrieved: Retrieved = yield Step(partial(self._connection.retrieve, tool, bound), blocks=True)
        except ContextError as error:
            return Retrieved(f"Error: {error}", is_error=True)
        return retrieved

    def _answer(self, call: Any) -> Steps[Any]:
        """The result of a call to a retrieval tool, in the shape of the call's provider. None for any other tool."""
        read = read_call(plain(call))
        if read is None or read.call.name not in RETRIEVAL:
            return None
        return read.format.result(read.call, (yield from self.retrieval(read.call.name, read.call.arguments)))
