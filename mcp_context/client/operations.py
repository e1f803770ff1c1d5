"""What a client does with one conversation, the loop around a model call included. No I/O: see `steps`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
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
from mcp_context.client.cursor import exchange
from mcp_context.client.discovery import Windows
from mcp_context.client.errors import CompactionFailed
from mcp_context.client.memory import Branch, Memory, Sent
from mcp_context.client.plain import listed, plain, plain_messages
from mcp_context.client.request import Request, provider_error, raw_reply
from mcp_context.client.steps import Step, Steps
from mcp_context.client.tools import declarations, read_arguments, read_call
from mcp_context.config.policy import RETRIEVAL
from mcp_context.errors import ContextError, InputError
from mcp_context.formats.answers import read_answer
from mcp_context.formats.exchange import Retrieved
from mcp_context.formats.overflow import is_cut_off
from mcp_context.jsontext import strings_in
from mcp_context.replies import FitReply, PruneReply, Reply, Truncation

AnyReply = TypeVar("AnyReply", bound=Reply)


class ConversationOptions(TypedDict, total=False):
    """The options of `fit_context` that hold for a whole conversation, and one more."""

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


class Operations:
    def __init__(
        self, id: str, connection: Connection, memory: Memory, windows: Windows, options: ConversationOptions
    ) -> None:
        self.id = id
        self._connection = connection
        self._memory = memory
        self._token = object()
        """Stands for this handle in the memory."""
        self._sent: Sent | None = None
        self._windows = windows
        self._provider = options.get("discover")
        self._options = checked_options(options)
        checked(ArrayOptions, {"conversation": id})

    def tools(self, format: FormatName | None = None) -> list[Any]:
        """The declarations of `grep_history` and `read_history`, to send with every request from the first."""
        return declarations(format or self._options.get("format"))

    def observe(self, response: Any) -> None:
        """Note the usage in a whole reply that the client did not see."""
        if sent := self._memory.sent_for(self._token, self._sent):
            note_answer(sent, response, raw_reply(response))

    def turn(self, request: Request) -> Steps[Any]:
        """Fit, call, recover and summarise, until the model has answered. The server bounds the repeats."""
        with self._memory.branch(request.messages, self._token) as branch:
            request.sent = branch.sent
            reply = yield from self._fit(branch, request.options, {})
            # Our count is an estimate, so without compaction even a `stop` is left for the provider to refuse.
            reply = yield from self._compacted(branch, request, reply)
            while True:
                try:
                    response = yield Step(partial(request.send, branch.copies_of(reply.messages)))
                except Exception as error:
                    if mended := (yield from self._recover(branch, request, error)):
                        reply = mended
                        continue
                    raise
                finish_reason = note_answer(branch.sent, response, request.raw(response))
                if not is_cut_off(finish_reason):
                    return response
                branch.usage, branch.sent.usage = branch.sent.usage, None
                reply = yield from self._fit(branch, request.options, {"finish_reason": finish_reason})
                if not reply.overflow or reply.action == "stop":
                    return response
                reply = yield from self._compacted(branch, request, reply)

    def recover(self, request: Request, error: Exception) -> Steps[bool]:
        """Whether another turn would mend an `error` that came after this request's turn had ended."""
        with self._memory.branch(request.messages, self._token) as branch:
            return (yield from self._recover(branch, request, error)) is not None

    def _recover(self, branch: Branch, request: Request, error: Exception) -> Steps[FitReply | None]:
        """What to send after `error`, or None when the error is the host's to handle."""
        try:
            reply = yield from self._fit(branch, request.options, {"error": provider_error(error)})
        except ContextError:
            return None  # our own failure must not hide the host's; the next call reports it
        if not reply.overflow:
            return None
        reply = yield from self._compacted(branch, request, reply, error)
        return reply if reply.action == "send" else None

    def _compacted(
        self, branch: Branch, request: Request, reply: FitReply, cause: Exception | None = None
    ) -> Steps[FitReply]:
        while reply.action == "summarize":
            reply = yield from self._summarize(branch, request, reply)
        if reply.action == "stop" and (self._options.get("compaction") or self._options.get("summarize_at_tokens")):
            raise CompactionFailed(reply.note) from cause
        return reply

    def _summarize(self, branch: Branch, request: Request, reply: FitReply) -> Steps[FitReply]:
        assert reply.summary_request is not None
        compact = partial(self._array, "compact_history", FitReply, CompactOptions, branch, request.options)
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

    def _fit(self, branch: Branch, inferred: dict[str, Any], given: dict[str, Any]) -> Steps[FitReply]:
        stated = self._options | given
        if stated.get("context_window") or stated.get("model_card"):
            inferred = inferred | {"context_window": None}  # a framework's figure is for the model, not for this server
        elif self._provider is not None:
            model = stated.get("model") or inferred.get("model")
            if not model:
                raise InputError("`discover` needs the `model`.")
            if window := (yield from self._windows.discover(self._provider, model)):
                inferred = inferred | {"context_window": window}
        usage, branch.usage = branch.usage, None
        given = {"usage": usage} | given if usage else given
        return (yield from self._array("fit_context", FitReply, FitOptions, branch, inferred, given))

    def _array(
        self,
        tool: str,
        kind: type[AnyReply],
        accepted: type,
        branch: Branch,
        inferred: dict[str, Any],
        given: dict[str, Any],
    ) -> Steps[AnyReply]:
        """One array tool. The reply always holds the whole array, in objects that the host must not get."""
        if "cursor" in given:
            raise InputError("The client keeps the `cursor` itself. Pass the whole array.")
        defaults = {k: v for k, v in (inferred | self._options).items() if k in accepted.__annotations__}
        arguments = defaults | plain(given) | {"conversation": self.id}

        def call(array: dict[str, Any]) -> dict[str, Any]:
            return self._connection.call(tool, arguments | array)

        last = branch.exchange if branch.exchange and branch.exchange.reply["cursor"] == self._memory.cursor else None
        branch.exchange = done = yield Step(partial(exchange, call, branch.messages, last), blocks=True)
        self._memory.cursor = branch.sent.cursor = done.reply["cursor"]
        self._sent = branch.sent
        return kind(**done.reply | {"edits": None})

    def _single(self, messages: Iterable[Any], step: Callable[[Branch], Steps[AnyReply]]) -> Steps[AnyReply]:
        with self._memory.branch(listed(messages), self._token) as branch:
            reply = yield from step(branch)
            reply.messages, branch.sent.usage = branch.copies_of(reply.messages), branch.usage
            return reply

    def _call(self, tool: str, arguments: dict[str, Any]) -> Step:
        return Step(partial(self._connection.call, tool, arguments | {"conversation": self.id}), blocks=True)

    def _fit_context(self, messages: Iterable[Any], **options: Unpack[FitOptions]) -> Steps[FitReply]:
        """The tool `fit_context`, for a host that runs the loop itself."""
        return self._single(messages, lambda branch: self._fit(branch, {}, dict(options)))

    def _compact_history(self, messages: Iterable[Any], **options: Unpack[CompactOptions]) -> Steps[FitReply]:
        """The tool `compact_history`, for a host that runs the loop itself."""
        return self._single(
            messages,
            partial(self._array, "compact_history", FitReply, CompactOptions, inferred={}, given=dict(options)),
        )

    def _fold_history(self, messages: Iterable[Any], **options: Unpack[FoldOptions]) -> Steps[Reply]:
        """The tool `fold_history`."""
        return self._single(
            messages, partial(self._array, "fold_history", Reply, FoldOptions, inferred={}, given=dict(options))
        )

    def _prune_results(self, messages: Iterable[Any], **options: Unpack[PruneOptions]) -> Steps[PruneReply]:
        """The tool `prune_results`."""
        return self._single(
            messages, partial(self._array, "prune_results", PruneReply, PruneOptions, inferred={}, given=dict(options))
        )

    def _truncate_output(
        self, text: str, *, max_bytes: int | None = None, tool: str | None = None
    ) -> Steps[Truncation]:
        """The tool `truncate_output`."""
        limit = self._options.get("max_bytes") if max_bytes is None else max_bytes
        arguments = {"text": text, "tool": tool} | ({} if limit is None else {"max_bytes": limit})
        arguments |= {name: self._options[name] for name in ("owner", "parent") if name in self._options}
        return Truncation(**(yield self._call("truncate_output", arguments)))

    def _delete(self) -> Steps[None]:
        """Remove the conversation and its originals for good."""
        yield self._call("delete_conversation", {})
        self._memory.clear()
        self._sent = None

    def cursor_for(self, call: Any = None, call_id: str | None = None) -> str | None:
        """That of the request which the model answered with this call, or else of this handle's last."""
        sent = self._memory.sent_for(self._token, self._sent, call, call_id)
        return sent.cursor if sent else None

    def retrieval(self, tool: str, arguments: Any, cursor: str | None = None) -> Steps[Retrieved]:
        """Run `grep_history` or `read_history` on one branch of this conversation. A failure is text for the model."""
        if tool not in RETRIEVAL:
            raise InputError(f"The retrieval tools are {' and '.join(RETRIEVAL)}.")
        try:
            # Even an empty cursor keeps a page from naming arguments that the model's schema lacks.
            asking = {"conversation": self.id, "cursor": cursor or self.cursor_for() or ""}
            bound = read_arguments(tool, arguments) | asking
            retrieved: Retrieved = yield Step(partial(self._connection.retrieve, tool, bound), blocks=True)
        except ContextError as error:
            return Retrieved(f"Error: {error}", is_error=True)
        return retrieved

    def _answer(self, call: Any) -> Steps[Any]:
        """The result of a call to a retrieval tool, in the shape of the call's provider. None for any other tool."""
        read = read_call(plain(call))
        if read is None or read.call.name not in RETRIEVAL:
            return None
        retrieved = yield from self.retrieval(read.call.name, read.call.arguments, self.cursor_for(call, read.call.id))
        return read.format.result(read.call, retrieved)


def note_answer(sent: Sent, response: Any, raw: dict[str, Any] | None) -> str | None:
    """Keep what later calls need of the model's answer, and return its finish reason."""
    words = frozenset(strings_in(raw))
    if not words.isdisjoint(RETRIEVAL):
        sent.response, sent.words = response, words
    with suppress(InputError):  # the host's function may return anything
        if raw:
            _, finish_reason, sent.usage, _ = read_answer(raw)
            return finish_reason
    return None
